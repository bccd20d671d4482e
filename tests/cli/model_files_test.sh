#!/bin/bash
# Model files as they lie on a disk: external data, files that are something else, failed writes.
source "$(dirname "$0")/harness.sh"

HEADER='<ir_version: 10, opset_import: ["" : 18, "vendor" : 1]>'

# external LOCATION [ENTRIES]: writes m/model.onnxtxt, whose weight is the four bytes there.
external() {
    mkdir -p m
    cat >m/model.onnxtxt <<END
$HEADER
g (uint8[4] x) => (uint8[4] y) <uint8[4] w = ["location" : "$1"${2:+, $2}]>
{ [sum] y = Add (x, w) }
END
}

refused() {
    expect 2 "$1" -o result.onnx --no-db
    has err "$2"
    [[ ! -e result.onnx ]] || fail "a refused run wrote a file"
}

test_external_data_moves_beside_the_output() {
    external sub/w.bin '"offset" : "2", "length" : "4"'
    mkdir m/sub there
    printf 'xxABCDxx' >m/sub/w.bin
    expect 0 m/model.onnxtxt -o there/a.onnx --no-db
    rm -r m
    same "$(cat there/a.onnx.data)" ABCD
    expect 0 there/a.onnx -o b.onnxtxt --no-db
    has b.onnxtxt '["location" : "b.onnxtxt.data", "offset" : "0", "length" : "4"]'
    same "$(cat b.onnxtxt.data)" ABCD
}

test_external_data_moves_from_nodes_and_functions_too() {
    printf 'ABCD' >w.bin
    cat >model.onnxtxt <<END
$HEADER
g () => (uint8[2] a, uint8[2] b)
{ a = vendor.Unknown <t = uint8[2] = ["location" : "w.bin"]> ()  b = vendor.F () }
<domain: "vendor", opset_import: ["" : 18]>
F () => (k) { k = Constant <value = uint8[2] = ["location" : "w.bin", "offset" : "2"]> () }
END
    expect 0 model.onnxtxt -o a.onnxtxt --no-db
    lacks a.onnxtxt w.bin
    same "$(tr -d '\0' <a.onnxtxt.data)" ABCD
}

test_writing_over_the_input_leaves_its_data_alone() {
    external w.bin
    printf 'ABCD' >m/w.bin
    expect 0 m/model.onnxtxt -o a.onnx --no-db
    local inode
    inode=$(stat -c %i a.onnx.data)
    expect 0 a.onnx -o a.onnx --no-db
    same "$(stat -c %i a.onnx.data)" "$inode"
    expect 0 a.onnx -o b.onnx --no-db
    same "$(cat b.onnx.data)" ABCD
}

test_a_file_for_each_tensor_needs_few_descriptors() {
    local i declared='' names=''
    for i in {1..300}; do
        printf '%04d' "$i" >"w$i"
        declared+="${declared:+,} uint8[4] w$i = [\"location\" : \"w$i\"]"
        names+=", w$i"
    done
    echo "$HEADER g (float x) => (float y) <$declared> { y = vendor.F (x $names) }" >m.onnxtxt
    ulimit -n 200
    expect 0 m.onnxtxt -o a.onnx --no-db
    same "$(tail -c 4 a.onnx.data)" 0300
}

test_bad_external_data_is_refused() {
    printf 'ABCD' >outside.bin
    external absent.bin
    refused m/model.onnxtxt "initializer 'w' of node 'sum' (Add): its external data 'absent.bin' is missing"
    external ../outside.bin
    refused m/model.onnxtxt "outside the model's folder"
    external "$PWD/outside.bin"
    refused m/model.onnxtxt "absolute path"
    ln -s ../outside.bin m/link.bin
    external link.bin
    refused m/model.onnxtxt "link to a place outside"
    ln -s .. m/up
    external up/outside.bin
    refused m/model.onnxtxt "link to a place outside"
    mkfifo m/pipe
    external pipe
    refused m/model.onnxtxt "is not a file"
    printf 'ABCD' >m/w.bin
    external w.bin '"offset" : "1"'
    refused m/model.onnxtxt "is truncated"
    external w.bin '"offset" : "99999999999999999999"'
    refused m/model.onnxtxt "is not a size"
    external w.bin '"length" : "3"'
    refused m/model.onnxtxt "its shape needs 4"
}

