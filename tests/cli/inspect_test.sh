#!/usr/bin/env bash
# Finding out why: --explain, --trace, --diff, --verify and --bisect.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

test_explain_lists_matches_and_misses() {
    fixtures
    expect 0 --explain my_neg m.onnxtxt "${MINE[@]}" --format json
    same "$(json 'matches[0].node') $(json 'misses[0].node') $(json firings)" 'b a 1'
    expect 0 --explain my_neg m.onnxtxt "${MINE[@]}"
    has out "x = 'x' float32[2,3]"
    absent rules.db
}

test_explain_shows_a_failed_clause_with_its_values() {
    fixtures
    echo 'rule r [off] { Neg(Neg(x)) let n = 1 + rank(x)
          where dtype(x) in floats and shape(x)[0] == n => x }' >r.rules
    expect 0 --explain r m.onnxtxt --rules r.rules
    has out 'r.rules:2: '
    has out 'shape(x)[0] = 2'
    has out 'n = 3'
    has out '--enable r'
    expect 0 --explain r m.onnxtxt --rules r.rules --format json
    same "$(json 'misses[0].node') $(json 'misses[1].node')" 'b a'
}

test_explain_names_a_parameter_an_opset_or_an_absent_op() {
    model m.onnxtxt '(float[2,3] x) => (float[2,3] y)' 'a = Softmax<axis = 0>(x) y = Erf(a)'
    echo 'rule axis { Softmax(x, axis=1) => x } rule newer { Erf(x) => Gelu(x) }
          rule none { Cos(x) => x }' >r.rules
    expect 0 --explain axis m.onnxtxt --rules r.rules --format json
    json 'misses[0].reason' | grep -q axis
    expect 0 --explain newer m.onnxtxt --rules r.rules --format json
    json 'refused[0].reason' | grep -q opset
    expect 0 --explain newer m.onnxtxt --rules r.rules --opset 20 --format json
    same "$(json 'matches[0].node')" y
    expect 0 --explain none m.onnxtxt --rules r.rules
    has out 'No node has the op'
}

test_explain_names_the_rule_that_gets_there_first() {
    fixtures
    echo 'rule late [priority=-1] { Neg(Neg(x)) => Identity(x) }' >r.rules
    expect 0 --explain late m.onnxtxt --rules r.rules "${MINE[@]}"
    has out "my_neg gets to node 'b' first"
    expect 0 --explain late m.onnxtxt --rules r.rules "${MINE[@]}" --format json
    same "$(json 'rivals[0].rule') $(json firings)" 'my_neg 0'
}

test_explain_looks_at_the_rewritten_model_too() {
    fixtures
    model m.onnxtxt '(float[2] x) => (float[2] y)' 'c = Cos(x) a = Neg(c) b = Neg(a) y = Sin(b)'
    echo 'rule r { Sin(Cos(x)) where rank(x) == 2 => x }' >r.rules
    expect 0 --explain r m.onnxtxt --rules r.rules "${MINE[@]}"
    has out 'Nearest misses in the rewritten model'
    has out 'rank(x) = 1'
}

test_explain_looks_inside_defs_and_named_patterns() {
    model m.onnxtxt '(float[2,3] x, float[3] y) => (float[2,3] z)' 'a = Add(x, y) z = Sin(a)'
    cat >r.rules <<'RULES'
def matrices(ts) { => all(rank(t) == 2 for t in ts) }
def suits(a, b) { => dtype(a) == float32 and matrices([a, b]) }
def checked(t) { let n = numel(t) where n > 100 => t }
pattern big_sum(a, b) { a + b where shape(a)[0] > 5 }
rule nested { Sin(x + y) where rank(x) > 0 and suits(x, y) => x }
rule result { Sin(x + y) => Sin(checked(y) + x) }
rule named { Sin(big_sum(x, y)) => x + y }
RULES
    expect 0 --explain nested m.onnxtxt --rules r.rules
    has out 'in `suits(x, y)`, `rank(t) == 2` is false'
    has out 'rank(t) = 1'
    has out "t = 'y' float32[3]"
    expect 0 --explain result m.onnxtxt --rules r.rules --format json
    same "$(json 'misses[0].cause'); $(json 'misses[0].values[0]')" \
        'in `checked(y)`, `n > 100` is false; n = 3'
    expect 0 --explain named m.onnxtxt --rules r.rules
    has out 'in `big_sum(x, y)`, `shape(x)[0] > 5` is false'
}

