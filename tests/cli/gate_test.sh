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

# The release recorded this rule as `tested` on a machine without Z3, and trusted that from then on.
test_a_verdict_of_the_release_is_not_trusted() {
    model m.onnxtxt '(int32[2] x) => (bool[2] y) <int32 c = {7}>' 'y = Equal(x, c)'
    cp "$ROOT/tests/cli/databases/tested_without_z3.sqlite" rules.db
    chmod u+w rules.db
    same "$(sql "select verdict from rules where name = 'needle'")" tested
    expect 1 m.onnxtxt -o out.onnx
    has err 'refuted  needle'
    same "$(sql "select verdict from checks order by id" | xargs)" 'tested refuted'
}

test_a_verdict_is_kept_for_one_version_of_z3() {
    fixtures
    expect 0 m.onnxtxt --rules my.rules --only my_neg
    local checker version
    checker=$(sql 'select checker from checks')
    has "$BUILD/checker_hash.c" "\"${checker%%-*}\""
    version=${checker#*-z3-}
    LC_ALL=C sed "s/\b${version//./\\.}\x00/0${version:1}\x00/g" "$(cc -print-file-name=libz3.so)" >libz3.so.4
    LD_LIBRARY_PATH=$PWD expect 0 m.onnxtxt --rules my.rules --only my_neg
    same "$(sql 'select checker from checks where id = 2')" "${checker%"$version"}0${version:1}"
}

test_a_missing_prover_is_an_error() {
    fixtures
    expect 0 --compile my.rules
    echo | tee libz3.so.4 >libz3.so
    export LD_LIBRARY_PATH=$PWD
    local how
    for how in 'm.onnxtxt -o out.onnx' --check '--check my.rules'; do
        expect 2 $how
        has err "cannot load Z3, which checks the rules: $PWD/libz3.so.4: file too short"
        same "$(cat out)" ''
    done
    absent out.onnx
    same "$(sql 'select count(*) from checks')" 0
    expect 0 m.onnxtxt --disable mine # The shipped rules need no prover.
    REWRITE_Z3=$(cc -print-file-name=libz3.so) expect 0 --check my.rules
    LD_LIBRARY_PATH='' REWRITE_Z3=./absent.so expect 2 --check my.rules
    has err 'cannot load Z3, which checks the rules: ./absent.so'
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

test_rules_in_a_pipe_are_not_lost() {
    fixtures
    expect 2 --check <(echo 'rule broken {') my.rules
    expect 1 --check <(echo 'rule my_neg { Cos(x) => x }') my.rules
    expect 0 --compile <(echo 'rule first { Cos(Neg(x)) => Cos(x) }')
    expect 0 --compile <(echo 'rule second { Cos(Abs(x)) => Cos(x) }')
    same "$(sql "select name from rules where origin = 'user' order by name" | xargs)" 'first second'
    expect 0 --list --only first,third --rules <(echo 'rule third { Abs(Neg(x)) => Abs(x) }')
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

test_a_folder_gives_rule_files_of_either_case() {
    fixtures
    mkdir team
    mv my.rules team/a.rules
    mv wrong.rules team/B.RULES
    expect 1 --check team
    has out 'team/B.RULES:1'
}

test_junit_reports_an_error() {
    echo 'rule broken { Neg(x) => <' >'a&b.rules'
    expect 2 --check 'a&b.rules' --format junit
    has out 'tests="1" failures="0" errors="1"'
    has out 'file="a&amp;b.rules" line="1"'
    has out '<error message="'
    python3 -c 'import xml.dom.minidom as dom; dom.parse("out")'
}

run_tests
