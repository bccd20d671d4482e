#!/usr/bin/env bash
# Alternatives, named patterns, inputs that are left out, runs, `when`, `valid`, phases and tests.
# Most cases say what must fire in the language's own tests.
source "$(dirname "$0")/harness.sh"

# check STATUS: checks the rules on standard input.
check() {
    cat >own.rules
    expect "$1" --check own.rules --no-db
}

# apply SIGNATURE NODES [OPTION...]: rewrites a graph with the rules in own.rules alone.
apply() {
    printf '<ir_version: 10, opset_import: ["" : 18, "mine" : 1]>\ng %s { %s }\n' "$1" "$2" >in.onnxtxt
    expect 0 in.onnxtxt -o out.onnxtxt --no-db --rules own.rules --only own "${@:3}"
}

ops() {
    grep -oE '= [A-Za-z0-9.]+ *[<(]' out.onnxtxt | grep -oE '[A-Z][A-Za-z0-9]*' | xargs
}

test_a_wrong_alternative_is_refuted_and_named() {
    check 1 <<<'rule r { Abs(Neg(x) | Abs(x) | Relu(x)) => Abs(x) }'
    has out 'refuted  r'
    has out 'for `Relu(x)`'
}

test_equal_alternatives_are_not_checked_in_every_combination() {
    check 1 <<'END'
pattern same(x) { x | Identity(x) | -(-x) }
pattern near(x) { x | Abs(x) }
rule many { (same(a) + same(b)) * (same(c) - same(d)) => (c - d) * (b + a) }
rule one_differs { (same(a) + same(b)) * (same(c) - near(d)) => (c - d) * (b + a) }
rule all_wrong { (same(a) + same(b)) * (same(c) - same(d)) => (d - c) * (b + a) }
rule tells_apart {
    (same(a) as t) + same(b) where dtype(a) in floats => a + b if const(t) == const(a) else a - b
}
END
    has out '80 of its 81 cases follow from the others'
    has out '4 rules: 1 proved, 3 refuted'
}

test_the_alternative_that_covers_more_nodes_wins() {
    check 0 <<'END'
op Affine(x, *b) [domain="mine"] { => sum([Exp(x)] + b) }
pattern affine(x, b) { Exp(x) | Exp(x) + b }
rule r { affine(x, b) => Affine(x, b) }
test r(x: float32[2], b: float32[2]) { b + Exp(x) => Affine(x, b) }
test r(x: float32[2], b: float32[2]) { b * Exp(x) => b * Affine(x) }
END
}

test_a_named_pattern_keeps_its_names_to_itself() {
    check 0 <<'END'
let half = 0.5
pattern negated(x) { (-x as y) | x * -1 as z where shape(z) == shape(x) }
pattern square(x) { x * x }
pattern applied(F, x, n, k=1) { F(x, axis=k) when rank(x) == n }
rule twice { negated(negated(y)) where dtype(y) in floats => y }
test twice(a: float32[2]) { -(a * -1) => a }
rule squares { square(Abs(x)) => x * x }
test squares(a: int32[2]) { (Abs(a) as t) * t => a * a }
test squares(a: int32[2], b: int32[2]) { Abs(a) * Abs(b) => unchanged }
rule halves [real] { x * half * 2 where shape(out) == shape(x) => x }
test halves(a: float32) { a * 0.5 * 2 => a }
test halves(a: float32) { a * 0.25 * 2 => unchanged }
rule flat [allow=["shadowed"]] { applied(Flatten, Identity(x), 3) => Flatten(x) }
test flat(a: float32[2, 3, 1]) { Flatten(Identity(a)) => Flatten(a) }
test flat(a: float32[2, 3]) { Flatten(Identity(a)) => unchanged }
END
    lacks err warning
}

test_when_limits_firing_and_is_not_checked() {
    check 1 <<'END'
rule wrong { Abs(x) when dtype(x) == uint8 => x }
rule right { Abs(-x as y) when uses(y) == 1 => Abs(x) }
test right(x: float32[2]) { [Abs(-x as y), y] => unchanged }
test right(x: float32[2]) { Abs(-x) => Abs(x) }
END
    has out 'refuted  wrong'
    has out '; 2 tests pass'
}

GAPS='op Shift(x, *rest) [domain="mine"] {
    let scale, bias = rest
    where all(shape(t) == shape(x) and dtype(t) == dtype(x) for t in rest if given(t))
    let y = x * scale if given(rest[0]) else x
    => y - bias if given(bias) else y
}'

