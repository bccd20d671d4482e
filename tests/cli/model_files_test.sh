#!/bin/bash
# Model files as they lie on a disk: external data, files that are something else, failed writes.
source "$(dirname "$0")/harness.sh"
source "$ROOT/tests/cli/fixtures.sh"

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
    refused /dev/zero "not a regular file"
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

# ---- Pairs of a graph and its data

# weigh WEIGHT OUT [OPTION...]: writes a model whose weight is these four letters.
weigh() {
    external w.bin
    printf %s "$1" >m/w.bin
    expect 0 m/model.onnxtxt -o "${@:2}" --no-db
}

weight_of() {
    rm -f probe.onnx*
    expect 0 "$1" -o probe.onnx --no-db
    cat probe.onnx.data
}

test_a_moved_model_keeps_its_weights() {
    weigh AAAA a.onnx --format json
    same "$(json data_file)" a.onnx.data
    mv a.onnx v1.onnx
    weigh BBBB a.onnx --format json
    same "$(cat "$(json data_file)")" BBBB
    same "$(weight_of v1.onnx) $(weight_of a.onnx)" 'AAAA BBBB'
    expect 0 "$ROOT/examples/tiny_bert.onnx" -o b.onnx --no-db --level none --format json
    has out '"data_file": null'
}

test_a_backup_outlives_rewrites_in_place() {
    printf 'AAAABBBB' >w.bin
    model m.onnxtxt '(uint8[4] x) => (uint8[4] y) <uint8[4] unread = ["location" : "w.bin"],
        uint8[4] w = ["location" : "w.bin", "offset" : "4"]>' 'y = Add (x, w)'
    expect 0 m.onnxtxt -o m.onnx --no-db --level none
    cp m.onnx backup.onnx
    expect 0 m.onnx -o m.onnx --no-db
    expect 0 m.onnx -o m.onnx --no-db
    same "$(weight_of backup.onnx) $(weight_of m.onnx)" 'BBBB BBBB'
    same "$(tr -d '\0' <m.onnx.data)" AAAABBBB
    same "$(ls m.onnx*data | wc -l)" 2
}

test_repeated_runs_give_the_same_files() {
    weigh AAAA a.onnx
    cp a.onnx first
    weigh BBBB a.onnx
    has out "written to a.onnx and $(echo a.onnx.*.data)"
    cp a.onnx second
    weigh AAAA a.onnx
    cmp a.onnx first
    weigh BBBB a.onnx
    cmp a.onnx second
    same "$(ls a.onnx*data | wc -l)" 2
    local spoilt
    spoilt=$(echo a.onnx.*.data)
    printf CCCC >"$spoilt" # A name proves nothing about the contents.
    weigh BBBB a.onnx
    same "$(weight_of a.onnx) $(cat "$spoilt")" 'BBBB CCCC'
}

test_runs_to_one_output_leave_a_matching_pair() {
    local letter round
    for letter in A B; do
        printf "$letter%.0s" 1 2 3 4 >$letter.bin
        model $letter.onnxtxt "(uint8[4] x) => (uint8[4] y) <uint8[4] w = [\"location\" : \"$letter.bin\"]>" \
            "[from_$letter] y = Add (x, w)"
    done
    for round in {1..15}; do
        rm -f a.onnx*
        local jobs=()
        for letter in A B A B; do
            "$REWRITE" $letter.onnxtxt -o a.onnx --no-db >/dev/null &
            jobs+=($!)
        done
        for letter in "${jobs[@]}"; do wait "$letter"; done
        has a.onnx "from_$(weight_of a.onnx | head -c 1)"
        same "$(ls a.onnx*data | wc -l)" 2
    done
}

