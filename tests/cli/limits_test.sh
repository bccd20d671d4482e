#!/usr/bin/env bash
# Rules that would take hours or gigabytes are refused. No test here is timed: each would not end.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

BUDGET='2^25 steps or 256 MiB'
NESTED='all([all([i + j >= 0 for j in range(100000)]) for i in range(100000)])'

test_costly_clauses_stop_the_run() {
    fixtures
    local clauses
    for clauses in "where $NESTED" "let n = $NESTED" \
        'let r = range(100000) where all([i in r for i in r])' \
        'let r = range(100000) where all([max(r) >= i for i in r])' \
        'let r = range(100000) let a = [r] * 100000 where a == a' \
        'let r = range(1000000) where all([rank(Abs(x)) >= 0 for i in r])' \
        'let big = Expand(tensor(1.0, float32), shape=[100000])
         where all([values(ReduceMax(big))[0] > i for i in range(100000)])'; do
        echo "rule slow { Sin(x) $clauses => Cos(x) }" >r.rules
        expect 2 m.onnxtxt -o out.onnx --rules r.rules --unchecked --no-db
        has err "rule slow (r.rules:1) at node 'y': its clauses take more than the $BUDGET"
        absent out.onnx
    done
}

test_a_million_items_are_within_the_budget() {
    fixtures
    echo 'rule r { Sin(x) where all([i * 2 >= rank(x) - 2 for i in range(1000000)]) => Cos(x) }' >r.rules
    expect 0 m.onnxtxt --rules r.rules --unchecked --no-db
    has out Cos
}

test_a_list_that_is_too_long_is_no_silent_miss() {
    fixtures
    echo 'rule long { Sin(x) where len(range(rank(x) * 1000000)) > 0 => Cos(x) }' >r.rules
    expect 0 m.onnxtxt --rules r.rules --unchecked --no-db
    has err "rule long meets a limit at node 'y', and was not applied there: a list would have more"
}

test_a_costly_definition_is_refused() {
    fixtures
    echo "op Slow(x) [domain=\"team\"] { where rank(x) < 0 or $NESTED => Sin(x) }" >op.rules
    echo 'rule use { Sin(x) where rank(Slow(x)) >= 0 => Slow(x) }' >use.rules
    expect 2 m.onnxtxt --rules op.rules --rules use.rules --unchecked --no-db
    has err "rule use (use.rules:1) at node 'y': its clauses take more than the $BUDGET"
    model slow.onnxtxt '(float[2] x) => (float[2] y)' 'y = team.Slow(x)' '18, "team" : 1'
    expect 2 slow.onnxtxt --rules op.rules --no-db
    has err "$BUDGET"
    echo 'rule undo { Slow(x) => Sin(x) }' >>use.rules
    expect 1 --check op.rules use.rules --format json
    same "$(json vacuous) $(grep -cF "$BUDGET" out)" '2 2'
}

test_a_costly_inplace_variant_is_refused() {
    fixtures
    echo "inplace Slow [priority=99] { Sin(x) where $NESTED => modifies x }" >r.rules
    expect 2 m.onnxtxt --inplace --rules r.rules --unchecked --no-db
    has err "Slow (r.rules:1): its clauses take more than the $BUDGET"
}

test_the_check_refuses_costly_clauses() {
    fixtures
    local clause
    for clause in "$NESTED" "rank(x) != 2 or $NESTED" "uses(x) < 0 or $NESTED"; do
        echo "rule slow { Neg(Neg(x)) where $clause => x }" >r.rules
        expect 1 --check r.rules
        has out "r.rules:1:1: its clauses take more than the $BUDGET"
    done
    expect 1 m.onnxtxt --rules r.rules
    has err "$BUDGET"
}

# The search never gets to the costly part, and the prover does.
test_the_prover_gives_up_on_costly_clauses() {
    echo "rule slow { Neg(Neg(x)) where numel(x) != 1000003 * 7 or $NESTED => x }" >r.rules
    expect 0 --check r.rules
}

# loops_briefly RULE
loops_briefly() {
    echo "$1" >r.rules
    expect 1 m.onnxtxt -o out.onnx --rules r.rules --only grow --unchecked
    has err 'the rules loop'
    has err 'grow (r.rules:1)'
    (($(sql "select count from fired where rule = 'grow'") < 200))
}

test_a_loop_that_makes_many_nodes() {
    fixtures
    loops_briefly 'rule grow { Sin(x) => Sin(sum([x * i for i in range(2, 2000)])) }'
}

test_a_loop_that_makes_large_constants() {
    model m.onnxtxt '(float[300000] x) => (float[300000] y) <float c = {1}>' 'y = Div(x, c)'
    loops_briefly 'rule grow { x / c where const(c)
        => (x + tensor([values(c)[0]] * 300000, float32)) / (c + 1) }'
}

test_running_out_of_memory_is_reported_in_json() {
    if grep -q __asan_init "$REWRITE"; then return; fi # The sanitizer reserves terabytes.
    echo '<ir_version: 10, opset_import: ["" : 18]> g (float[8000000] x) => (float[8000000] y)
        { a = Sin(x) b = Cos(x) c = Exp(x) y = Sum(a, b, c) }' >m.onnxtxt
    ulimit -v 80000
    expect 2 --run m.onnxtxt --no-db --target reference --format json
    same "$(cat err)" 'rewrite: error: out of memory'
    same "$(sqlite3 :memory: "select j ->> 'status', j ->> '\$.errors[0].message'
        from (select cast(readfile('out') as text) as j)")" '2|out of memory'
}

run_tests
