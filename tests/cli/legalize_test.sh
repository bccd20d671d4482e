#!/usr/bin/env bash
# --runtime lowers the nodes that a runtime does not accept. tests/compare/legalize.py has a case for
# each shipped rule.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

# runtime OPS [ITEM...]
runtime() {
    printf '%s\n' "accept r for F in [$1] { F(*_, **_) }" "${@:2}" >r.rules
}

# lower STATUS OPTION...: m.onnxtxt becomes o.onnxtxt.
lower() {
    rm -f o.onnxtxt
    expect "$1" m.onnxtxt -o o.onnxtxt --rules r.rules --runtime r --verify "${@:2}"
}

leaves() {
    same "$(grep -oP '= \K[A-Z]\w*(?= *[<(])' o.onnxtxt | sort | xargs)" "$*"
}

test_the_way_with_the_fewest_nodes_wins() {
    model m.onnxtxt '(float[3] a, float[3] b) => (float[3] y)' 'y = Sub(a, b)'
    runtime 'Add, Mul'
    lower 0 --no-db
    leaves Add Mul
    model m.onnxtxt '(float[3] x) => (float[3] y)' 'y = Abs(x)'
    runtime 'Add, Neg, Relu, Max'
    lower 0 --no-db
    leaves Max Neg
}

test_each_step_is_a_firing() {
    model m.onnxtxt '(float[2,3] x) => (float[2,1] y) <int64[1] a = {1}>' 'y = ReduceMean(x, a)'
    runtime 'ReduceSum, Mul'
    lower 0 --trace --prove
    leaves Mul ReduceSum
    has out 'step 1: op_expansion'
    has out 'step 2: div_as_mul'
    same "$(sql 'select rule from firings order by step' | xargs)" 'op_expansion div_as_mul constant_folding'
    expect 0 --explain div_as_mul m.onnxtxt --rules r.rules --runtime r
    has out 'it fires 1 time'
    lower 1 --exact
    has err 'the rule div_as_mul would lower it, but the options leave it out'
    lower 1 --level none
}

test_what_is_left_is_listed_and_nothing_is_written() {
    model m.onnxtxt '(float[3] x, float[2,3] z) => (float[3] y, float[2,3] w)' \
        'a = Erf(x) b = Erf(a) y = Softmax(b) w = Sin(z)'
    runtime 'Sub, Div, ReduceMax, ReduceSum' 'accept r { Sin(x) where dtype(x) == float64 }'
    lower 1
    absent o.onnxtxt
    has err 'r does not accept 4 nodes'
    has err "nodes 'a', 'b' (Erf): no item of r names Erf; no way to lower it was found"
    has err 'its definition needs Exp'
    has err '`dtype(x) == float64` is false (r.rules:2)'
    same "$(sql 'select status from runs')" unaccepted
    lower 1 --format json
    same "$(sqlite3 :memory: "select group_concat(value ->> 'node' || ' ' || (value ->> 'op'))
        from json_each(cast(readfile('out') as text), '\$.unaccepted')")" 'a Erf,b Erf,y Softmax,w Sin'
}

test_a_protection_that_forbids_the_only_way_is_named() {
    model m.onnxtxt '(float[3] x) => (float[3] y) <float c = {3}>' 'q = Div(x, c) y = Floor(q)'
    runtime 'Mul, Floor'
    lower 1 --no-db
    has err "div_as_mul would lower it, but protect_steps forbids that"
    lower 0 --no-db --disable protect_steps
    model m.onnxtxt '(float[2,3] x) => (float[2,1] y) <int64[1] a = {1}>' 'q = ReduceMean(x, a) y = Floor(q)'
    runtime 'ReduceSum, Mul, Floor'
    lower 1 --no-db
    has err "there is a way through Div, where the rule div_as_mul would lower it, but protect_steps"
    model m.onnxtxt '(float[3] x) => (float[3] y) <float c = {3e38}>' 'y = Div(x, c)'
    lower 1 --no-db
    has err "protect_constants forbids that"
}