test_the_sizes_of_a_long_split_stay_in_the_graph() {
    local parts
    parts=$(seq -s, -f 'p%g' 130)
    printf ABCD >w.bin
    model m.onnxtxt '(uint8[126] x) => (uint8[1] p7) <uint8[4] w = ["location" : "w.bin"]>' \
        "t = Concat <axis = 0> (x, w) $parts = Split <split = [$(yes 1 | head -130 | paste -sd,)]> (t)" 11
    expect 0 m.onnxtxt -o a.onnxtxt --no-db --opset 13 --level none
    same "$(stat -c %s a.onnxtxt.data)" 4

    printf '\4\0\0\0\0\0\0\0' >shape.bin
    model m.onnxtxt '(float[2,2] x) => (float[4] y) <int64[1] s = ["location" : "shape.bin"]>' \
        't = Identity (s) y = Reshape (x, t)'
    expect 0 m.onnxtxt -o b.onnxtxt --no-db
    has b.onnxtxt '= {4}'
}

# ---- Modes, links and inputs

modes() {
    stat -c %a "$@" | paste -sd' '
}

test_outputs_are_as_private_as_the_model() {
    umask 022
    weigh AAAA open.onnx
    same "$(modes open.onnx*)" '644 644'
    chmod 600 m/w.bin
    weigh BBBB closed.onnx
    weigh BBBB open.onnx
    same "$(modes closed.onnx* open.onnx open.onnx.*.data)" '600 600 600 600'
    chmod 640 m/w.bin
    weigh BBBB group.onnx
    same "$(modes group.onnx*)" '640 640'
    chmod 444 m/w.bin m/model.onnxtxt
    (umask 027 && expect 0 m/model.onnxtxt -o masked.onnx --no-db)
    same "$(modes masked.onnx*)" '640 640'
    touch shared.onnx
    chmod 664 shared.onnx
    expect 0 m/model.onnxtxt -o shared.onnx --no-db
    same "$(modes shared.onnx*)" '664 664'
}

# spared FILE ARGUMENT...: the command, whose last word names the file to write, is refused.
spared() {
    local file=$1 name
    shift
    cp "$file" copy
    ln -sf "$file" soft
    ln -f "$file" hard
    for name in "$file" "m/../$file" soft hard; do
        expect 2 "$@" "$name"
        has err 'is not overwritten'
        cmp "$file" copy
    done
}

test_no_input_is_overwritten() {
    fixtures
    weigh AAAA a.onnx
    expect 0 a.onnx
    mkdir in
    expect 0 --run a.onnx --target reference --outputs in
    mv in/output_0.pb in/input_0.pb
    spared a.onnx.data a.onnx -o
    spared my.rules a.onnx "${MINE[@]}" -o
    spared in/input_0.pb a.onnx --verify --inputs in -o
    spared a.onnx --run a.onnx --report
    spared a.onnx.data --run a.onnx --report
    expect 2 a.onnx -o rules.db-journal
    expect 2 a.onnx --db new.db -o ./new.db
    cp a.onnx output_0.pb
    expect 2 --run output_0.pb --outputs .
    expect 2 --diff a.onnx output_0.pb --outputs .
    cmp a.onnx output_0.pb
    mkdir abs_goes
    cp wrong.rules abs_goes/after.onnx
    expect 2 --check --rules abs_goes/after.onnx --counterexamples .
    has err 'this is a file of rules'
    same "$(cat abs_goes/*)" "$(cat wrong.rules)"
}

test_a_run_that_does_not_fit_leaves_no_earlier_outputs() {
    model m.onnxtxt '(float[1] x) => (float[10000000000] y) <int64[1] size = {10000000000}>' \
        'wide = Expand(x, size) y = Sin(wide)'
    mkdir made
    touch made/output_0.pb
    expect 1 --run m.onnxtxt --target gc2 --outputs made --no-db
    same "$(ls made)" ''
}

test_a_diff_that_cannot_write_leaves_no_half_of_another() {
    fixtures
    mkdir made
    echo earlier >made/output_0.pb
    touch made/second
    expect 2 --diff m.onnxtxt m.onnxtxt --outputs made --no-db
    same "$(cat made/output_0.pb)" earlier
}

