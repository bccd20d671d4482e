#!/usr/bin/env bash
# rewrite --check: verdicts, explanations, reports, files and warnings.
. "$(dirname "$0")/harness.sh"

# refutes ITEM TEXT...: the item is refuted, and the report has each text.
refutes() {
    echo "$1" >r.rules
    shift
    expect 1 --check r.rules --no-advice
    has out 'refuted'
    for text; do has out "$text"; done
}

test_the_corpus_is_judged_rightly() {
    local pairs
    pairs=$(find "$ROOT/tests/verdicts/corpus" -name '*.rules' | wc -l)
    expect 1 --check "$ROOT/tests/verdicts/corpus" --no-advice
    same "$(grep -ciE '^refuted +\w+wrong\b' out)" "$pairs"
    same "$(grep -ciE '^(proved|bounded|tested) +\w+right\b' out)" "$pairs"
}

test_a_counterexample_is_shrunk() {
    expect 1 --check "$ROOT/tests/verdicts/corpus/pow_base_grad_zero.rules"
    has out 'pow_base_grad_zero.rules:10:1: the replacement is undefined'
    has out 'x = float32[] {0}'
    has out 'n = float32[] {0}'
    refutes 'rule r { Transpose(x, perm=_) where shape(x) == shape(out) => x }' \
        'x = float32[2,2] {1, 2, 3, 4}' "Transpose's perm = [1, 0]" 'out[0,1] was 3 and becomes 2'
}

test_each_kind_of_flaw_has_its_message() {
    refutes 'rule r { Neg(x) => Transpose(x, perm=[0]) }' 'the replacement is invalid: Transpose'
    refutes 'rule r { Neg(x) => Cast(-x, to=float32) }' 'the dtypes differ'
    refutes 'rule r { Neg(x) => Flatten(-x, axis=0) }' 'the shapes differ'
    refutes 'rule r [real] { Abs(x) where dtype(x) in floats => x * x / Abs(x) }' 'is undefined where'
    refutes 'rule r { x * y where dtype(x) == int8 => x * y * (y / y) }' 'ONNX leaves'
    refutes 'rule r for F in [Abs, Neg] { F(F(x) as t) => t }' 'for F = Neg, the values differ'
    refutes 'inplace R { Add(x, _) => modifies x }' 'but what it overwrites is'
    refutes 'inplace R { Reverse(x, **_) => modifies x }' 'out[0] reads x[1]'
}

test_a_rule_that_never_matches_is_vacuous() {
    echo 'rule r { Neg(x) where rank(x) > 2 and rank(x) < 2 => x }
          rule s { Sqrt(Not(x)) => x }
          inplace U { SequenceErase(s) => aliases s }
          rule v { -(-x) where dtype(x) == int8 => sum([x] + [x - x for i in range(2100)]) }
          rule t { Reshape(x, **_) where shape(x) == [0, 1000000000039] => x }' >r.rules
    expect 1 --check r.rules
    has out 'no graph got past `rank(x) < 2`'
    has out 'no valid `Sqrt(Not(x))` could be built'
    has out '5 vacuous'
}

test_agreeing_on_nearly_empty_graphs_is_no_test() {
    # The sizes of y fit by chance only if they are 1, and then Softmax ignores x.
    echo 'op Hard(x, y) [domain="test"] {
              where dtype(x) == float32 and dtype(y) == float32 and rank(x) == 1 and rank(y) == 1
              where numel(y) - 1 == (numel(x) - 1) * numel(x) * numel(x) * 57
              => Softmax(x) * Det(Unsqueeze(ReduceMax(y), axes=[0])) }
          rule doubled [real, tags=["fast_math"]] { Hard(x, y) => Hard(x * 2, y) }' >r.rules
    expect 1 --check r.rules --no-advice
    has out 'vacuous  doubled'
    has out 'no graph in which `x` affects the result'
}

test_the_operands_of_attention_are_made_to_fit() {
    refutes 'rule r [real] { GroupQueryAttention(q, *rest, num_heads=h, kv_num_heads=g)
        => GroupQueryAttention(q * 2, *rest, num_heads=h, kv_num_heads=g) }' 'the values differ'
    refutes 'rule r [real] { MultiHeadAttention(q, k, v, "", "", "", old_k, old_v, num_heads=h)
        => MultiHeadAttention(q, k, v, "", "", "", old_k * 2, old_v, num_heads=h) }' 'the values differ'
}

test_sizes_beyond_the_search_are_pointed_out() {
    echo 'rule r { Relu(Relu(x)) where shape(x) == [1, 3, 224, 224] => Relu(x) }' >r.rules
    expect 0 --check r.rules --require proved
    echo 'rule r { Slice(x, starts=[0], ends=e, axes=_) where e[0] >= 100000000 => x }' >r.rules
    expect 1 --check r.rules --require proved
    has out 'no axis of more than 33554432 elements was tried'
    echo 'rule r { Slice(x, starts=[0], ends=[9223372036854775807], axes=_) => x }' >r.rules
    expect 0 --check r.rules
    lacks out 'no axis of more'
}