test_a_rule_that_loses_precision_must_be_asked_for() {
    model m.onnxtxt '(float[3] x) => (float[3] y)' 'y = Sigmoid(x)'
    runtime 'Tanh, Mul, Add'
    lower 1 --no-db
    has err 'that takes --enable sigmoid_by_tanh'
    lower 0 --no-db --enable sigmoid_by_tanh
}

test_rules_of_the_user_take_part_and_may_undo_each_other() {
    model m.onnxtxt '(float[3] x) => (float[3] y)' 'y = Sin(x)'
    runtime 'Neg, Wave' 'op Wave(x) [domain="my"] { => Sin(x) }' 'op Back(x) { => Sin(-x) }' \
        'rule to_back [real, legalize] { Sin(x) => Back(-x) }' \
        'rule to_sin [real, legalize] { Back(x) => -Sin(x) }' \
        'rule to_wave [real, lower] { Back(x) => Wave(-x) }'
    lower 0 --no-db
    has o.onnxtxt my.Wave
    lower 1 --no-db --disable to_wave
    runtime Cos 'rule wrong [legalize] { Sin(x) => Cos(x) }'
    lower 1 --no-db
    has err 'refuted  wrong'
    expect 1 --bisect m.onnxtxt --rules r.rules --runtime r --no-db
    has out wrong
}

test_a_rule_may_cover_the_neighbours_of_the_node() {
    model m.onnxtxt '(float[6] x) => (float[2] y) <int64 n = {2}, int64 i = {1}>' \
        's = SplitToSequence(x, n) y = SequenceAt(s, i)'
    runtime Slice
    lower 0 --no-db
    leaves Slice
}

test_nodes_on_constants_are_folded_only_if_they_must_be() {
    model m.onnxtxt '(float[300,300] x) => (float[300,300] y) <int64[2] s = {300, 300}>' \
        'c = ConstantOfShape <value = float[1] {2}> (s) y = MatMul(x, c)'
    runtime 'MatMul, Expand'
    lower 0 --no-db
    leaves Expand MatMul
    runtime MatMul
    lower 0 --no-db
    leaves MatMul
    model m.onnxtxt '(float[2] x) => (float[2] y) <int8[2] q = {3, -4}, float s = {0.5}>' \
        'w = DequantizeLinear(q, s) y = Add(x, w)'
    runtime Add
    lower 0 --no-db
    leaves Add
}

test_an_output_that_needs_a_second_name_gets_no_identity() {
    model m.onnxtxt '(float[3] x) => (float[3] a, float[3] b, float[3] c)' 'a = Exp(x) b = Exp(x) c = Identity(x)'
    runtime 'Exp, Reshape'
    lower 0 --no-db
    leaves Exp Reshape Reshape
    runtime Exp
    lower 1 --no-db
    has err 'does not accept 2 nodes'
}

test_the_file_has_the_pads_that_were_judged() {
    model m.onnxtxt '(float[1,1,4] x, float[1,1,3] w) => (float[1,1,4] y)' 'y = Conv <auto_pad = "SAME_UPPER"> (x, w)'
    runtime Add 'accept r { Conv(*_, auto_pad="NOTSET", **_) }'
    lower 0 --no-db
    lacks o.onnxtxt SAME_UPPER
}

test_a_later_opset_is_taken_only_if_it_leaves_nothing() {
    echo '<ir_version: 7, opset_import: ["" : 11]>
        g (float[n,m] x) => (float[n,1,m] y) { y = Unsqueeze <axes = [1]> (x) }' >m.onnxtxt
    runtime 'Reshape, Shape, Gather, Concat'
    lower 0 --no-db
    has o.onnxtxt '"" : 14'
    expect 0 <(cat m.onnxtxt) --rules r.rules --runtime r --no-db
    has out '"" : 14'
    lower 1 --no-db --opset 11
    lower 0 --no-db --shape x=2,3
    has o.onnxtxt '"" : 11'
}

