#!/usr/bin/env bash
# Graph in, graph out. A file in tests/graphs/cases/ holds cases, each of which is:
#
#   case NAME [OPTION...]   starts one; the options go to the program
#   opset N                 optional; 18 otherwise
#   rule ... or op ...      optional, on one line each; then no shipped rule runs but the mandatory
#   (inputs) => (outputs) <constants> { nodes }
#   => OP...                the ops that must be left, in any order; "=>" alone for none
#   has TEXT                optional: in the result's text
#   warns TEXT              optional: in a warning; otherwise there must be none
#
# The result must also give the same outputs as the original, and with --inplace the same bits on the
# simulator as without variants. A case that is named after a shipped rule must fire it, and each
# rule that simplifies or fuses must fire in some case. Names as arguments run only those files.
. "$(dirname "$0")/harness.sh"

library=$(grep -hoP '^rule \K\w+' "$ROOT"/rules/{simplify,fuse}/*.rules)
all_fired=$(mktemp)
trap 'rm -f "$all_fired"' EXIT

ops_in() {
    grep -oE '= [A-Za-z0-9.]+ *[<(]' "$1" | grep -oE '[A-Z][A-Za-z0-9]*' | grep -vx Constant | sort | xargs
}

run_case() {
    local case_name=$1
    printf '<ir_version: 10, opset_import: ["" : %s, "ai.graphcore" : 1]>\ng %s' "$opset" "$graph" >in.onnxtxt
    if [[ $rules ]]; then
        echo "$rules" >case.rules
        options+=(--rules case.rules --unchecked --only "$(sed -nE 's/^rule (\w+).*/\1/p' case.rules | paste -sd,)")
    fi
    expect 0 in.onnxtxt -o out.onnxtxt --no-db --verify "${options[@]}"
    if [[ ! $rules ]]; then
        cut -d ' ' -f 1 out | tee fired >>"$all_fired"
        [[ $'\n'$library$'\n' != *$'\n'$case_name$'\n'* ]] || grep -qx "$case_name" fired ||
            fail "$case_name did not fire: $(cat out)"
    fi
    if [[ $warning ]]; then has err "$warning"; else lacks err warning; fi
    same "$(ops_in out.onnxtxt)" "$(xargs -n1 <<<"$wanted" | sort | xargs)" || fail "$(cat out.onnxtxt)"
    for text in "${texts[@]}"; do has out.onnxtxt "$text"; done
    [[ " ${options[*]} " == *" --inplace "* ]] || return 0
    expect 0 --run in.onnxtxt --no-db --outputs shared "${options[@]}"
    expect 0 --run in.onnxtxt --no-db --outputs copied "${options[@]}" --disable inplace
    diff -r shared copied
}

run_file() {
    local line name= opset graph rules wanted warning options texts
    while IFS= read -r line; do
        case $line in
        'case '* | end)
            [[ $name ]] && run_test "$name" run_case "$name" </dev/null
            read -ra options <<<"${line#case }"
            name=${options[0]} options=("${options[@]:1}") opset=18 graph= rules= warning= texts=()
            wanted="(no '=>' line)"
            ;;
        'opset '*) opset=${line#opset } ;;
        'rule '* | 'op '*) rules+=$line$'\n' ;;
        '=>'*) wanted=${line#=>} ;;
        'warns '*) warning=${line#warns } ;;
        'has '*) texts+=("${line#has }") ;;
        *) graph+=$line$'\n' ;;
        esac
    done < <(cat "$1"; echo end)
}

# The `# expect:` lines of a corpus graph, as far as they need no other runtime.
corpus_graph() {
    if grep -q '^# expect: error' "$1"; then
        expect 2 "$1" -o out.onnx --no-db
        [[ ! -e out.onnx ]]
        return
    fi
    local line found options
    read -ra options <<<"$(sed -n 's/^# options: //p; s/^# expect: verifies/--verify/p' "$1" | xargs)"
    expect 0 "$1" -o out.onnxtxt --no-db "${options[@]}"
    ! grep -q '^# expect: warns' "$1" || has err warning
    while read -r line; do
        [[ ${line/#no /0 } =~ ^(at most )?([0-9]+)\ ([A-Za-z.]+)$ ]] || continue
        local bound=${BASH_REMATCH[1]} limit=${BASH_REMATCH[2]} op=${BASH_REMATCH[3]##*.}
        found=$(ops_in out.onnxtxt | xargs -n1 | grep -cx "${op/#node*/..*}" || true)
        ((found == limit)) || { [[ $bound ]] && ((found < limit)); } || fail "$line, found $found"
    done < <(sed -n 's/^# expect: //p' "$1")
}

for file in "$ROOT"/tests/graphs/cases/*.cases; do
    (($# == 0)) || [[ " $* " == *" $(basename "$file" .cases) "* ]] && run_file "$file"
done
(($# > 0)) || run_test every_rule_fires same "$(grep -vxFf "$all_fired" <<<"$library" | xargs)" ''
(($# > 0)) || run_test the_tests_beside_the_rules expect 0 --check "$ROOT/rules" --no-db \
    --only "$(grep -rhoP '^test \K\w+' "$ROOT/rules" | sort -u | paste -sd,)"
(($# > 0)) || for file in $(grep -l '^# expect' "$ROOT"/tests/graphs/{corpus,deploy}/*.onnxtxt); do
    run_test "$(basename "$file" .onnxtxt)" corpus_graph "$file"
done