test_other_files_are_told_apart() {
    printf 'version https://git-lfs.example/spec/v1\noid sha256:00\nsize 9\n' >a.onnx
    refused a.onnx "Git LFS pointer"
    cp a.onnx a.onnxtxt
    refused a.onnxtxt "Git LFS pointer"
    printf 'PK\3\4\0\0archive/data.pkl' >a.onnx
    refused a.onnx "PyTorch checkpoint"
    printf '\200\2\212\nl\374' >a.onnx
    refused a.onnx "PyTorch checkpoint"
    printf '\377\1\237\0\4\3' >a.onnx
    refused a.onnx "not an ONNX model"
    : >a.onnx
    refused a.onnx "the file is empty"
    cp "$ROOT/tests/graphs/corpus/negative_axes.onnxtxt" a.onnx
    refused a.onnx "name it .onnxtxt"
    cp "$ROOT/examples/tiny_bert.onnx" a.onnxtxt
    refused a.onnxtxt "name it .onnx"
    head -c 5000 "$ROOT/examples/tiny_bert.onnx" >a.onnx
    refused a.onnx "truncated"
    refused absent.onnx "No such file"
}

test_a_failed_write_leaves_the_old_file() {
    cp "$ROOT/examples/tiny_bert.onnx" model.onnx
    (
        trap '' XFSZ
        ulimit -f 20
        expect 2 model.onnx -o model.onnx --no-db --level none
    )
    cmp model.onnx "$ROOT/examples/tiny_bert.onnx"
    same "$(echo model*)" model.onnx
}

test_text_reads_the_same_however_it_was_saved() {
    local clean=$ROOT/tests/graphs/corpus/model_metadata_survives.onnxtxt
    expect 0 "$clean" -o clean.onnx --no-db
    { printf '\357\273\277# Größe\r\n'; sed 's/^  /\t/; s/$/\r/' "$clean" | head -c -2; } >SAVED.ONNXTXT
    expect 0 SAVED.ONNXTXT -o saved.onnx --no-db
    cmp clean.onnx saved.onnx
    iconv -f UTF-8 -t UTF-16 "$clean" >wide.onnxtxt
    refused wide.onnxtxt "UTF-16"
}

test_a_model_is_read_from_a_pipe() {
    expect 0 "$ROOT/examples/tiny_bert.onnx" -o direct.onnx --no-db --level none
    expect 0 <(cat direct.onnx) -o piped.onnx --no-db --level none
    cmp direct.onnx piped.onnx
}

test_constants_that_only_pass_through_stay_apart() {
    echo "$HEADER g () => (string y) <string a = {\"one\"}, string b = {\"two\"}>
          { y = vendor.F (a, b) }" >m.onnxtxt
    expect 0 m.onnxtxt --no-db
    has out 'vendor.F (a, b)'
    has out '"two"'
}

test_a_drawing_marks_what_was_rewritten() {
    echo 'rule negate { Abs(x) => Neg(x) }' >wrong.rules
    echo "$HEADER g (float[2] x) => (float[2] y) { [\"a\\\"b\"] t = Sin (x) y = Abs (t) }" >m.onnxtxt
    expect 0 m.onnxtxt -o m.dot --no-db --rules wrong.rules --unchecked
    has m.dot '[label="Sin\na\"b"];'
    has m.dot 'fillcolor=gold'
    has m.dot '[label="float32[2]"]'
}

test_a_clip_of_an_unknown_type_can_have_its_opset_raised() {
    cat >m.onnxtxt <<'END'
<ir_version: 10, opset_import: ["" : 11, "mine" : 1]>
g (float[3] x) => (float[3] y) <float16 low = {15360}> { t = mine.Op(x) c = Clip(t, low) y = Cast<to = 1>(c) }
END
    expect 0 m.onnxtxt --no-db --opset 21
    has out 'float16 low = {15360}'
    has out 'Clip (t, low)'
}

run_tests
