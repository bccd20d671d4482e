#!/usr/bin/env bash
# Prints docs/rules.md from the rules that the program ships. `make rules-page` writes it.
set -euo pipefail
list=$(mktemp)
trap 'rm -f "$list"' EXIT
"${REWRITE:-./rewrite}" --list --no-db --format json >"$list"

cat <<'TEXT'
# The shipped rules

`make rules-page` writes this page from the `##` lines in `rules/`. [The library](library.md) says
what the rules do together, and [the language](language.md) says what the flags mean. Each rule's
verdict is in `tests/verdicts/shipped.txt`.
TEXT

sqlite3 :memory: <<SQL
with rules as (
    select key as place, value ->> 'file' as file, value ->> 'name' as name,
           replace(replace(coalesce(value ->> 'doc', ''), char(10), ' '), '|', '\|') as doc,
           trim(iif(value ->> 'kind' = 'inplace', 'inplace ', '')
                || iif(value ->> 'arithmetic' = 'real', 'real ', '')
                || iif(value ->> 'mandatory', 'mandatory ', '')
                || iif(value ->> 'legalize', 'legalize ', iif(value ->> 'lower', 'lower ', ''))
                || iif(value ->> 'enabled', '', 'off ')) as flags,
           (select coalesce(group_concat(tag.value, ', '), '')
            from json_each(rule.value, '\$.tags') as tag) as tags
    from json_each(cast(readfile('$list') as text), '\$.rules') as rule)
select iif(file is lag(file) over (order by place), '',
           printf('%s## %s%s| Rule | Description | Flags | Tags |%s|---|---|---|---|%s',
                  char(10), file, char(10, 10), char(10), char(10)))
       || printf('| \`%s\` | %s | %s | %s |', name, replace(doc, '*', '\*'), flags, tags)
from rules order by place;
SQL
