#!/usr/bin/env bash
# The hints of nodes: what they keep rules from, and how the simulator places and prices by them.
source "$(dirname "$0")/harness.sh"
source "$(dirname "$0")/fixtures.sh"

count() {
    grep -cF -- "$1" out || true
}

test_no_rule_or_merge_joins_two_places() {
    local hint
    for hint in __ipu_number __pipeline_stage; do
        model m.onnxtxt '(float[4] x) => (float[4] y)' "a = Sin<$hint=0>(x) b = Sin<$hint=1>(x)
            c = Sin<$hint=1>(x) d = Neg<$hint=0>(a) e = Neg<$hint=1>(d) y = Max(e, b, c)"
        expect 0 m.onnxtxt --no-db
        same "$(count '= Sin') $(count '= Neg')" '2 2'
        expect 0 m.onnxtxt --no-db --disable protect_hints
        same "$(count '= Sin') $(count '= Neg')" '1 0'
    done
}

test_a_fused_node_has_the_hints_of_its_parts() {
    model m.onnxtxt '(float[4,4] x, float[4,4] w, float[4] b) => (float[4,4] y)' \
        'p = MatMul<__partials_type="HALF", __ipu_number=1>(x, w) y = Add<__ipu_number=1, __note="n">(p, b)'
    expect 0 m.onnxtxt --no-db
    same "$(count '= Gemm')" 1
    has out '__partials_type = "HALF"'
    has out '__note = "n"'
    same "$(grep -o __ipu_number out | wc -l)" 1
}

test_a_node_excludes_rules_by_name_or_tag() {
    fixtures
    local name
    for name in my_neg mine; do
        model m.onnxtxt '(float[4] x) => (float[4] y)' \
            "a = Neg<__exclude_patterns=[\"other\", \"$name\"]>(x) b = Neg(a) y = Sin(b)"
        expect 0 m.onnxtxt --no-db "${MINE[@]}"
        same "$(count '= Neg')" 2
    done
    model m.onnxtxt '(float[4] x) => (float[4] y)' \
        'a = Sin(x) b = Relu<__exclude_patterns=["InPlace"]>(a) y = Exp(b)'
    expect 0 m.onnxtxt --no-db --inplace
    lacks out ReluInplace
    has out ExpInplace
}

test_gradient_nodes_inherit_hints() {
    model m.onnxtxt '(float[4,4] x, float[4,4] w) => (float[4,4] y)' \
        'p = MatMul<__ipu_number=0, __exclude_patterns=["a", "b"]>(x, w) y = Sin<__ipu_number=1>(p)'
    expect 0 m.onnxtxt --no-db --grad y --wrt w --sgd 0.1
    grep '= Cos' out >cosine
    has cosine '__ipu_number = 1'
    grep -E '(Gradient|Updated)___w = ' out >ends
    same "$(grep -cF '__ipu_number = 0, __exclude_patterns = ["a", "b"]' ends)" 2
}

test_rules_read_and_set_hints() {
    cat >my.rules <<'END'
rule next_chip { Sin(x) when hint(out, "__stay", 0) == 0
                 => hinted(hinted(Sin(x), "__stay", 1), "__ipu_number", hint(out, "__ipu_number", -1) + 1) }
END
    model m.onnxtxt '(float[4] x) => (float[4] y)' 'a = Sin<__ipu_number=4>(x) y = Sin<__stay=1>(a)'
    expect 0 m.onnxtxt --no-db --rules my.rules --only next_chip
    same "$(count '__ipu_number = 5') $(count __ipu_number)" '1 1'
    echo 'rule bad { Sin(x) => hinted(Cos(x), "__ipu_number", 1) }' >bad.rules
    expect 1 --check bad.rules --no-db
    echo 'rule bad { Sin(x) => x if hint(out, "__a", 0) == 1 else Sin(x) }' >bad.rules
    expect 2 --check bad.rules --no-db
    has err 'a result must not depend on a hint'
}

# product HINTS OPTION...: the cycles and the bytes of the fullest tile.
product() {
    model m.onnxtxt '(float16[2048,2048] x, float16[2048,2048] w) => (float16[] y)' "y = MatMul$1(x, w)"
    expect 0 --run m.onnxtxt --no-db --estimate --format json "${@:2}"
    echo "$(json cycles) $(json peak_tile_bytes)"
}

