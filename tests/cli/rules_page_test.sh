#!/usr/bin/env bash
# docs/rules.md lists the rules that are shipped.
. "$(dirname "$0")/harness.sh"

test_the_page_is_current() {
    REWRITE=$REWRITE "$ROOT/tests/support/rules_page.sh" >page.md
    diff "$ROOT/docs/rules.md" page.md || fail "run 'make rules-page'"
}

test_every_rule_says_what_it_does() {
    REWRITE=$REWRITE "$ROOT/tests/support/rules_page.sh" >page.md
    has page.md '| `identity` | Identity does nothing. |'
    lacks page.md '` |  |'
}

run_tests