test_an_input_is_left_out_in_patterns_calls_and_models() {
    check 0 <<END
$GAPS
rule make { x - b => valid(Shift(x, "", b)) }
rule scale { Shift(x * s, "", b) => valid(Shift(x, s, b)) }
test scale(x: int32[2], s: int32[2], b: int32[2]) { Shift(x * s, "", b) => Shift(x, s, b) }
test scale(x: int32[2], s: int32[2], b: int32[2]) { Shift(x * s, b) => unchanged }
rule pass { Shift(Not(Not(x)) | Identity(x), *rest) => Shift(x, *rest) }
rule bound { Clip(Identity(x), "", high) => Clip(x, "", high) }
END
    apply '(float[2] x, float[2] b) => (float[2] y, float[2] z)' \
        'i = Identity(x) y = mine.Shift(i, "", b) z = Sub(b, x)' --verify
    has out.onnxtxt 'mine.Shift (x, "", b)'
    has out.onnxtxt 'mine.Shift (b, "", x)'
}

test_the_check_covers_gaps_in_a_run() {
    check 1 <<END
$GAPS
rule closes { Shift(Identity(x), *rest) => Shift(x, *[t for t in rest if given(t)]) }
END
    has out 'refuted  closes'
}

test_the_check_covers_many_gaps_in_a_long_signature() {
    check 1 <<'END'
op Wide(x, *optional) [domain="mine"] {
    let a, _b, _c, _d, _e, f, g, h = optional
    => -x if given(h) and not (given(a) or given(f) or given(g)) else x
}
rule wrong { Wide(x, *_) => x }
rule reads_a_gap { Wide(x, *rest) where len(rest) == 2 => x if given(rest[0]) else x + rest[0] }
rule right { Wide(x, *rest) where len(rest) < 8 => x }
END
    has out 'refuted  wrong'
    has out 'positions left out = [0, '
    has out 'not an input that is left out'
    has out 'bounded  right: for all values, with Wide(0..3 inputs left out before each operand)'
}

test_a_recurrent_op_takes_gaps() {
    check 0 <<'END'
rule r { RNN(Identity(x), w, r, "", "", h, **attrs) => RNN(x, w, r, "", "", h, **attrs) }
END
    apply '(float[2,1,1] x, float[1,1,1] w, float[1,1,1] h) => (float[2,1,1,1] y)' \
        'i = Identity(x) y = RNN<hidden_size=1>(i, w, w, "", "", h)' --verify
    has out.onnxtxt '(x, w, w, "", "", h)'
}

test_a_run_with_a_pattern_takes_any_length() {
    check 1 <<'END'
rule r { Concat(*[Not(x) for x in xs] as ys, axis=k) where len(xs) > 1
         when all(uses(y) == 1 for y in ys) => Not(Concat(*xs, axis=k)) }
def six(x) { => [x, x, x, x, x, x] }
test r(a: bool[2], b: bool[3]) {
    Concat(Not(a), Not(b), axis=0) => Not(Concat(a, b, axis=0))
}
test r(a: bool[2], b: bool[3]) { Concat(Not(a), b, axis=0) => unchanged }
rule shared { Max(y, *[x * c for x in xs]) => Max(y, *[c * x for x in reversed(xs)]) }
rule wrong { Concat(*[Not(x) for x in xs], axis=k) => Not(Concat(*xs[:2], *xs[3:], axis=k)) }
END
    has out 'bounded  r: for runs of 1 to 4 operands'
    has out 'refuted  wrong'
    sed -i '/^rule wrong/d; /^rule shared/d' own.rules
    apply "($(printf 'bool[1] x%d, ' {1..8})bool[1] x9) => (bool[9] y)" \
        "$(for i in {1..9}; do echo "n$i = Not(x$i)"; done) y = Concat<axis=0>($(printf 'n%d, ' {1..8})n9)" --verify
    same "$(ops)" 'Concat Not'
}

test_runs_are_checked_past_the_lengths_that_the_rule_names() {
    check 1 <<'END'
rule cut { And(Concat(*[Not(x) for x in xs], axis=0), y) => And(Not(Concat(*xs[:4], axis=0)), y) }
rule branch { Concat(*[Not(x) for x in xs], axis=0) let n = len(xs)
              => Not(Concat(*xs, axis=0)) if n < 7 else Concat(*xs, axis=0) }
rule six { Concat(*[Not(x) for x in xs], axis=0) where len(xs) == 6 => Not(Concat(*xs, axis=0)) }
END
    has out 'refuted  cut'
    has out 'refuted  branch'
    has out 'bounded  six: for runs of 1 to 7 operands'
}

test_a_call_replaces_the_outputs_that_the_node_has() {
    check 0 <<<'rule r { [*LayerNormalization(Identity(x), g)] => LayerNormalization(x, g) }'
    apply '(float[2,4] x, float[4] g) => (float[2,4] y)' 'i = Identity(x) y = LayerNormalization(i, g)'
    lacks err warning
    has out.onnxtxt ' y = LayerNormalization '
    same "$(ops)" LayerNormalization
}

