#!/usr/bin/env bash
# The database: its views, the user's rules in it, and what it survives.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

test_views_account_for_a_run() {
    fixtures
    expect 0 m.onnxtxt -o out.onnx "${MINE[@]}"
    same "$(sql 'select id, model, nodes_before, nodes_after, status from runs')" '1|m.onnxtxt|5|2|ok'
    same "$(sql 'select command from runs')" "rewrite m.onnxtxt -o out.onnx ${MINE[*]}"
    same "$(sql "select abs(unixepoch(started_at) - unixepoch()) < 600 from runs")" 1
    same "$(sql "select count from fired where rule = 'my_neg'")" 1
    same "$(sql 'select sum(count) from fired')" "$(sql 'select max(step) from firings')"
    same "$(sql "select op, node from firings where rule = 'my_neg'")" 'Neg|b'
    same "$(sql "select role, l.op from lineage l join firings using (run, step)
                 where rule = 'my_abs' order by 1" | xargs)" 'made|Abs matched|Abs matched|Abs'
    same "$(sql "select source from firings join versions using (hash) where rule = 'my_abs'")" \
        "$(tail -1 my.rules)"
    same "$(sql "select count(*) from rules where origin = 'user'")" 0
}

test_every_firing_of_a_long_run_is_recorded() {
    fixtures
    chain m.onnxtxt 101
    expect 0 m.onnxtxt "${MINE[@]}"
    same "$(sql "select count(distinct node) from firings where rule = 'my_neg'")" 101
    same "$(sql 'select count(*) from firings')" "$(sql 'select count(distinct step) from lineage')"
}

test_folding_before_autodiff_is_recorded_once() {
    model m.onnxtxt '(float[n] x) => (float[n] y) <float c = {2}>' 'k = Exp(c) y = Mul(x, k)'
    local how
    for how in '-o out.onnx --verify' --run; do
        expect 0 m.onnxtxt $how --grad y --wrt x --trace
        same "$(grep -c -- '- k = Exp' out)" 1
        same "$(sql "select step, rule from firings
                     where op = 'Exp' and run = (select max(id) from runs)")" '1|constant_folding'
        same "$(sql 'select distinct nodes_before from runs')" 2
    done
}

test_an_identity_that_the_file_needs_is_no_firing() {
    local body
    for body in 'y = Identity(x) z = Sin(x)' 'y = Identity(x) z = Identity(x)' \
        'y = Sin(x) z = Identity(y)' 'z = Sin(x) y = Identity(z)' \
        'y = Constant<value_floats = [1.0, 2.0]>() z = Identity(y)'; do
        model m.onnxtxt '(float[2] x) => (float[2] y, float[2] z)' "$body"
        expect 0 m.onnxtxt -o out.onnx
        has out 'No rule fired'
    done
    for body in 'y = Identity(x) z = Identity(y)' 'y = Identity(x) z = Sin(y)' \
        'a = Sin(x) y = Identity(a) z = Identity(a)' 'y = Sin(x) z = Sin(x)'; do
        model m.onnxtxt '(float[2] x) => (float[2] y, float[2] z)' "$body"
        expect 0 m.onnxtxt -o once.onnx --verify
        lacks out 'No rule fired'
        expect 0 once.onnx -o twice.onnx
        has out 'No rule fired'
    done
}

test_names_are_only_data() {
    fixtures
    local name="'); drop table stored_run; -- é"
    model "$name.onnxtxt" '(float[2] x) => (float[2] y)' "a = Neg(x) [\"$name\"] b = Neg(a) y = Sin(b)"
    expect 0 "$name.onnxtxt" "${MINE[@]}" --db :memory:
    same "$(sql 'select model from runs' ./:memory:)" "$name.onnxtxt"
    same "$(sql "select node from firings where rule = 'my_neg'" ./:memory:)" "$name"
    sql 'select node from lineage' ./:memory: | grep -qxF -- "$name"
}

test_which_file() {
    fixtures
    REWRITE_DB=one.db expect 0 m.onnxtxt
    REWRITE_DB=one.db expect 0 m.onnxtxt --db two.db
    REWRITE_DB=one.db expect 0 m.onnxtxt --no-db --format json
    same "$(json run)$(sql 'select count(*) from runs' one.db)" 1
    same "$(echo ./*.db*)" './one.db ./two.db'
}

# ---- The user's rules

