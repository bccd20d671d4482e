#!/usr/bin/env bash
# What docs/proofs.md and docs/equivalence.md say of the code that a proof trusts.
. "$(dirname "$0")/harness.sh"

test_the_manual_gives_its_size_to_the_nearest_thousand_lines() {
    local lines
    lines=$(find "$ROOT/engine/prove" -name '*.[ch]' -exec cat {} + | wc -l)
    has "$ROOT/docs/proofs.md" "about $(((lines + 500) / 1000)),000 lines of C"
}

test_it_includes_nothing_of_the_search() {
    same "$(grep -rE '#include "(search|checker)/' "$ROOT/engine/prove")" ''
}

test_the_manual_gives_the_size_of_the_core_of_model_proofs() {
    local lines
    lines=$(cat "$ROOT"/engine/equivalence/core/*.[ch] | wc -l)
    has "$ROOT/docs/equivalence.md" "about $(((lines + 500) / 1000)),000 lines of C"
}

test_that_core_includes_nothing_that_it_must_not_trust() {
    grep -rhoP '^#include "\K[^"]*(?=/)' "$ROOT/engine/equivalence/core" | cut -d/ -f1,2 | sort -u >included
    has included equivalence/core
    same "$(grep -vxE 'base|ir|eval|equivalence/core|(ops|onnx)(/.*)?|prove/(terms|solve)' included)" ''
}

run_tests