test_outputs_of_an_earlier_run_go() {
    fixtures
    mkdir made
    touch made/output_{1,5}.pb made/output_notes.pb made/input_0.pb
    expect 0 m.onnxtxt -o made/output_7.pb --no-db
    expect 0 --run made/output_7.pb --outputs made --no-db
    same "$(cd made && echo *)" 'input_0.pb output_0.pb output_7.pb output_notes.pb'
}

# As Hugging Face's hub keeps a model.
cache() {
    weigh AAAA model.onnx
    mkdir -p blobs snapshots/main
    mv model.onnx blobs/1
    mv model.onnx.data blobs/2
    ln -s ../../blobs/1 snapshots/main/model.onnx
    ln -s ../../blobs/2 snapshots/main/model.onnx.data
}

test_a_model_in_a_download_cache_is_loaded() {
    cache
    same "$(weight_of snapshots/main/model.onnx)" AAAA
    mkdir blobs2
    cp blobs/2 blobs2/2
    ln -sf ../../blobs2/2 snapshots/main/model.onnx.data
    refused snapshots/main/model.onnx 'link to a place outside'
}

test_a_link_is_replaced_and_its_target_is_not() {
    cache
    cp -r blobs before
    expect 0 snapshots/main/model.onnx -o snapshots/main/model.onnx --no-db
    diff -r blobs before
    rm -r blobs
    same "$(weight_of snapshots/main/model.onnx)" AAAA
}

# ---- Streams

test_a_model_on_standard_output_is_alone_there() {
    fixtures
    expect 0 m.onnxtxt -o direct.onnx --no-db
    expect 0 m.onnxtxt -o /dev/stdout --no-db --trace
    cmp out direct.onnx
    has err 'written to /dev/stdout'
    "$REWRITE" m.onnxtxt -o /dev/stdout --no-db --format json 2>err | cmp - direct.onnx
    has err '"bytes_after"'
    { echo first && "$REWRITE" m.onnxtxt -o /dev/fd/1 --no-db 2>err && echo last; } >joined
    cmp joined <(echo first && cat direct.onnx && echo last)
    expect 0 --run m.onnxtxt --report /dev/stdout --no-db
    lacks out 'y = '
}

test_a_dash_is_standard_input() {
    fixtures
    expect 0 m.onnxtxt -o direct.onnx --no-db --level none
    expect 0 - -o text.onnx --no-db --level none <m.onnxtxt
    cmp text.onnx direct.onnx
    cat direct.onnx | expect 0 - --verify --no-db
    cat direct.onnx | expect 0 --bisect - --no-db
    cat direct.onnx | expect 0 --run - --report page.html --no-db
    weigh AAAA a.onnx
    expect 2 - --no-db <a.onnx
    has err 'came with no folder'
}

test_a_named_pipe_is_read_once() {
    fixtures
    mkfifo pipe.onnxtxt
    cat m.onnxtxt >pipe.onnxtxt &
    timeout 60 "$REWRITE" pipe.onnxtxt --verify --no-db
}

test_a_model_that_is_cut_short_in_use_is_an_error() {
    weigh AAAA a.onnx
    expect 0 --run a.onnx --target reference --outputs made --no-db
    mkdir in
    mkfifo in/input_0.pb # The model is mapped by the time that this is opened.
    { : >a.onnx.data && cat made/output_0.pb; } >in/input_0.pb &
    expect 2 --run a.onnx --target reference --inputs in --no-db --format json
    has err 'a.onnx: error: the model or its external data was cut short'
    same "$(json status) $(json 'errors[0].place')" '2 a.onnx'
}

# ---- What a file may hold

# field NUMBER BYTES: in printf's escapes, a protobuf field of under 128 bytes.
field() {
    printf '\\x%02x\\x%02x%s' $(($1 * 8 + 2)) "$(printf "$2" | wc -c)" "$2"
}