test_further_outputs_are_replaced_only_if_the_rule_holds_for_them() {
    local pair='op Pair(x) [domain="mine"] { => [Abs(x), x + x] }'
    local graph='(float[2] x) => (float[2] y, float[2] z)'
    echo "$pair rule r { Pair(Identity(x)) => Pair(x) }" >own.rules
    apply "$graph" 'i = Identity(x) y, z = mine.Pair(i)' --verify
    same "$(ops)" Pair
    lacks err warning
    echo "$pair rule r { Pair(-x) => Pair(x) }" >own.rules
    apply "$graph" 'i = Neg(x) y, z = mine.Pair(i)' --verify
    same "$(ops | xargs -n1 | sort | xargs)" 'Neg Pair Pair'
    has err 'frees no node'
}

test_valid_takes_nothing_on_trust() {
    check 0 <<'END'
op Plus(a, b) [domain="mine"] { where shape(a) == shape(b) => Relu(a) + b }
rule r [real] { Max(a, 0 as z) + b where rank(z) == 0 => valid(Plus(a, b)) }
test r(a: float32[n], b: float32[n]) { Max(a, 0) + b => Plus(a, b) }
test r(a: float32[n], b: float32[m]) { Max(a, 0) + b => unchanged }
test r(a: float32[2], b: float32[1]) { Max(a, 0) + b => unchanged }
test r(a: uint8[2], b: uint8[2]) { Max(a, 0) + b => unchanged }
END
    has out 'proved   r'
}

test_valid_does_not_take_a_symbolic_divisor_to_be_nonzero() {
    check 0 <<'END'
op Rows(x) [domain="mine"] { where rank(x) == 2 and numel(x) % shape(x)[0] == 0 => -x }
rule r { Neg(x) => valid(Rows(x)) }
test r(x: float32[3, n]) { Neg(x) => Rows(x) }
test r(x: float32[n, 3]) { Neg(x) => unchanged }
END
    has out 'proved   r'
}

test_loops_constants_zip_and_unpacking() {
    check 0 <<'END'
let opposites = [[Less, GreaterOrEqual], [Greater, LessOrEqual]]
rule negate for F, G in opposites for t in [int32, int8] {
    Not(F(a, b)) where dtype(a) == t => G(a, b)
}
test negate(a: int8, b: int8) { Not(Greater(a, b)) => LessOrEqual(a, b) }
rule neutral for F, c in [[Mul, 1], [Div, 1]] { F(x, c) where shape(x) == shape(out) => x }
test neutral(x: float32[2]) { x / 1 => x }
rule pads {
    Pad(Pad(x, pads=p), pads=q) where min(p + q + [0]) >= 0
    => Pad(x, pads=[a + b for a, b in zip(p, q)])
}
rule flat { Flatten(x) let n, *rest = shape(x) when not static(n) and static(rest)
            => Reshape(x, shape=[n, product(rest)], allowzero=1) }
test flat(x: float32[2, 3, 4]) { Flatten(x) => unchanged }
test flat(x: float32[n, 3, 4]) { Flatten(x) => Reshape(x, shape=[0, 12]) }
op Flip(x) { let r, c = shape(x) => tensor(x[j, i] for i, j in ndindex(c, r)) }
rule flip { Flip(x) => Transpose(x) }
inplace F_Over for F in [Sin, Cos] { F(x) => modifies x }
END
    has out 'proved   CosOver'
}

test_new_words_are_still_names() {
    check 0 <<'END'
def zip(a) { => a }
def static(when) { => when }
def given(valid) { => valid }
let before = phase
let phase = 1
rule pattern { Not(Not(test) as pattern) where rank(pattern) >= 0 let when = test when phase == 1
               => zip(static(given(when))) }
rule when { Identity(Identity(op) as rule) when uses(rule) == before => op }
END
}

