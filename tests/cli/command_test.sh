#!/usr/bin/env bash
# The command line, a plain rewrite, and the choice of rules.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

test_help_has_one_option_a_line() {
    expect 0 --help
    (($(wc -L <out) <= 100)) || fail "a line has $(wc -L <out) columns"
    same "$(awk -F '  +' '/^  / && (NF != 3 || gsub(/--/, "", $2) > 1)' out)" ''
    expect 0 --version
    has out 'rewrite 0.'
}

options_in() {
    grep -oE -- '(^|[ `])--?[a-z][a-z-]*' | tr -d ' `' | sort -u
}

test_the_help_the_manual_and_the_completion_have_the_same_options() {
    expect 0 --help
    local options
    options=$({ cat out; echo -h; } | options_in)
    same "$(grep -A1 '^\.TP' "$ROOT/docs/rewrite.1" | sed 's/\\-/-/g' | options_in)" "$options"
    same "$(grep '^|' "$ROOT/docs/command.md" | cut -d'|' -f2 | options_in)" "$options"
    . "$ROOT/engine/command/completion.bash"
    _rewrite "$REWRITE" - ''
    same "$(printf '%s\n' "${COMPREPLY[@]}" -h | options_in)" "$options"
}

test_bad_usage() {
    fixtures
    while IFS='|' read -r words message; do
        expect 2 $words
        has err "error: "
        has err "$message"
    done <<'END'
|needs MODEL
m.onnxtxt --exatc|did you mean '--exact'?
m.onnxtxt -opset 20|did you mean '--opset'?
--chekc|did you mean '--check'?
m.onnxtxt --level minmal|did you mean 'minimal'?
m.onnxtxt -o|-o needs a value
m.onnxtxt -o --exact|-o needs a value
m.onnxtxt out.onnx|unexpected 'out.onnx'
m.onnxtxt --exact=1|takes no value
m.onnxtxt --opset 99999999999|whole number
m.onnxtxt --shape x=1,,2|such as
m.onnxtxt --shape x=-2|such as
m.onnxtxt --only a,,b|commas
m.onnxtxt --estimate|goes only with --run
m.onnxtxt --format junit|only with --check
m.onnxtxt --inputs .|without --verify
m.onnxtxt --rules my.rules --only my_ngg|did you mean 'my_neg'?
m.onnxtxt --rules my.rules --disable mien|did you mean 'mine'?
m.onnxtxt --rules nowhere.rules|nowhere.rules: error
m.onnxtxt -o rules.db|this is the database
m.onnxtxt --disable dead_code|built in
nowhere.onnx|nowhere.onnx: error
--run --diff a b|cannot be combined
--diff m.onnxtxt|needs A B
--check --shard 3/2|I from 1 to N
--run m.onnxtxt --target reference --estimate|needs a chip
--explain my_ngg m.onnxtxt --rules my.rules|did you mean 'my_neg'?
--compile my.rules --no-db|goes only with
m.onnxtxt my.rules|is a file of rules, not a model; use --rules my.rules
my.rules|use --rules my.rules with a model, or --check
check my.rules|did you mean '--check'?
--check m.onnxtxt|'m.onnxtxt' is a model
--check transpose_transpose|--check --only transpose_transpose
--explain my.rules m.onnxtxt|not a rule's name
--explain m.onnxtxt my_neg|usage: rewrite --explain RULE MODEL
--explain transpose_transposed m.onnxtxt|--rules FILE adds yours
--explain Softmax m.onnxtxt|that is an op
--prune few|whole number
--prune 1|no such database
END
    absent rules.db
}

test_options_that_would_do_nothing() {
    fixtures
    : >empty.rules
    while IFS='|' read -r words message; do
        expect 0 $words
        has err "warning: $message"
    done <<'END'
m.onnxtxt --rules empty.rules|it holds no rule
m.onnxtxt --only AddLhsInplace|'AddLhsInplace' is an inplace variant
--list --db taem.db|there is no such database
END
}

test_a_failure_is_json_too() {
    fixtures
    printf 'rule a { Nge(x) => x }\nrule b { Neg(x) -> x }' >bad.rules
    expect 2 --check bad.rules --format json
    same "$(json status) $(json 'errors[0].place') $(json 'errors[0].column')" '2 bad.rules 10'
    same "$(json 'errors[1].line')" 2
    has err 'bad.rules:1:10: error: '
    expect 2 m.onnxtxt --exatc --format json
    json 'errors[0].message' | grep -q -- --exact
    expect 1 m.onnxtxt --rules wrong.rules --format json
    same "$(json status)" 1
    expect 0 --version --format json
    json version | grep -q '^0'
}

test_report() {
    fixtures
    expect 0 m.onnxtxt -o out.onnx "${MINE[@]}"
    grep -qE '^Neg +2 +0 +-2$' out
    grep -qE '^my_abs +1$' out
    has out '5 -> 2 nodes'
    has out "-> $(stat -c %s out.onnx) bytes"
    lacks out $'\033'
    same "$(cat err)" ''
    expect 0 m.onnxtxt --output=again.onnx --format=json "${MINE[@]}"
    same "$(json run) $(json nodes_before) $(json nodes_after) $(json fired.my_neg)" '2 5 2 1'
    cmp out.onnx again.onnx
    expect 0 m.onnxtxt -o out.txt
    has err "binary ONNX"
}