test_stored_rules_and_ops_need_no_source() {
    fixtures
    echo 'op SinAbs(x) [domain="team"] { => Sin(Abs(x)) }
          ## Fuses.
          rule fuse [priority=3, tags=["a", "b"]] { Sin(Abs(x)) => SinAbs(x) }' >team.rules
    expect 0 --compile team.rules --db team.db
    rm team.rules
    same "$(sql "select kind, origin, file, line, doc, arithmetic, mandatory, enabled, priority, tags
                 from rules where name = 'fuse'" team.db)" 'rule|user|team.rules|3|Fuses.|exact|0|1|3|a,b'
    expect 0 m.onnxtxt -o out.onnxtxt --db team.db --unchecked
    has out.onnxtxt team.SinAbs
    expect 0 --diff m.onnxtxt out.onnxtxt --db team.db
}

test_old_versions_stay() {
    fixtures
    expect 0 --compile my.rules wrong.rules
    expect 0 m.onnxtxt --only mine --unchecked
    echo 'rule my_neg { Neg(Neg(x)) where rank(x) > 0 => x }' >my.rules
    expect 0 --compile ./my.rules
    same "$(sql "select name from rules where origin = 'user' order by 1" | xargs)" 'abs_goes my_neg'
    same "$(sql "select count(*) from versions where name = 'my_neg'")" 2
    sql "select source from firings join versions using (hash)" >texts
    has texts 'Abs(Abs(x))'
    lacks texts rank
    rm wrong.rules
    expect 0 --forget wrong.rules my_neg
    same "$(sql "select count(*) from rules where origin = 'user'")" 0
    expect 2 --forget my_neg
}

test_a_refused_compile_changes_nothing() {
    fixtures
    echo 'rule bad { Nge(x) => x }' >bad.rules
    expect 2 --compile my.rules bad.rules
    absent rules.db
    expect 0 --compile my.rules
    cp rules.db before
    expect 2 --compile wrong.rules bad.rules
    cmp rules.db before
}

test_a_stored_rule_follows_its_op_and_is_checked_again() {
    fixtures
    echo 'op Mine(x) [domain="team"] { => Sin(x) }' >op.rules
    echo 'rule use { Sin(x) => Mine(x) }' >use.rules
    expect 0 --compile op.rules
    expect 0 --compile use.rules
    rm use.rules
    expect 0 --compile op.rules
    expect 0 m.onnxtxt
    has out team.Mine
    sed -i s/Sin/Cos/ op.rules
    expect 1 m.onnxtxt --rules op.rules
    has err 'refuted  use'
    expect 0 --compile op.rules
    same "$(sql "select count(*) from versions where name = 'use'")" 2
    same "$(sql "select verdict from rules where name = 'use'")" refuted
    expect 1 m.onnxtxt
}

test_stored_rules_follow_their_project() {
    mkdir -p first/ops
    echo 'op Mine(x) [domain="team"] { => Sin(x) } rule old { Sin(x) => Mine(x) }' >first/ops/op.rules
    expect 0 --compile first/ops --db first/rules.db
    cp -r first second
    cp first/rules.db alone.db
    sed -i 's/Sin/Cos/g; s/old/new/' {first,second}/ops/op.rules
    expect 0 --compile second/ops --db second/rules.db
    has out '1 rule and 1 op'
    expect 0 --compile first/ops --db alone.db
    has out '1 rule and 1 op'
}

test_an_op_cannot_go_from_under_a_stored_rule() {
    echo 'op Mine(x) [domain="team"] { => Sin(x) }' >op.rules
    echo 'rule use { Sin(x) => Mine(x) }' >use.rules
    expect 0 --compile op.rules use.rules
    cp rules.db before
    expect 2 --forget Mine
    sed -i s/Mine/Other/ op.rules
    expect 2 --compile op.rules
    has err "'use' is left out"
    cmp rules.db before
}

# The manual's query, on a node that comes of two rules and a merge.
test_a_node_leads_back_to_the_originals() {
    fixtures
    model m.onnxtxt '(float[2] x) => (float[2] y)' 'a = Sin(x) b = Sin(x) c = Add(a, b) y = Cos(c)'
    echo 'rule one { Sin(x) + Sin(x) => Tan(x) } rule two { Cos(Tan(x)) => Exp(x) }' >r.rules
    expect 0 m.onnxtxt --rules r.rules --only r.rules --unchecked
    sed -n '/^with recursive/,/;$/p' "$ROOT/docs/database.md" >query
    sqlite3 rules.db <query >rows
    same "$(awk -F'|' '$5 { print $3 }' rows | sort -u | xargs)" 'a b c y'
    same "$(cut -d'|' -f2 rows | uniq | xargs)" 'two one common_subexpression'
}

