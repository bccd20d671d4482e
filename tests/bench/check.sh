#!/usr/bin/env bash
# Times `rewrite --check rules` on two threads.
set -euo pipefail
cd "$(dirname "$0")/../.."
report=$(mktemp)
trap 'rm -f "$report"' EXIT

TIMEFORMAT='%R s of wall time, %U s of processor time'
time "${REWRITE:-./rewrite}" --check rules --no-db -j 2 --format json >"$report"

sqlite3 :memory: <<SQL
create table checked as
    select value ->> 'name' as name, value ->> 'verdict' as verdict, value ->> 'seconds' as seconds,
           value ->> 'instances' as instances
    from json_each(cast(readfile('$report') as text), '\$.rules');
create view median as select (count(*) - 1) / 2 as place from checked;
select count(*) || ' ' || verdict from checked group by verdict order by count(*) desc;
select 'median rule: ' || seconds || ' s' from checked order by seconds limit 1 offset (select place from median);
select 'median search: ' || instances || ' instances' from checked order by instances limit 1 offset (select place from median);
select 'slow: ' || name || ', ' || seconds || ' s' from checked order by seconds desc limit 5;
SQL
