#!/usr/bin/env bash
# The list of the shipped rules' verdicts, and the script that holds the library to it.
source "$(dirname "$0")/harness.sh"

# pin STATUS ARGUMENT...: runs the script on `own.rules` and `list`.
pin() {
    local wanted=$1 status=0
    shift
    REWRITE=$REWRITE RULES=own.rules VERDICTS=list "$ROOT/tests/verdicts/shipped.sh" "$@" >out 2>&1 || status=$?
    ((status == wanted)) || fail "status $status, not $wanted: $(cat out)"
}

two_rules() {
    echo 'rule first { Not(Not(x)) => x } rule second { Identity(Not(x)) => Not(x) }' >own.rules
}

test_the_list_names_every_shipped_rule() {
    expect 0 --list --no-db --format json
    sqlite3 :memory: "select value ->> 'name' from json_each(cast(readfile('out') as text), '\$.rules')" |
        LC_ALL=C sort >names
    cut -d' ' -f1 "$ROOT/tests/verdicts/shipped.txt" | diff - names
}

test_a_verdict_may_rise_but_not_fall() {
    two_rules
    printf '%s\n' 'first proved' 'second tested' >list
    pin 0
    has out 'second: rose from tested to proved'
    sed -i 's/=> x }/=> Not(x) }/' own.rules
    pin 1
    has out 'first: fell from proved to refuted'
    pin 0 second
    pin 1 --write
}

test_a_rule_must_be_in_both_the_library_and_the_list() {
    two_rules
    printf '%s\n' 'first proved' 'gone proved' >list
    pin 1
    has out 'gone: is in the list, but not in the library'
    has out 'second: is proved, but is not in the list'
    pin 0 --write second
    same "$(xargs <list)" 'first proved gone proved second proved'
    pin 0 --write
    same "$(xargs <list)" 'first proved second proved'
}

run_tests