test_any_valid_protobuf_is_read() {
    local float='\x08\x01' group='\xa3\x06\x08\x01\x0b\x0c\xa4\x06' x y node head
    head='\x08\x08'$(field 8 '\x10\x12')
    node=$(field 1 "$(field 1 x)$(field 2 y)$(field 4 Neg)$group")
    # A type in two parts, after a kind of type that it cancels; a size that cancels a name.
    x=$(field 1 x)$(field 2 "$(field 4 '')$(field 1 "$float")")
    x+=$(field 2 "$(field 1 "$(field 2 "$(field 1 "$(field 2 n)"'\x08\x03')")")")
    y=$(field 1 y)$(field 2 "$(field 1 "$float$(field 2 "$(field 1 '\x08\x03')")")")
    printf "$head$(field 7 "$node$(field 2 g)")$group$(field 7 "$(field 11 "$x")$(field 12 "$y")")" >m.onnx
    expect 0 m.onnx -o a.onnx --no-db
    expect 0 a.onnx --no-db
    has out 'g (float[3] x) => ('
    has out 'y = Neg (x)'
    same "$(od -An -v -tx1 a.onnx | tr -d '\n' | grep -o 'a3 06 08 01 0b 0c a4 06' | wc -l)" 2
    printf '\xa3\x06\x08\x01\xac\x06' >>m.onnx # The end of another group.
    refused m.onnx corrupt
}

test_returns_in_strings_survive_text() {
    model m.onnxtxt '(float x) => (float y)' $'# note\r["a\rb\r\\\nc\r"] y = Neg (x)'
    expect 0 m.onnxtxt -o a.onnxtxt --no-db
    expect 0 a.onnxtxt -o a.onnx --no-db
    [[ $(tr -d '\0' <a.onnx) == *$'a\rb\r\nc\r'* ]]
}

# inert FILE...: valid UTF-8, with no control character but the tab and the line feed.
inert() {
    iconv -f UTF-8 -t UTF-8 "$@" >/dev/null
    ! LC_ALL=C grep -aP '[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]' "$@" || fail "a control character"
}

test_names_stay_text_in_every_output() {
    local odd=$'\e[2J\a\x7f\xc2\x9b\xff<b>&lt;\xef\xbf\xbf' format
    model m.onnxtxt "(float[\"n$odd\"] \"x$odd\") => (float[\"n$odd\"] \"y$odd\")" \
        "[\"a$odd\"] \"s$odd\" = Neg (\"x$odd\") t = Neg (\"s$odd\") u = Sin (t)
         [\"b$odd\"] v = Exp (u) [\"c$odd\"] \"y$odd\" = Abs (v)"
    sed 's/Sin/Cos/' m.onnxtxt >other.onnxtxt
    LC_ALL=C sed 's/Sin (t)/Sin ("\x1b[2J\xc2\x9b")/' m.onnxtxt >broken.onnxtxt
    printf '## %s\nrule odd { Exp(x) => x } # %s\n' "$odd" "$odd" >"r$odd.rules"
    for format in text json; do
        while read -r status words; do
            expect "$status" $words --rules r*.rules --no-db --format $format
            inert out err
        done <<'END'
0 m.onnxtxt -o m.dot --unchecked --trace --inplace
0 --run m.onnxtxt --unchecked --trace --dump program --report page.html
1 m.onnxtxt --unchecked --verify
1 --bisect m.onnxtxt --unchecked
1 --diff m.onnxtxt other.onnxtxt
0 --explain odd m.onnxtxt
0 --list
1 --check
2 broken.onnxtxt
END
    done
    expect 1 --check r*.rules --no-db --format junit
    inert out m.dot page.html
    lacks out $'\xef\xbf\xbf'
    lacks page.html '<b>&lt;'
    has m.dot '<b>&amp;lt;'

    expect 0 m.onnxtxt --no-db
    has out "$odd" # A model that is piped is exact.
    TERM=xterm NO_COLOR= script -qec "'$REWRITE' m.onnxtxt --no-db; '$REWRITE' m.onnxtxt --no-db -o /dev/stdout" \
        /dev/null >out </dev/null || true
    has out '\x1b[2J\x07\x7f\xc2\x9b\xff'
    has out 'is a terminal'
    lacks out $'\e[2J'
}

run_tests
