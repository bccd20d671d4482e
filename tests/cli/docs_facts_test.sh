#!/usr/bin/env bash
# The counts and the links in the manual's prose. docs_test.sh runs its examples.
. "$(dirname "$0")/harness.sh"

# prose PAGE...: the pages on one line, so that a sentence is found wherever it wraps.
prose() {
    cat "$@" | tr -s ' \n' ' '
}

test_the_counts_of_rules_are_those_of_the_pinned_verdicts() {
    local list=$ROOT/tests/verdicts/shipped.txt all proved bounded tested
    all=$(wc -l <"$list") proved=$(grep -c ' proved$' "$list")
    bounded=$(grep -c ' bounded$' "$list") tested=$(grep -c ' tested$' "$list")
    prose "$ROOT/README.md" >readme
    has readme "Of the $all shipped rules, $proved are proved for all sizes, $bounded are proved \
within stated bounds, and $tested are only tested."
    # Any other page that counts them must agree.
    prose "$ROOT"/{README,docs/*}.md | grep -oE 'Of the [0-9]+ (shipped )?rules[^.]*' |
        tr -cs '0-9\n' ' ' | sort -u >counts
    same "$(xargs <counts)" "$all $proved $bounded $tested"
}

# conformance_test.sh holds the line of docs/ops.md to the tests themselves.
test_the_counts_of_node_tests_are_those_of_the_ops_page() {
    local passed all refused left_out faulty
    read -r passed all refused left_out faulty \
        <<<"$(grep '^Of the node tests' "$ROOT/docs/ops.md" | tr -cs '0-9' ' ')"
    same "$faulty" 0
    prose "$ROOT/README.md" >readme
    has readme "passes $passed of ONNX's $all node tests. It refuses $refused, and $left_out are left"
}

test_each_pattern_of_popart_is_a_rule_or_is_left_out() {
    sed -n "/^## PopART's patterns/,\$s/^| \([^|]*\) |.*/\1/p" "$ROOT/docs/gradients.md" |
        grep -vx Pattern | tr -d ' ' | tr , '\n' >names
    same "$(tr -d '`' <names | sort -u | wc -l)" 64
    expect 0 --list --no-db --only "$(sed -n 's/^`\(.*\)`$/\1/p' names | paste -sd,)"
    expect 0 --list --no-db --level all
    ! grep -wFf <(grep -v '`' names | grep -vx InPlace) out
}

# anchors PAGE: the names by which its headings are linked.
anchors() {
    sed -nE '/^```/,/^```/d; s/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

# broken_links PAGE
broken_links() {
    local link path file
    for link in $(grep -oE '\]\([^): ]+\)' "$1" | sed 's/^](//; s/)$//' | sort -u); do
        path=${link%%#*}
        file=${path:+$(dirname "$1")/$path}
        [[ -e ${file:=$1} ]] &&
            { [[ $link != *#* ]] || grep -qxF -- "${link#*#}" <(anchors "$file"); } ||
            echo "${1#"$ROOT"/}: $link"
    done
}

test_every_link_leads_to_a_file_and_a_heading() {
    printf '%s\n' '## A `b`?' '[](#a-b) [](page.md#a-b) [](#c) [](gone.md)' >page.md
    same "$(broken_links page.md | xargs)" 'page.md: #c page.md: gone.md'
    local page
    same "$(for page in "$ROOT"/{README,docs/*}.md; do broken_links "$page"; done)" ''
}

test_the_readme_links_to_every_page() {
    local page
    for page in "$ROOT"/docs/*.md; do
        has "$ROOT/README.md" "](${page#"$ROOT"/})"
    done
}

run_tests
