#!/usr/bin/env bash
# shipped.sh [--write] [RULE...]
# Checks the shipped rules, or only the named ones, and fails if a verdict is weaker than the one
# in shipped.txt, or if a rule is in only one of the library and that list.
# With --write, it records the verdicts in the list instead.
set -euo pipefail
export LC_ALL=C
here=$(dirname "$0")
program=${REWRITE:-$here/../../rewrite}
rules=${RULES:-$here/../../rules}
list=${VERDICTS:-$here/shipped.txt}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

write=
if [[ ${1-} == --write ]]; then
    write=yes
    shift
fi
names=$(IFS=,; echo "$*")

# Status 1 means that a rule failed, which its verdict shows.
"$program" --check "$rules" --no-db --format json ${names:+--only "$names"} >"$work/report" || (($? == 1))
sqlite3 -separator ' ' :memory: "select value ->> 'name', value ->> 'verdict'
    from json_each(cast(readfile('$work/report') as text), '\$.rules')" | sort >"$work/found"

# A check of some rules says nothing about the others.
touch "$work/pinned" "$work/others"
awk -v names="$names" -v work="$work" 'FILENAME != ARGV[2] { checked[$1]; next }
    { print >(work (names == "" || $1 in checked ? "/pinned" : "/others")) }' "$work/found" "$list"

if [[ $write ]]; then
    if grep -Ev ' (proved|bounded|tested)$' "$work/found"; then
        echo "A rule that fails cannot be pinned."
        exit 1
    fi
    sort "$work/found" "$work/others" >"$list"
    exit
fi

sort "$work/pinned" | join -a 1 -a 2 -e absent -o 0,1.2,2.2 - "$work/found" | awk '
    BEGIN { strength["tested"] = 1; strength["bounded"] = 2; strength["proved"] = 3 }
    $2 == "absent" { print $1 ": is " $3 ", but is not in the list"; failed++; next }
    $3 == "absent" { print $1 ": is in the list, but not in the library"; failed++; next }
    !($2 in strength) { print $1 ": " $2 " is not a verdict that passes"; failed++; next }
    strength[$3] < strength[$2] { print $1 ": fell from " $2 " to " $3; failed++ }
    strength[$3] > strength[$2] { print $1 ": rose from " $2 " to " $3 "; pin it with --write" }
    END { print NR " rules, " failed + 0 " failed"; exit failed || !NR }'