test_explain_prints_no_weights() {
    model m.onnxtxt '(float[2] x) => (float[2] y) <float[2] w = {7.75, 8.75}, float c = {0.5}>' \
        'a = Mul(x, w) y = Pow(a, c)'
    cat >r.rules <<'RULES'
rule matches { Pow(x * w, c) where const(w) => Pow(x, c) * Pow(w, c) }
rule elements { Pow(x * w, c) let vs = values(w) where max(vs) < values(c)[0] or vs == [] => x }
rule each { Pow(x * w, _) where const(w) and all(v < 0 for v in values(w)) => x }
rule picked { Pow(x * w, _) let one = Gather(w, tensor(0, int64)) where const(w) and values(one) == [] => x }
rule literal { Pow(_ * 3, _) => out }
RULES
    local name
    for name in matches each picked literal elements; do
        expect 0 --explain $name m.onnxtxt --rules r.rules --level minimal
        lacks out .75
    done
    has out 'values(c)[0] = 0.5'
    expect 0 --explain matches m.onnxtxt --rules r.rules --level minimal
    has out "w = 'w' constant float32[2]"
}

test_explain_says_what_took_an_inner_node_of_a_match() {
    model m.onnxtxt '(float[2] x) => (float[2] y) <float[2] w = {1, 2}>' 'n = Sinh(w) y = Sub(x, n)'
    echo 'rule r { x - Sinh(w) => x + Sinh(-w) }' >r.rules
    expect 0 --explain r m.onnxtxt --rules r.rules
    has out 'applies at 1 node'
    has out "constant_folding gets to node 'n' first, which the match at 'y' needs"
    has out 'Nearest misses in the rewritten model (1)'
}

test_explain_shows_the_misses_that_are_left_beside_firings() {
    model m.onnxtxt '(float[2] x, float[2,2] m) => (float[2] y, float[2,2] z)' \
        'c = Cos(x) y = Sinh(c) d = Cos(m) a = Neg(d) b = Neg(a) z = Sinh(b)'
    echo 'rule r { Sinh(Cos(x)) where rank(x) == 1 => x }' >r.rules
    expect 0 --explain r m.onnxtxt --rules r.rules --format json
    same "$(json firings) $(json 'misses_afterwards[0].values[0]')" '1 rank(x) = 2'
}

test_explain_of_rules_that_loop_is_a_finding() {
    fixtures
    echo 'rule there { Sin(x) => Cos(x) } rule back { Cos(x) => Sin(x) }' >r.rules
    expect 1 --explain there m.onnxtxt --rules r.rules --format json
    same "$(json 'matches[0].node')/$(json firings)" y/
    has err 'the rules loop'
}

test_explain_of_a_gradient_rule_asks_for_grad() {
    fixtures
    expect 0 --explain SinGradOp m.onnxtxt
    has out '--grad LOSS'
    echo 'op MyGrad(g, x) { => grad(Sin(x), x, g) } rule r { MyGrad(g, x) => g * Cos(x) }' >r.rules
    expect 0 --explain r m.onnxtxt --rules r.rules --grad y --wrt x
    has out "the library's op for it is preferred"
}

test_a_result_that_no_file_can_hold_is_not_dropped_in_silence() {
    fixtures
    echo 'op SinAbs(x) { => Sin(Abs(x)) } rule fuse { Sin(Abs(x)) => SinAbs(x) }' >r.rules
    expect 0 m.onnxtxt --rules r.rules --unchecked
    has err "rule fuse cannot be written at node 'y'"
    has err 'domain='
}

test_an_unknown_op_points_to_rules() {
    model m.onnxtxt '(float[2] x) => (float[2] y)' 'y = team.Mine(x)' '18, "team" : 1'
    expect 2 --diff m.onnxtxt m.onnxtxt
    has err --rules
    expect 2 --run m.onnxtxt
    has err --rules
}

test_trace_names_every_value() {
    model m.onnxtxt '(float[9] x) => (float[9] y) <float a = {2}, float b = {2}>' \
        's = Sin(x) p = Pow(s, a) y = Add(p, b)'
    expect 0 m.onnxtxt --trace --level minimal
    has err '+ b = '
    expect 0 m.onnxtxt --trace --grad y --wrt x
    has err SinGrad
    lacks err ' _ = '
}

test_trace() {
    fixtures
    expect 0 m.onnxtxt -o out.onnx --trace "${MINE[@]}"
    grep -q 'Neg *(' out
    expect 0 m.onnxtxt -o out.onnx --trace --format json "${MINE[@]}"
    same "$(json nodes_after)" 2
    grep -q 'Neg *(' err
}