test_shipped_rows_are_refreshed() {
    fixtures
    expect 0 --compile my.rules "$ROOT/rules"
    same "$(sql "select count(*) from rules where origin = 'user'")" 2
    sql 'select * from rules order by name, kind' >before
    sql "update stored_rule set hash = 'old' || hash where origin = 'shipped';
         update stored_setting set value = 'old' where name = 'library'"
    expect 0 --list
    sql 'select * from rules order by name, kind' | cmp - before
    cp rules.db fresh
    expect 0 --list
    cmp rules.db fresh
}

test_damaged_code_is_not_run() {
    fixtures
    expect 0 --compile my.rules
    sql "update stored_rule set code = substr(code, 1, length(code) - 1) where name = 'my_neg'"
    expect 2 m.onnxtxt -o out.onnx --unchecked --only mine
    has err "'my_neg' is left out: its code is corrupt"
    absent out.onnx
    expect 2 --check
    expect 0 --compile my.rules
    expect 0 m.onnxtxt --unchecked --only mine
    lacks out Neg
}

test_the_summary_says_what_the_database_gave() {
    fixtures
    expect 0 m.onnxtxt -o out.onnx
    has out 'Created rules.db'
    expect 0 m.onnxtxt -o out.onnx
    lacks out Created
    lacks out supplied
    expect 0 m.onnxtxt -o out.onnx --db typo.db --format json
    same "$(json database)" '{"path":"typo.db","created":true,"rules":[]}'
    expect 0 --compile my.rules wrong.rules
    local how
    for how in '-o out.onnx' --run; do
        expect 0 m.onnxtxt $how --unchecked --disable abs_goes
        has out 'rules.db supplied 2 rules of yours: my_neg, my_abs.'
        expect 0 m.onnxtxt $how --unchecked --rules my.rules --format json
        same "$(json database)" '{"path":"rules.db","created":false,"rules":["abs_goes"]}'
    done
}

test_prune() {
    fixtures
    chain long.onnxtxt 1000
    expect 0 long.onnxtxt "${MINE[@]}"
    expect 0 m.onnxtxt --rules wrong.rules --only abs_goes --unchecked
    expect 0 --compile my.rules
    expect 0 --forget my_neg
    local size
    size=$(stat -c %s rules.db)
    expect 0 --prune 1
    same "$(sql 'select id from runs union select run from firings union select run from tallies')" 2
    same "$(sql "select name from versions where origin = 'user' order by 1" | xargs)" 'abs_goes my_abs'
    (($(stat -c %s rules.db) < size))
    expect 0 --prune 0
    expect 0 --prune 0
    expect 0 m.onnxtxt "${MINE[@]}"
    same "$(sql 'select id from runs')" 3
}

# ---- Files of every released format
#
# Those in tests/cli/databases/ are never made again. Their rules have every kind of expression, function,
# pattern and parameter and a `def` (`first`), and fire on model.onnxtxt only if each still means what it did. The program
# that wrote them had no Shrink and another text of Softsign, as an earlier release would; the rows
# of shipped rules that did not fire were deleted, to keep them small.

TEAM=("$ROOT/tests/cli/databases/model.onnxtxt" -o out.onnxtxt --only team --verify --format json)

applies_the_team_rules() {
    expect 0 "${TEAM[@]}"
    local rule
    for rule in blend rejoin second_output shrink softsign_of_abs; do
        same "$rule $(json "fired.$rule")" "$rule 1"
    done
    has out.onnxtxt team.Mix
    has out.onnxtxt team.Shrink
    lacks err 'left out'
}

history() {
    sql "select id, started_at, model, command, nodes_before, nodes_after, seconds, status from runs where id <= 2;
         select run, step, rule, hash, op, node from firings where run <= 2;
         select run, step, node, op, role from lineage where run <= 2;
         select run, rule, hash, count from tallies where run <= 2;
         select rule, hash, verdict, detail, seconds, checked_at, checker from checks where id <= 9;
         select distinct rule, source from tallies join versions using (hash) where run <= 2 order by 1;
         select name, kind, file, line, doc, source, arithmetic, mandatory, enabled, priority, tags
         from rules where origin = 'user' order by 1"
}