test_an_earlier_phase_runs_to_its_end_first() {
    local graph='(bool[2] x) => (bool[2] y)' nodes='i = Identity(x) y = Not(i)'
    local inner='{ Identity(x) => x }' outer='{ Not(Identity(x)) => Not(x) }'
    for phases in 'main early' 'late mine' 'mine main' 'mine sooner'; do
        echo "phase mine after main phase sooner before mine
              rule inner [phase=${phases% *}] $inner rule outer [phase=${phases#* }] $outer" >own.rules
        apply "$graph" "$nodes" --unchecked
        has out outer
    done
    echo "rule inner $inner rule outer [priority=9] $outer" >own.rules
    apply "$graph" "$nodes" --unchecked
    lacks out outer
}

test_an_op_without_a_definition_is_matched_and_passed_along() {
    check 1 <<'END'
op Odd(x, y, n=1) [domain="mine"]
rule operand { Odd(Not(Not(x)), y, **attrs) => Odd(x, y, **attrs) }
rule result { Identity(Odd(_, _, n=2) as y) => y }
rule other_operand { Odd(Not(x), y) => Odd(x, y) }
rule other_value { Odd(Not(Not(x)), y, n=2) => Odd(x, y, n=3) }
rule sees_through { Odd(x, _) => x }
END
    has out '2 proved, 1 refuted, 2 vacuous'
    has out 'Odd has no definition'
    apply '(bool[2] x) => (bool[2] y, bool[2] z)' \
        'a = Not(x) b = Not(a) y = mine.Odd<n=5>(b, x) z = mine.Odd<n=5>(b, x)' \
        --disable other_operand,other_value,sees_through
    same "$(ops)" 'Odd Odd'
    has out.onnxtxt '<n = 5> (x, x)'
}

test_a_failing_test_fails_the_check() {
    check 1 <<'END'
rule r { Abs(-x) where dtype(x) in floats => Abs(x) }
test r(x: int32[2]) { Abs(-x) => Abs(x) }
test r(x: float32[2]) { Abs(-x) => unchanged }
test r(x: float32[2], c: float32[2] = [1, 2]) { Abs(-x) + c => Abs(x) + 2 * c }
test r(x: float32[2], c: float32[2] = [1, 2]) { Abs(-x) + (c + c) => 2 * c + Abs(x) }
test r(x: float32[2] = [1]) { x => x }
END
    has out '4 of 5 tests fail'
    has out 'own.rules:2:1: the rule does not fire'
    has out '`where dtype(x) in floats`: the clause is false'
    has out 'own.rules:3:1: the rule fires in this test, and must not'
    has out 'expected: Add(Abs(x), float32[2] {2, 4})'
    has out "input 'x': it has 1 elements, but needs 2"
    expect 1 --check own.rules --no-db --format json
    has out '"passed": false'
}

test_a_warning_can_be_silenced() {
    local graph='(float[2] x) => (float[2] y, float[2] n)' nodes='n = Neg(x) y = Abs(n)'
    echo 'rule r { Abs(-x as unread) => Abs(x) }' >own.rules
    apply "$graph" "$nodes"
    has err "frees no node at 'y', since something else still reads 'n' (Neg)"
    echo 'rule r [allow=["frees_nothing", "shadowed"]] { Abs(-x as unread) => Abs(x) }' >own.rules
    apply "$graph" "$nodes"
    lacks err warning
    expect 0 --check own.rules --no-db
    has err 'is unused'
    check 0 <<<'rule r [allow=["unused", "shadowed"]] { Abs(-x as unread) => Abs(x) }'
    lacks err warning
}

test_the_new_forms_survive_the_database() {
    cat >own.rules <<END
$GAPS
phase mine before main
rule r [phase=mine, allow=["unused"]] {
    Concat(*[Shift(x, "", b) for x in xs], axis=0) when static(b) => Concat(*[x - b for x in xs], axis=0)
}
END
    expect 0 --compile own.rules --db own.db
    printf '<ir_version: 10, opset_import: ["" : 18, "mine" : 1]>\n%s\n' \
        'g (float[2] x, float[2] b) => (float[2] y) { s = mine.Shift(x, "", b) y = Concat<axis=0>(s) }' >in.onnxtxt
    expect 0 in.onnxtxt -o out.onnxtxt --db own.db --unchecked --verify
    same "$(ops)" Sub
}

test_the_example_backend_passes_and_fires() {
    expect 0 --check "$ROOT/examples/backend" --no-db
    lacks err warning
    expect 0 "$ROOT/examples/tiny_bert.onnx" --rules "$ROOT/examples/backend" --opset 17 --unchecked \
        --verify --no-db -o out.onnxtxt
    has out.onnxtxt com.microsoft.SkipLayerNormalization
}

test_a_users_definition_of_a_runtime_op_is_read_and_written() {
    cat >own.rules <<'RULES'
op QuickGelu(x) [domain="com.microsoft"] { => Relu(Neg(x)) }
rule fuse { Relu(Neg(x)) => QuickGelu(x) }
RULES
    cat >in.onnxtxt <<'MODEL'
<ir_version: 8, opset_import: ["" : 17]>
g (float[2] x) => (float[2] y) { n = Neg(x) y = Relu(n) }
MODEL
    expect 0 in.onnxtxt --rules own.rules --no-db -o fused.onnxtxt
    lacks err warning
    has fused.onnxtxt com.microsoft.QuickGelu
    echo 'rule twice { QuickGelu(x) => Max(Neg(x), x - x) }' >>own.rules
    expect 0 fused.onnxtxt --rules own.rules --disable fuse --unchecked --no-db -o out.onnxtxt
    has out.onnxtxt Max
}

run_tests
