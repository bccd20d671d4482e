#!/usr/bin/env bash
# A user's rule is checked again where it is about to fire.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

# The rule is wrong where NUMBER is 1000, which no search can tell from its text.
rare_rule() { # PATTERN, NUMBER, RIGHT, WRONG
    echo "rule rare { $1 => $4 if [$2 % m for m in [7, 11, 13, 17]] == [6, 10, 12, 14] else $3 }" >rare.rules
}

test_a_rule_that_is_wrong_at_the_size_of_a_node_stops_the_run() {
    rare_rule 'Abs(Neg(x))' 'numel(x)' 'Abs(x)' x
    model small.onnxtxt '(float[10,10] x) => (float[10,10] y)' 'n = Neg(x) y = Abs(n)'
    model large.onnxtxt '(float[10,100] x) => (float[10,100] y)' 'n = Neg(x) y = Abs(n)'
    expect 0 small.onnxtxt -o small.onnx --rules rare.rules --only rare
    lacks err warning
    # The verdict now comes from the database.
    expect 1 large.onnxtxt -o out.onnx --rules rare.rules --only rare
    has err "refuted  rare"
    has err "at node 'y', the values differ"
    has err 'x = float32[10,100]'
    absent out.onnx
    same "$(sql 'select count(*) from runs')" 1
    expect 1 --run large.onnxtxt --target reference --rules rare.rules --only rare
    has err "at node 'y'"
    expect 0 large.onnxtxt -o out.onnx --rules rare.rules --only rare --unchecked
}

test_a_firing_that_differs_only_in_a_constant_is_checked_too() {
    rare_rule 'Abs(Gather(x, i)) where const(i) and rank(i) == 1' 'sum(values(i))' 'Gather(Abs(x), i)' 'Gather(x, i)'
    model m.onnxtxt '(float[n] x) => (float[2] y, float[2] z) <int64[2] i = {1, 2}, int64[2] j = {3, 997}>' \
        'a = Gather(x, i) y = Abs(a) b = Gather(x, j) z = Abs(b)'
    expect 0 m.onnxtxt -o out.onnx --rules rare.rules --only rare --no-db
    has err "could not be checked at node 'z'"
    expect 1 m.onnxtxt -o out.onnx --rules rare.rules --only rare --no-db --shape x=998
    has err "at node 'z', the values differ"
}

test_symbolic_sizes_are_given_numbers() {
    rare_rule 'ReduceMax(x, axes=[0]) where rank(x) == 2 and dtype(x) in floats' 'shape(x)[1]' '-ReduceMin(-x, axes=[0])' \
        'Slice(x, starts=[0], ends=[1], axes=[0])'
    sed -i 's/rule rare/& [real]/' rare.rules
    model m.onnxtxt '(float[n,1000] x) => (float[1,1000] y) <int64[1] a = {0}>' 'y = ReduceMax(x, a)'
    expect 1 m.onnxtxt -o out.onnx --rules rare.rules --only rare --no-db
    has err "at node 'y', the values differ"
}

# A proof over the reals holds at every size, but float16 does not.
test_a_proved_rule_may_not_overflow_at_the_size_of_a_node() {
    echo 'rule mean [real] {
        ReduceMean(x, axes=[-1]) where dtype(x) in floats and numel(x) > 0
        => ReduceSum(x, axes=[-1]) / shape(x)[-1]
    }' >mean.rules
    expect 0 --check mean.rules --require proved
    local type size
    for type in 'float 50000 0' 'float16 768 0' 'float16 50000 1'; do
        read -r type size status <<<"$type"
        model m.onnxtxt "($type[2,$size] x) => ($type[2,1] y) <int64[1] a = {-1}>" 'y = ReduceMean(x, a)'
        expect "$status" m.onnxtxt -o out.onnx --rules mean.rules --only mean
    done
    has err 'loses a number'
}

test_a_dropout_whose_mask_is_read_is_not_drawn_again() {
    echo 'rule negate_last [real] { Dropout(-x, ratio=r, training_mode=1) => -Dropout(x, ratio=r, training_mode=1) }' >d.rules
    local constants='<float r = {0.5}, bool t = {1}>'
    model alone.onnxtxt "(float[4] x) => (float[4] y) $constants" 'n = Neg(x) y = Dropout(n, r, t)'
    model mask.onnxtxt "(float[4] x) => (float[4] y, bool[4] m) $constants" 'n = Neg(x) y, m = Dropout(n, r, t)'
    expect 0 alone.onnxtxt --rules d.rules --only negate_last
    has err negate_last
    expect 0 mask.onnxtxt --rules d.rules --only negate_last
    lacks err negate_last
}

run_tests