# opens_whole FILE
opens_whole() {
    cp "$1" rules.db
    history >before
    has before 'Ceil(Ceil(x))'
    chmod a-w rules.db
    applies_the_team_rules
    has err read-only
    cmp rules.db "$1"

    chmod u+w rules.db
    applies_the_team_rules
    same "$(json run)$(cat err)" 3
    history | cmp - before
    same "$(sql "select verdict is not null from rules where name = 'softsign_of_abs'")" 1
    same "$(sql 'pragma integrity_check')" ok

    # A new rule means the standard op, and the stored one still means the team's.
    echo 'rule standard [off] { Shrink(x, bias=0.0, lambd=0.0) => Shrink(x, lambd=0.0) }' >new.rules
    expect 0 --compile new.rules
    expect 0 --check --only standard,shrink,sinh_slope,CoshOver
    applies_the_team_rules
    expect 1 "${TEAM[@]}" --enable wrong
    expect 0 --prune 1
}

test_each_format_has_a_file() {
    fixtures
    expect 0 m.onnxtxt
    local format
    for format in $(seq 2 "$(sql 'pragma user_version')"); do
        test -s "$ROOT/tests/cli/databases/format$format.db"
    done
}

test_a_simulated_run_records_its_costs() {
    fixtures
    expect 0 --run m.onnxtxt --format json
    same "$(sql 'select cycles, peak_tile_bytes from runs')" "$(json cycles)|$(json peak_tile_bytes)"
    expect 0 --run m.onnxtxt --target reference
    expect 0 m.onnxtxt
    same "$(sql 'select id from runs where coalesce(cycles, peak_tile_bytes, proof) is null' | xargs)" '2 3'
}

# ---- Safety

test_eight_runs_at_once() {
    fixtures
    local i jobs=()
    for i in {1..8}; do
        echo "rule r$i [off] { Cos(x) => x }" >"r$i.rules"
        "$REWRITE" m.onnxtxt -o "$i.onnx" "${MINE[@]}" >/dev/null 2>>err &
        jobs+=($!)
        "$REWRITE" --compile "r$i.rules" >/dev/null 2>>err &
        jobs+=($!)
    done
    for i in "${jobs[@]}"; do wait "$i"; done
    same "$(cat err)" ''
    same "$(sql "select count(distinct run) from firings where rule = 'my_neg'")" 8
    same "$(sql "select count(*) from rules where origin = 'user'")" 8
}

# Each run is killed a little later after its journal appears.
test_a_killed_run_leaves_it_sound() {
    fixtures
    chain long.onnxtxt 10000
    expect 0 m.onnxtxt "${MINE[@]}"
    local spins job
    for spins in 0 300 3000 10000; do
        "$REWRITE" long.onnxtxt -o out.onnx "${MINE[@]}" >/dev/null &
        job=$!
        while [[ ! -e rules.db-journal ]] && kill -0 $job; do :; done
        while ((spins-- > 0)); do :; done
        kill -KILL $job || true
        wait $job || true
        expect 0 m.onnxtxt "${MINE[@]}"
        lacks err warning
    done
    same "$(sql 'pragma integrity_check')" ok
    same "$(sql "select count(*) from runs where model = 'm.onnxtxt'")" 5
    same "$(sql "select count(*) from runs where (select sum(count) from tallies where run = id)
                 is not (select count(*) from firings where run = id)")" 0
}

# cannot_be_edited MESSAGE
cannot_be_edited() {
    cp rules.db before
    expect 2 --compile wrong.rules
    has err "$1"
    expect 2 --prune 0
    cmp rules.db before
}

# cannot_be_read MESSAGE: no model is written without its rules, and the file is as it was.
cannot_be_read() {
    cannot_be_edited "$1"
    local how
    for how in 'm.onnxtxt -o out.onnx' '--run m.onnxtxt' --list --check; do
        expect 2 $how
        has err 'rules.db: error: '
        has err "$1"
    done
    absent out.onnx
    expect 0 --diff m.onnxtxt m.onnxtxt
    has err 'rules.db: warning: '
    expect 0 m.onnxtxt --no-db
    cmp rules.db before
}

# records_nothing MESSAGE: the stored rules fire all the same.
records_nothing() {
    cannot_be_edited "$1"
    expect 0 m.onnxtxt -o out.onnx --unchecked --only mine --format json
    same "$(json fired.my_neg)/$(json run)" 1/
    has err "rules.db: warning: the database is $1"
    cmp rules.db before
}

test_read_only() {
    fixtures
    expect 0 --compile my.rules
    chmod a-w rules.db
    records_nothing read-only
    expect 0 --list
    has out my_neg
}