test_a_scatter_that_rounds_nothing_is_folded_before_a_step() {
    local signature='(float[2] x) => (bool[2] y) <float[2] c = {1, 2}, int64[1,1] i = {1}, float[1] u = {5}>'
    runtime Equal
    model m.onnxtxt "$signature" 's = ScatterND(c, i, u) y = Equal(s, x)'
    lower 0 --no-db
    has o.onnxtxt '{1.0, 5.0}'
    model m.onnxtxt "$signature" 's = ScatterND<reduction = "add">(c, i, u) y = Equal(s, x)'
    lower 1 --no-db
}

test_a_constant_divisor_needs_a_reciprocal() {
    runtime 'Mul, Reciprocal'
    model m.onnxtxt '(float[2] x) => (float[2] y) <float c = {1e-40}>' 'y = Div(x, c)'
    lower 1 --no-db
    has err 'a number becomes infinite'
}

test_onnxruntime_gets_no_clip_that_it_cannot_load() {
    model m.onnxtxt '(int16[2] x, int16 low) => (int16[2] y)' 'y = Clip(x, low)'
    expect 0 m.onnxtxt -o o.onnxtxt --runtime onnxruntime --verify --no-db
    lacks o.onnxtxt '= Clip'
}

test_subgraphs_and_functions_are_lowered() {
    model m.onnxtxt '(bool c, float[3] x) => (float[3] y)' 'y = If(c) <
        then_branch = t () => (float[3] a) { a = local.Flip(x) }, else_branch = e () => (float[3] b) { b = Sub(x, x) }>'
    sed -i 's/"" : /"local" : 1, &/' m.onnxtxt
    echo '<domain: "local", opset_import: ["" : 18]> Flip (p) => (q) { q = Neg(p) }' >>m.onnxtxt
    runtime 'If, Add, Mul'
    lower 0 --no-db
    leaves Add If Mul Mul
}

# loop COUNT NODES: the nodes make `again` and `next` from `i`, `go` and `sum`.
loop() {
    model m.onnxtxt '(float[2] x, bool p, int64 n) => (float[2] y, float[?,2] all)
        <int64 three = {3}, int64 many = {1000000000}, bool yes = {1}>' \
        "y, all = Loop($1, yes, x) <body = b (int64 i, bool go, float[2] sum) =>
            (bool again, float[2] next, float[2] item) { $2 item = Neg(next) }>"
}

test_a_loop_of_fixed_count_is_unrolled() {
    runtime 'Add, Mul, Reshape, Concat, If'
    loop three 'again = Identity(go) f = Cast <to = 1> (i) next = Sub(sum, f)'
    lower 0 --no-db
    has out loop_unrolling
    lacks o.onnxtxt Loop
    lower 1 --no-db --disable loop_unrolling
    loop many 'again = Less(i, three) next = Mul(sum, x)'
    lower 0 --no-db
    loop three 'again = Identity(go) next = If(p) <then_branch = t () => (float[2] u) { u = Sub(sum, x) },
        else_branch = e () => (float[2] v) { v = Mul(sum, sum) }>'
    lower 0 --no-db
    same "$(grep -c '= If' o.onnxtxt)" 3
}

test_any_other_loop_says_why_it_stays() {
    runtime 'Add, Mul, Reshape, Concat, RandomUniformLike'
    loop n 'again = Identity(go) next = Add(sum, x)'
    lower 1 --no-db
    has err 'it cannot be unrolled: its trip count is not known before it runs'
    loop three 'again = Identity(p) next = Add(sum, x)'
    lower 1 --no-db
    has err 'its condition is not known'
    loop three 'again = Identity(go) next = RandomUniformLike <seed = 1.0> (sum)'
    lower 1 --no-db
    has err 'draws other numbers in each trip'
}

test_a_scan_is_unrolled_in_its_directions() {
    model m.onnxtxt '(float[2] h, float[2,3] xs) => (float[2] y, float[2,3] all)' \
        'y, all = Scan(h, xs) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] s, float[2] x) => (float[2] next, float[2] item) { next = Sub(x, s) item = Tanh(next) }>'
    runtime 'Sub, Tanh, Slice, Reshape, Concat'
    lower 0 --no-db
    lacks o.onnxtxt Scan
}

run_tests