test_a_verdict_says_in_which_arithmetic_it_holds() {
    printf '%s\n' 'rule a { Neg(Neg(x)) => x }' 'rule b [real] { Relu(Abs(x) as t) where dtype(x) in floats => t }' \
        'rule c [real, tags=["fast_math"]] { Tanh(x) => Sinh(x) / Cosh(x) }' >r.rules
    expect 0 --check r.rules
    same "$(grep -o '[^;]*$' out | head -3)" "$(printf ' %s\n' 'bit for bit' \
        'in real arithmetic, and no ordinary input that was tried overflows' 'in real arithmetic only')"
    refutes 'rule r [real] { Tanh(x) => Sinh(x) / Cosh(x) }' 'loses a number on ordinary inputs'
}

test_agreeing_on_empty_tensors_is_no_test() {
    echo 'rule r [real] { Log(LogSoftmax(x)) => x }' >r.rules
    expect 1 --check r.rules
    has out 'the pattern was undefined'
}

test_a_case_that_never_matches_is_named() {
    echo 'rule r for F in [Abs, Floor] { F(F(x) as t) where dtype(x) == int32 => t }' >r.rules
    expect 0 --check r.rules
    has out 'for F = Floor, nothing matched'
    expect 1 --check r.rules --require bounded
    has out 'it must be bounded or proved'
}

test_reports_are_the_same_for_any_number_of_jobs() {
    local files=("$ROOT"/tests/verdicts/corpus/{slice_same,clip_clip,log_square}*.rules)
    expect 1 --check "${files[@]}" -j 1
    mv out one
    expect 1 --check "${files[@]}" -j 4
    cmp one out
}

test_json_and_junit() {
    echo 'rule good { -(-x) => x } rule bad [real] { Less(x, y) => Less(y, x) }' >r.rules
    expect 1 --check r.rules --format json
    same "$(sqlite3 :memory: "select value ->> 'name', value ->> 'arithmetic', value ->> 'passed',
        value ->> 'instances' > 0 from json_each(cast(readfile('out') as text), '\$.rules')" | xargs)" \
        'good|exact|1|1 bad|real|0|1'
    expect 1 --check r.rules --format junit
    has out '<testsuite name="rewrite --check" tests="2" failures="1"'
    has out '<failure type="refuted" message="the values differ'
}

test_counterexample_files_replay() {
    echo 'rule swap { x - y => y - x }' >r.rules
    expect 1 --check r.rules --counterexamples found
    [[ -f found/swap/input_1.pb ]] || fail "no second input: $(ls found/swap)"
    expect 1 --diff found/swap/before.onnx found/swap/after.onnx --inputs found/swap
    echo 'rule swap { -x => Transpose(x, perm=[0]) }' >r.rules
    expect 1 --check r.rules --counterexamples found
    same "$(ls found/swap | xargs)" 'before.onnx input_0.pb'
    mkdir found/other
    touch found/other/before.onnx
    echo 'rule swap { x + y => y + x }' >repaired.rules
    expect 0 --check repaired.rules --counterexamples found
    same "$(echo found/* found/*/*)" 'found/other found/other/before.onnx'
    touch file
    expect 2 --check r.rules --counterexamples file/below
}

test_a_replacement_that_shares_its_parts_does_not_hang() {
    local lets=
    for i in {1..40}; do lets+="let a$i = Max(a$((i - 1)), a$((i - 1))) "; done
    echo "rule r { Max(a0, a0) where dtype(a0) == int8 $lets => a40 }" >r.rules
    expect 0 --check r.rules
}

test_rule_set_warnings() {
    cat >r.rules <<'RULES'
rule inward { -Sinh(x) => Sinh(-x) }
rule outward { Sinh(-x) => -Sinh(x) }
rule general { Cosh(-x) => Cosh(x) }
rule special { Cosh(-x) where rank(x) == 1 => Cosh(x) }
rule early [priority=1] { Cosh(Abs(x)) where rank(x) == 1 => Cosh(x) }
rule late { Cosh(Abs(x)) let spare = 1 => Cosh(x) }
inplace AddLhs { Add(x, y) where shape(x) == shape(out) => modifies x }
RULES
    expect 0 --check r.rules
    has err 'r.rules:1:1: warning: rules inward and outward (r.rules:2) undo each other'
    has err 'r.rules:4:1: warning: rule special is shadowed by general'
    has err "r.rules:6:1: warning: variable 'spare' of late is unused"
    same "$(grep -c warning err)" 3
}

run_tests
