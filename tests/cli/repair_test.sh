#!/usr/bin/env bash
# What --check advises: repairs, and clauses that are not needed. tests/verdicts/repairs.sh measures
# how many wrong rules get a repair.
. "$(dirname "$0")/harness.sh"

# member NAME: of the first rule in the JSON report.
member() {
    sqlite3 :memory: "select cast(readfile('out') as text) ->> '\$.rules[0].$1'"
}

# repairs RULES REPAIR
repairs() {
    echo "$1" >r.rules
    expect 1 --check r.rules --format json
    same "$(member verdict)" refuted
    same "$(member repair)" "$2"
}

test_the_weakest_guard_is_chosen() {
    repairs 'rule r { x * 1 => x }' 'rule r { x * 1 where shape(x) == shape(out) => x }'
    repairs 'rule r { Abs(x * x as s) where dtype(x) in floats + [uint8, int32] => s }' \
        'rule r { Abs(x * x as s) where dtype(x) in floats + [uint8, int32] where dtype(x) != int32 => s }'
    repairs 'rule r [real] { LeakyRelu(x, alpha=a) => Max(x * a, x) }' \
        'rule r [real] { LeakyRelu(x, alpha=a) where a <= 1 => Max(x * a, x) }'
}

test_what_the_pattern_leaves_unnamed_can_be_guarded() {
    local guard='where dtype(a) == float32 and rank(a) == 2 and rank(b) == 2'
    repairs $'rule r [real] {\nMatMul(a, b) + c\n'"$guard # Matrices."$'\n=> Gemm(a, b, c) }' \
        "rule r [real] {
    (MatMul(a, b) as y) + c
    $guard # Matrices.
    where shape(y) == shape(out)
    => Gemm(a, b, c)
}"
    repairs 'rule r { Trilu(-x, **_) where dtype(x) == int8 => -Trilu(x) }' \
        'rule r { Trilu(-x, k=0, upper=1, **_) where dtype(x) == int8 => -Trilu(x) }'
    repairs 'rule r for F in [Abs, Neg, Sign] { F(F(x) as t) => t }' \
        'rule r for F in [Abs, Sign] { F(F(x) as t) => t }'
}

test_a_guard_comes_before_the_let_that_needs_it() {
    repairs 'rule r { -(-x) let n = shape(x)[0] => Expand(x, shape=[n] + shape(x)[1:]) }' \
        'rule r { -(-x) where rank(x) >= 1 let n = shape(x)[0] => Expand(x, shape=[n] + shape(x)[1:]) }'
}

test_real_is_preferred_to_giving_up_floats() {
    repairs 'rule r [off] { x + 0 where shape(x) == shape(out) => x }' \
        'rule r [off, real] { x + 0 where shape(x) == shape(out) => x }'
    repairs 'rule r { x + 0 => x }' 'rule r [real] { x + 0 where shape(x) == shape(out) => x }'
}

test_a_rule_that_overflows_keeps_float32_and_gets_the_tag() {
    repairs 'rule r [real] { Exp(a - b) => Exp(a) / Exp(b) }' \
        'rule r [real, tags=["fast_math"]] { Exp(a - b) => Exp(a) / Exp(b) }'
}

test_no_repair_leaves_only_degenerate_graphs() {
    # These are right for empty tensors, square weights, pads of 0 and factors of 1, in that order.
    repairs 'rule r { Sin(x) => Cos(x) }' ''
    repairs 'rule r [real] { MatMul(x, w) where rank(w) == 2
        => Reshape(MatMul(x, w), shape=shape(x), allowzero=1) }' ''
    repairs 'rule r { Relu(Pad(x, pads=_)) => Relu(x) }' ''
    repairs 'rule r [real] { Exp(x * c) where const(c) and rank(c) == 0 => Exp(x) * c }' ''
    has out '"repair": null'
}

test_a_repair_keeps_the_rules_tests_firing() {
    repairs 'rule r { x * 1 => x } test r(x: float32[2]) { x * 1 => x }' \
        'rule r { x * 1 where shape(x) == shape(out) => x }'
    repairs 'rule r { -Max(-a, -b) => Min(a, b) } test r(a: int32[2]) { -Max(-a, -a) => Min(a, a) }' ''
}

test_a_repair_leaves_graphs_on_which_the_when_clauses_hold() {
    repairs 'rule r { Abs(x) when dtype(x) == float32 => x }' ''
    repairs 'rule r { Abs(x) when dtype(x) in integers => x }' \
        'rule r { Abs(x) where dtype(x) in [uint8, uint16, uint32, uint64] when dtype(x) in integers => x }'
}

test_alternatives_named_patterns_runs_and_when() {
    repairs 'pattern unit(x) { x * 1 | x / 1 } rule r { unit(x) when rank(x) == 7 => x }' \
        'rule r { unit(x) where shape(x) == shape(out) when rank(x) == 7 => x }'
    repairs 'rule r { Concat(*[-x for x in xs], axis=k) where dtype(out) == int8 => -Concat(*xs[:2], axis=k) }' \
        'rule r {
    Concat(*[-x for x in xs], axis=k)
    where dtype(out) == int8
    where len(xs) <= 2
    => -Concat(*xs[:2], axis=k)
}'
}

test_a_repair_must_get_past_the_prover_too() {
    repairs 'rule r { x * x where dtype(x) == uint32 => Where(Equal(x * 3 + 5, 1000003), 0, x * x) }' ''
}

test_a_repair_uses_the_ops_and_defs_of_other_files() {
    echo 'op Swish(x, y) { => x * y } def first(t) { => t }' >ops.rules
    echo 'rule r { Swish(x, 1) => first(x) }' >r.rules
    expect 1 --check ops.rules r.rules
    has out 'repair (proved): add `where shape(x) == shape(out)`'
    has out '      rule r { Swish(x, 1) where shape(x) == shape(out) => first(x) }'
    expect 1 --check ops.rules r.rules --no-advice
    lacks out repair
}

test_a_stored_rule_is_repaired_only_if_its_text_means_the_same() {
    echo 'def widen(t) { => t } rule r { x * 1 => x } rule s { Sin(x) * 1 => Sin(widen(x)) }' >r.rules
    expect 0 --compile r.rules
    expect 1 --check --only r,s
    same "$(grep -c '^refuted' out) $(grep -c 'repair (' out)" '2 1'
}

test_a_where_that_is_not_needed_is_reported() {
    printf '%s\n' 'rule r {' '    (x * 1) as y' '    where shape(x) == shape(out)' \
        '    where shape(out) == shape(x)' '    where uses(y) == 1' '    => x' '}' >r.rules
    expect 0 --check r.rules
    has out 'r.rules:5:5: note: the proof does not need `where uses(y) == 1`, which could be a `when`'
    # Either of the first two is enough, so only one of them can go.
    expect 0 --check r.rules --format json
    same "$(member 'unneeded[0].line') $(member 'unneeded[1].line')$(member 'unneeded[2]')" '3 5'
}

run_tests