test_graph_on_standard_output_can_be_read_back() {
    fixtures
    expect 0 m.onnxtxt --trace --no-db "${MINE[@]}"
    has err my_neg
    lacks out Neg
    mv out printed.onnxtxt
    expect 0 m.onnxtxt -o - --no-db "${MINE[@]}"
    cmp out printed.onnxtxt
    expect 0 --diff m.onnxtxt printed.onnxtxt
    absent rules.db
}

test_failure_to_write_is_an_error() {
    fixtures
    expect 2 m.onnxtxt -o nowhere/out.onnx
    absent rules.db
    local status=0
    "$REWRITE" m.onnxtxt --no-db >/dev/full 2>err || status=$?
    same $status 2
}

test_colour_only_on_a_terminal() {
    fixtures
    TERM=xterm NO_COLOR= script -qec "'$REWRITE' m.onnxtxt -o o.onnx" /dev/null >out </dev/null
    has out $'\033[1m'
    TERM=xterm NO_COLOR=1 script -qec "'$REWRITE' m.onnxtxt -o o.onnx" /dev/null >out </dev/null
    lacks out $'\033[1m'
}

# One rule of each kind, each with a custom op of its own to remove.
test_selection() {
    mkdir -p set/extra
    local body='' previous=x name
    for name in plain rounding needed spare late; do
        echo "op ${name^}(x) [domain=\"test\"] { => x }" >>set/ops.rules
        body+="$name = test.${name^}($previous) "
        previous=$name
    done
    model m.onnxtxt '(float[2] x) => (float[2] late)' "$body" '18, "test" : 1'
    cat >set/extra/some.rules <<'END'
rule t_plain [tags=["both"]] { Plain(x) => x }
rule t_rounding [real] { Rounding(x) => x }
rule t_needed [real, mandatory] { Needed(x) => x }
rule t_spare [off, tags=["both"]] { Spare(x) => x }
END
    echo 'rule t_late [lower] { Late(x) => x }' >set/last.rules
    while IFS='|' read -r words fired; do
        expect 0 m.onnxtxt --rules set --unchecked --no-db --format json $words
        same "$words: $(json fired | grep -oP '"t_\K\w+' | sort | xargs)" "$words: $fired"
    done <<'END'
|needed plain rounding
--level none|
--level minimal|needed
--level all|needed plain rounding spare
--level minimal --enable t_plain|needed plain
--exact|needed plain
--only t_spare|needed spare
--only both|needed plain spare
--only extra|needed plain rounding
--only ./set/extra|needed plain rounding
--only extra/some.rules --level all|needed plain rounding spare
--enable t_late,t_spare|late needed plain rounding spare
--enable lower|late needed plain rounding
--disable both|needed rounding
--disable extra --enable t_rounding|needed rounding
--enable both --disable t_plain|needed rounding spare
--disable inplace|needed plain rounding
--run --target reference|late needed plain rounding
--run --target reference --disable lower|needed plain rounding
END
    expect 0 m.onnxtxt --rules set --unchecked --only 't_plain, t_spare' --format json
    same "$(json fired.t_spare)" 1
    expect 2 m.onnxtxt --rules set --disable t_needed
    has err "'t_needed' is mandatory"
}

test_level_none_changes_nothing() {
    model m.onnxtxt '(float[2] x) => (float[2] y)' 'unused = Neg(x) a = Sin(x) b = Sin(x) y = Add(a, b)'
    expect 0 m.onnxtxt --level none --format json
    same "$(json nodes_after) $(json fired)" '4 {}'
    expect 0 m.onnxtxt --level minimal --format json
    same "$(json nodes_after)" 2
}

test_built_in_simplifications_by_name() {
    model m.onnxtxt '(float[2] x) => (float[2] y, int64[1] s, float k) <float c = {2}>' \
        'a = Sin(x) b = Sin(x) y = Add(a, b) s = Shape(x) k = Cos(c)'
    while IFS='|' read -r words left; do
        expect 0 m.onnxtxt --no-db --format json $words
        same "$words: $(json ops.Sin.after) $(json ops.Shape.after) $(json ops.Cos.after)" "$words: $left"
    done <<'END'
--level minimal|1 0 0
--disable constant_folding|1 0 1
--disable common_subexpression|2 0 0
--level none --enable common_subexpression|1 1 1
END
}

test_rules_that_loop() {
    fixtures
    echo 'rule there { Sin(x) => Cos(x) } rule back { Cos(x) => Sin(x) }' >loop.rules
    expect 1 m.onnxtxt -o out.onnx --rules loop.rules --unchecked
    has err there
    has err back
    absent out.onnx
    same "$(sql 'select status from runs')" loops
}

test_list() {
    fixtures
    expect 0 --list --rules my.rules
    grep -qE '^  my_neg +unchecked +exact, #mine$' out
    has out 'Two negations cancel.'
    expect 0 --list --rules my.rules --only my_abs --format json
    same "$(json 'rules[0].name') $(json 'rules[0].line') $(json 'rules[1]')" 'my_abs 3 '
    absent rules.db
}

test_completion() {
    fixtures
    expect 0 --compile my.rules
    . "$ROOT/engine/command/completion.bash"
    _rewrite "$REWRITE" --exa ''
    same "${COMPREPLY[*]}" --exact
    _rewrite "$REWRITE" m --level
    same "${COMPREPLY[*]}" minimal
    _rewrite "$REWRITE" my_abs,my_n --only
    same "${COMPREPLY[*]}" my_abs,my_neg
    _rewrite "$REWRITE" mine --disable
    same "${COMPREPLY[*]}" mine
}

run_tests
