#!/usr/bin/env bash
# Runs the given suites side by side and adds up their results.
# A suite is a program that prints "ok ..." or "not ok ..." for each test, as cmocka does.
set -u
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
export logs CMOCKA_MESSAGE_OUTPUT=TAP

run_suite() {
    local log=$logs/${1##*/}
    "$1" >"$log" 2>&1 </dev/null
    local status=$?
    if ! grep -q '^not ok' "$log"; then
        if ((status != 0)); then
            echo "not ok - exit status $status" >>"$log"
        elif ! grep -q '^ok' "$log"; then
            echo "not ok - ran no test" >>"$log"
        fi
    fi
    if grep -q '^not ok' "$log"; then
        echo "FAILED $1"$'\n'"$(grep -v '^ok' "$log")"
    else
        printf '%5d  %s (%d s)\n' "$(grep -c '^ok' "$log")" "${1##*/}" "$SECONDS"
    fi
}
export -f run_suite

printf '%s\n' "$@" | xargs -P "$(nproc)" -I{} bash -c 'run_suite "$1"' - {}
passed=$(cat "$logs"/* | grep -c '^ok')
failed=$(cat "$logs"/* | grep -c '^not ok')
echo "$passed passed, $failed failed"
((failed == 0))