test_a_folder_that_cannot_hold_it() {
    fixtures
    expect 0 m.onnxtxt -o out.onnx --db nowhere/rules.db
    has err 'cannot make the database'
    test -s out.onnx
}

# hold SQL: runs it in an sqlite3 that stays open until `release`.
hold() {
    coproc sqlite3 rules.db
    echo "$1; select count(*) from runs;" >&"${COPROC[1]}"
    read -r <&"${COPROC[0]}"
}

release() {
    echo .quit >&"${COPROC[1]}"
    wait
}

test_locked() {
    fixtures
    expect 0 m.onnxtxt
    hold 'begin exclusive'
    REWRITE_DB_TIMEOUT=0.05 cannot_be_read locked
    release
}

test_an_open_reader() {
    fixtures
    expect 0 --compile my.rules
    hold begin
    REWRITE_DB_TIMEOUT=0.05 records_nothing locked
    release
    sql "update stored_setting set value = 'old' where name = 'library'" # As after an upgrade.
    hold begin
    REWRITE_DB_TIMEOUT=0.05 records_nothing locked
    release
}

test_a_run_that_waits_for_a_reader_keeps_no_other_from_its_rules() {
    fixtures
    expect 0 --compile my.rules
    hold begin
    REWRITE_DB_TIMEOUT=600 "$REWRITE" m.onnxtxt -o first.onnx --unchecked >/dev/null &
    while [[ ! -e first.onnx ]] && kill -0 $!; do sleep 0.01; done
    local i
    for i in 1 2 3; do
        REWRITE_DB_TIMEOUT=5 expect 0 --list --only mine
        has out my_neg
    done
    release
    same "$(sql 'select count(*) from runs')" 1
    same "$(echo rules.db*)" rules.db
}

test_corrupt() {
    fixtures
    expect 0 m.onnxtxt
    truncate -s -100 rules.db
    cannot_be_read corrupt
    truncate -s 8192 rules.db
    cannot_be_read corrupt
    seq 1000 >rules.db
    cannot_be_read 'not a database'
    echo >rules.db
    cannot_be_read 'not a database'
}

test_a_link_that_leads_nowhere() {
    fixtures
    ln -s unmounted/team.db rules.db
    expect 2 m.onnxtxt -o out.onnx
    has err 'a link to a file that does not exist'
}

test_another_format() {
    fixtures
    expect 0 m.onnxtxt
    sql 'pragma user_version = 1000'
    cannot_be_read 'newer version'
    sql 'pragma user_version = 1'
    cannot_be_read 'has format 1'
}

test_another_programs() {
    fixtures
    sql 'create table rules (name)'
    cannot_be_read 'other program'
}

test_a_full_disk() {
    fixtures
    chain long.onnxtxt 2000
    expect 0 m.onnxtxt
    (
        ulimit -f $(($(stat -c %s rules.db) / 1024 + 8))
        expect 0 long.onnxtxt -o out.onnx "${MINE[@]}"
    )
    has err 'the run is not recorded'
    same "$(sql 'pragma integrity_check; select count(*) from runs' | xargs)" 'ok 1'
}

test_a_run_that_cannot_write_its_model_is_taken_back() {
    fixtures
    expect 2 m.onnxtxt -o absent/out.onnx
    absent rules.db
    expect 0 m.onnxtxt -o out.onnx "${MINE[@]}"
    expect 2 m.onnxtxt -o absent/out.onnx "${MINE[@]}"
    same "$(sql 'select id from runs union select run from firings union select run from tallies')" 1
    expect 0 m.onnxtxt -o out.onnx "${MINE[@]}"
    has out 'run 2 in'
    same "$(sql 'select count(*) from firings group by run' | uniq | wc -l)" 1
}

test_make_keeps_the_history() {
    make -C "$ROOT" --no-print-directory -n clean >plan
    lacks plan rules.db
    fixtures
    expect 0 m.onnxtxt
    cp "$REWRITE" program
    cp -r "$ROOT/rules" .
    touch -d yesterday rules.db
    env -u MAKEFLAGS make -f "$ROOT/Makefile" PROGRAM=program -o program -W program rules.db >log
    has log 'holds the shipped library, and 0 rules'
    same "$(sql 'select count(*) from runs')" 1
}

run_tests
for file in "$ROOT"/tests/cli/databases/*.db; do
    run_test "${file##*/} opens whole" opens_whole "$file"
done
