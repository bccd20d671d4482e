#!/usr/bin/env bash
# Counts the wrong rules that get a repair, and checks each repair again as a user would: in a copy
# of its file, in the place of the rule. It fails if one does not pass, or if fewer than half of the
# rules get one.
set -euo pipefail
cd "$(dirname "$0")"
REWRITE=${REWRITE:-../../rewrite}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# query COLUMNS CONDITION: over the rules of the report.
query() {
    sqlite3 :memory: "select $1 from json_each(cast(readfile('$work/report') as text), '\$.rules')
        where value ->> 'verdict' = 'refuted' and $2"
}

# measure PATH NAMES: the pattern NAMES picks the wrong rules.
measure() {
    local names name file repaired=0
    names=$(grep -rohiE "^(rule|inplace) $2\b" "$1" | cut -d' ' -f2)
    "$REWRITE" --check "$1" --only "$(paste -sd, <<<"$names")" --no-db --format json \
        >"$work/report" 2>/dev/null || (($? == 1))
    while IFS='|' read -r name file; do
        sed -E "s/^(rule|inplace) $name\b/&_before/" "$file" >"$work/repaired.rules"
        query "value ->> 'repair'" "value ->> 'name' = '$name'" >>"$work/repaired.rules"
        "$REWRITE" --check "$work/repaired.rules" --only "$name" --no-db --no-advice \
            >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }
        repaired=$((repaired + 1))
    done < <(query "value ->> 'name', value ->> 'file'" "value ->> 'repair' is not null")
    echo "$1: $repaired of $(wc -l <<<"$names") wrong rules get a repair that passes"
    ((2 * repaired >= $(wc -l <<<"$names")))
}

measure corpus '\w+wrong'
measure unguarded.rules '\w+'
