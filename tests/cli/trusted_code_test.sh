#!/usr/bin/env bash
# What docs/proofs.md says of the code that a proof trusts.
. "$(dirname "$0")/harness.sh"

test_the_manual_gives_its_size_to_the_nearest_thousand_lines() {
    local lines
    lines=$(find "$ROOT/engine/prove" -name '*.[ch]' -exec cat {} + | wc -l)
    has "$ROOT/docs/proofs.md" "about $(((lines + 500) / 1000)),000 lines of C"
}

test_it_includes_nothing_of_the_search() {
    same "$(grep -rE '#include "(search|checker)/' "$ROOT/engine/prove")" ''
}

run_tests
