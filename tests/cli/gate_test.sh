#!/usr/bin/env bash
# The --check mode's handling of files and the database, and the check before a rule is applied.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

test_a_wrong_rule_stops_the_run() {
    fixtures
    expect 1 m.onnxtxt -o out.onnx --rules wrong.rules
    has err refuted
    has err abs_goes
    absent out.onnx
    absent rules.db
    expect 0 m.onnxtxt -o out.onnx --rules wrong.rules --disable abs_goes
    expect 1 m.onnxtxt -o out.onnx --rules wrong.rules
    expect 1 m.onnxtxt -o out.onnx --rules wrong.rules # Now with the verdict stored.
    expect 0 m.onnxtxt -o out.onnx --rules wrong.rules --unchecked
}

test_a_verdict_is_kept_for_one_hash_and_one_checker() {
    fixtures
    local count="select count(*) from checks where rule = 'my_neg'"
    expect 0 m.onnxtxt --rules my.rules --only my_neg
    expect 0 m.onnxtxt --rules my.rules --only my_neg
    same "$(sql "$count")" 1
    sql "update stored_check set checker = 'older'"
    expect 0 m.onnxtxt --rules my.rules --only my_neg
    same "$(sql "$count")" 2
    sed -i 's/Neg(Neg(x)) => x/Neg(Neg(x)) => Abs(x)/' my.rules
    expect 1 m.onnxtxt --rules my.rules --only my_neg
}

test_a_refutation_outlasts_a_search_that_misses_it() {
    fixtures
    expect 0 --compile my.rules
    expect 0 --check --only my_neg
    sql "update stored_check set verdict = 'refuted', detail = 'found at length'"
    expect 0 --check --only my_neg
    expect 0 --prune 0
    same "$(sql "select verdict from rules where name = 'my_neg'")" refuted
    expect 1 m.onnxtxt
    has err 'found at length'
}

test_editing_a_def_voids_the_verdict() {
    fixtures
    echo 'def result(x) { => x } rule r { Neg(Neg(x)) => result(x) }' >r.rules
    expect 0 --compile r.rules
    expect 0 m.onnxtxt
    sed -i 's/{ => x }/{ => Abs(x) }/' r.rules
    expect 0 --compile r.rules
    expect 1 m.onnxtxt
}

test_check_records_only_in_a_database_that_is_there() {
    fixtures
    expect 1 --check wrong.rules
    absent rules.db
    expect 0 --compile wrong.rules
    same "$(sql "select count(*) from rules where verdict is not null")" 0
    sql 'select * from versions' >before
    expect 1 --check --only abs_goes
    expect 0 --check my.rules --only my_neg
    same "$(sql "select verdict from rules where name = 'abs_goes'")" refuted
    same "$(sql 'select rule from checks order by id' | xargs)" 'abs_goes my_neg'
    sql 'select * from versions' | cmp - before
    chmod a-w rules.db
    expect 1 --check --only abs_goes
    same "$(sql 'select count(*) from checks')" 2
}

test_files_may_share_ops_or_names() {
    mkdir shared clashing
    echo 'op Minus(x) [domain="test"] { => Neg(x) }' | tee shared/b.rules >clashing/a.rules
    echo 'rule r { Minus(x) => Neg(x) }' | tee shared/a.rules >>clashing/a.rules
    echo 'op Minus(x) [domain="test"] { => Abs(x) } rule r { Minus(x) => Neg(x) }' >clashing/b.rules
    expect 0 --check shared shared/a.rules --format json
    same "$(json 'rules[0].name')/$(json 'rules[1]')" r/
    expect 1 --check clashing --format json
    same "$(json 'rules[1].file') $(json 'rules[1].verdict')" 'clashing/b.rules refuted'
    expect 0 --check clashing --shard 1/2
    expect 1 --check clashing --shard 2/2
    echo 'rule typo { Nge(x) => x }' >clashing/c.rules
    expect 2 --check clashing
    has err 'clashing/c.rules:1:13: error'
    lacks err b.rules
    mkdir empty
    expect 2 --check empty
}

run_tests