test_diff_names_the_first_tensor() {
    fixtures
    sed 's/c = Abs/c = Exp/' m.onnxtxt >other.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --outputs results
    has out "first tensor that differs: 'c'"
    has out "output 'y': 6 of 6 elements differ"
    ! cmp -s results/output_0.pb results/second/output_0.pb || fail 'the same outputs'
    expect 0 --diff m.onnxtxt other.onnxtxt --tolerance 1e6
    sed 's/b = Neg/b = Abs/' m.onnxtxt >inner.onnxtxt
    expect 0 --diff m.onnxtxt inner.onnxtxt --format json
    same "$(json same)" 1
}

test_diff_of_interfaces() {
    model a.onnxtxt '(float[N] x) => (float[N] y, float[N] z)' 'y = Log(x) z = Sin(x)'
    model swapped.onnxtxt '(float[7] x) => (float[7] z, float[7] y)' 'y = Log(x) z = Sin(x)'
    model fewer.onnxtxt '(float[N] x) => (float[N] y)' 'y = Log(x)'
    model wider.onnxtxt '(double[N] x) => (double[N] y)' 'y = Log(x)'
    expect 0 --diff a.onnxtxt swapped.onnxtxt
    expect 1 --diff a.onnxtxt fewer.onnxtxt
    has out "'z': only the first"
    expect 1 --diff fewer.onnxtxt a.onnxtxt
    has out "'z': only the second"
    expect 2 --diff fewer.onnxtxt wider.onnxtxt
    has err 'on the inputs of fewer.onnxtxt'
}

test_diff_takes_both_branches_and_several_sizes() {
    model a.onnxtxt '(float[2] x, bool c) => (float[2] y)' 'n = Neg(x) y = Where(c, x, n)'
    model b.onnxtxt '(float[2] x, bool c) => (float[2] y)' 'y = Identity(x)'
    expect 1 --diff a.onnxtxt b.onnxtxt
    model a.onnxtxt '(float[N] x) => (float[1] y)' 'y = ReduceSum(x)'
    model b.onnxtxt '(float[N] x) => (float[1] y)' 'y = ReduceMax(x)'
    expect 1 --diff a.onnxtxt b.onnxtxt
}

test_verify() {
    fixtures
    mkdir scratch
    export TMPDIR=scratch
    expect 0 m.onnxtxt -o out.onnx --verify "${MINE[@]}"
    has out agree
    expect 1 m.onnxtxt -o bad.onnx --verify --rules wrong.rules --unchecked
    has err "output 'y'"
    absent bad.onnx
    same "$(sql 'select status from runs' | xargs)" 'ok differs'
    rmdir scratch
}

test_bisect() {
    fixtures
    expect 0 --bisect m.onnxtxt "${MINE[@]}"
    model m.onnxtxt '(float[9] x) => (float[9] y)' \
        'a = Neg(x) b = Neg(a) c = Sin(b) d = Neg(c) e = Neg(d) f = Abs(e) g = Neg(f) y = Neg(g)'
    expect 1 --bisect m.onnxtxt "${MINE[@]}" --rules wrong.rules --enable abs_goes --format json
    same "$(json rule) $(json node) $(json op)" 'abs_goes f Abs'
    local step
    step=$(json step)
    expect 0 m.onnxtxt "${MINE[@]}" --rules wrong.rules --enable abs_goes
    same "$(sql "select rule from firings where step = $step")" abs_goes
}

test_bisect_counts_as_the_log_does_under_grad() {
    fixtures
    model m.onnxtxt '(float[9] x) => (float[9] y) <float c = {2}>' 'k = Exp(c) a = Abs(x) y = Mul(a, k)'
    local options=(m.onnxtxt --grad y --wrt x --rules wrong.rules --unchecked)
    expect 0 "${options[@]}"
    expect 1 --bisect "${options[@]}" --format json
    same "$(sql "select rule from firings where step = $(json step)")" abs_goes
}

test_bisect_sees_through_faults_that_cancel() {
    chain m.onnxtxt 3
    sed -i 's/Sin(v6)/Neg(v6)/' m.onnxtxt
    echo 'rule neg_goes { Neg(x) => x }' >r.rules
    expect 1 --bisect m.onnxtxt --rules r.rules --only neg_goes
    has out 'at firing 1 of'
}

test_bisect_among_many_firings() {
    fixtures
    chain m.onnxtxt 60
    sed -i 's/= Neg(v60)/= Abs(v60)/; s/= Neg(v61)/= Identity(v61)/; s/\[2\]/[64]/g' m.onnxtxt
    expect 1 --bisect m.onnxtxt "${MINE[@]}" --rules wrong.rules --enable abs_goes
    has out "abs_goes (wrong.rules:1) at node 'v61'"
}

run_tests