test_a_product_follows_its_hints_before_the_options() {
    local usual half small
    usual=$(product '') half=$(product '' --partials float16) small=$(product '' --available-memory 0.05)
    ((${half% *} < ${usual% *} && ${small#* } < ${usual#* })) || fail "$usual, $half, $small"
    same "$(product '<__partials_type="HALF">')" "$half"
    same "$(product '<__partials_type="FLOAT">' --partials float16)" "$usual"
    same "$(product '<__available_memory=0.05>' --available-memory 1)" "$small"
    model m.onnxtxt '(float[2,2] x) => (float[2,2] y)' 'y = MatMul<__available_memory=7.0>(x, x)'
    expect 2 --run m.onnxtxt --no-db
    has err "node 'y' (MatMul): its __available_memory must be above 0 and at most 1"
    expect 2 --run m.onnxtxt --no-db --available-memory 1.5
}

# ---- Several chips

test_a_placement_is_followed_and_priced() {
    model m.onnxtxt '(float[100000] x) => (float[100000] y)' \
        'a = Sin<__ipu_number=0>(x) b = Exp(a) c = Cos<__ipu_number=2>(b) y = Add<__ipu_number=2>(b, c)'
    expect 0 --run m.onnxtxt --no-db --ipus 3 --dump program --outputs three
    same "$(count '  link ')" 1
    has out '400000 bytes; 20549 cycles' # 600 + 1.33 * (2 * 650 + 400000 / 29.2)
    has out "Exp 'b', on chip 0"
    has out 'chip 1: busy for 0 cycles'
    has out 'as a pipeline: a run every'
    expect 0 --run m.onnxtxt --no-db --outputs one
    diff -r one three
    expect 2 --run m.onnxtxt --no-db --ipus 2
    has err "node 'c' (Cos) is placed on chip 2, but --ipus is 2"
}

test_a_model_without_hints_is_cut_evenly() {
    local i inputs='float[256,256] v0' body=
    for i in {1..8}; do
        inputs+=", float[256,256] w$i"
        body+="p$i = MatMul(v$((i - 1)), w$i) v$i = Tanh(p$i) "
    done
    model m.onnxtxt "($inputs) => (float[256,256] v8)" "$body"
    expect 0 --run m.onnxtxt --no-db --estimate --ipus 4 --dump program
    same "$(count '  link ')" 3
    for i in {0..3}; do
        same "$(grep -c "^MatMul .*, on chip $i" out)" 2
    done
}

test_a_pipeline_passes_a_tensor_from_neighbour_to_neighbour() {
    model m.onnxtxt '(float[2000] x) => (float[2000] y)' 'a = Sin<__pipeline_stage=0>(x)
        b = Cos<__pipeline_stage=1>(a) c = Mul<__pipeline_stage=2>(a, b) y = Add<__pipeline_stage=3>(a, c)'
    expect 0 --run m.onnxtxt --no-db --ipus 4 --dump program
    has out ContiguateIpuCopyIndicesPattern
    same "$(count '  link ')" 5
}

test_control_flow_and_sequences_read_from_other_chips() {
    model m.onnxtxt '(float[50] x, bool c) => (float[50] y) <int64 zero = {0}>' \
        'a = Sin<__ipu_number=0>(x) s = SequenceConstruct<__ipu_number=0>(a, x)
         r = If<__ipu_number=1, then_branch = t () => (p) { p = Add(a, x) }, else_branch = e () => (q) { q = Neg(a) }>(c)
         f = SequenceAt<__ipu_number=1>(s, zero) y = Add<__ipu_number=0>(r, f)'
    expect 0 --run m.onnxtxt --no-db --ipus 2 --outputs two
    expect 0 --run m.onnxtxt --no-db --outputs one
    diff -r one two
}

test_a_tied_table_never_crosses_a_link() {
    model m.onnxtxt '(int64[6] i, float[500,16] w) => (float loss)' \
        'e = Gather<__ipu_number=0>(w, i) h = Tanh<__ipu_number=0>(e) t = Transpose<__ipu_number=1>(w)
         p = MatMul<__ipu_number=1>(h, t) s = Sin<__ipu_number=1>(p) loss = ReduceSum<__ipu_number=1, keepdims=0>(s)'
    local step=(--run m.onnxtxt --no-db --grad loss --wrt w --sgd 0.1)
    expect 0 "${step[@]}" --ipus 2 --dump program --outputs two
    has out TiedGatherAccumulate
    (($(grep '  link ' out | sed -E 's/.*; ([0-9]+) bytes.*/\1/' | sort -n | tail -n 1) <= 6 * 16 * 4))
    expect 0 "${step[@]}" --outputs one
    diff -r one two
}

test_placement_leaves_the_gradients_of_a_transformer_as_they_were() {
    local step=(--run "$ROOT/examples/tiny_bert.onnx" --no-db --grad output --level minimal)
    expect 0 "${step[@]}" --outputs one
    expect 0 "${step[@]}" --ipus 3 --outputs three
    lacks out 'busy for 0 cycles'
    diff -r one three
}

test_the_report_gives_what_each_rule_gained() {
    fixtures
    expect 0 --run m.onnxtxt --no-db "${MINE[@]}" --format json --report page.html
    local with
    with=$(json cycles)
    expect 0 --run m.onnxtxt --no-db --rules my.rules --unchecked --only my_abs --format json
    has page.html "my_neg</td><td>1</td><td class=good>$(($(json cycles) - with))</td>"
    has page.html 'float32[2,3] -&gt; float32[2,3]'
    has page.html 'text-anchor=middle>Sin</text>'
}

run_tests
