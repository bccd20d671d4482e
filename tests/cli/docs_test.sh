#!/usr/bin/env bash
# Runs the examples in README.md and docs/. Each page is one test, in a folder of its own that has
# the program as `rewrite` and as `./rewrite`, and examples/, rules/ and tests/. Its fenced blocks
# are taken in order:
#
#   any block   whose first line is a comment with only a file's name, such as `# my.rules` or
#               `# model.onnxtxt`, is saved under that name.
#   ```rules    must compile. Show a file with an error in it as ```text.
#   ```console  has commands, after "$ ". Each must exit with 0, or with N if it ends in `# exits N`.
#               The lines after a command must be among those that it prints, in that order.
#               Spacing is free, and "..." stands for any text, such as a time. All else must be
#               exact, numbers included.
#               A command that starts with make, sudo, git or man is not run.
#   ```sql      must give a row from rules.db as the page's commands have left it.
#
# Other blocks, such as ```sh, are left alone. To run only some pages, name them as arguments.
. "$(dirname "$0")/harness.sh"

normalize() {
    sed -E 's/[[:space:]]+/ /g; s/^ //; s/ $//; /^$/d'
}

# shows LINE...: whether the file `printed` has these lines, in order.
shows() {
    local wanted line pattern
    while IFS= read -r wanted; do
        [[ $wanted == ... ]] && continue
        pattern=$(sed -E 's/[][\\*?+@!()|]/\\&/g; s/ ?\.\.\. ?/*/g' <<<"$wanted")
        while IFS= read -r line <&3; do
            # shellcheck disable=SC2053
            [[ $line == $pattern ]] && continue 2
        done
        fail "no line '$wanted' at its place in: $(cat printed)"
    done < <(printf '%s\n' "$@" | normalize) 3< <(normalize <printed)
}

# run_command COMMAND LINE...
run_command() {
    local command=$1 wanted=0 status=0
    shift
    [[ -z $command || $command =~ ^(make|sudo|git|man)( |$) ]] && return
    [[ $command =~ \#\ exits\ ([0-9]+)$ ]] && wanted=${BASH_REMATCH[1]}
    echo "\$ $command"
    bash -o pipefail -c "$command" >printed 2>&1 </dev/null || status=$?
    ((status == wanted)) || fail "status $status, not $wanted: $(cat printed)"
    shows "$@"
}

run_console() {
    local line command='' shown=()
    while IFS= read -r line; do
        if [[ $command == *\\ ]]; then
            command+=$'\n'$line
        elif [[ $line == '$ '* ]]; then
            run_command "$command" "${shown[@]}"
            command=${line#'$ '} shown=()
        else
            shown+=("$line")
        fi
    done <<<"$1"
    run_command "$command" "${shown[@]}"
}

# run_block LANGUAGE TEXT
run_block() {
    local file=example.rules
    [[ ${2%%$'\n'*} =~ ^#\ ([[:alnum:]_-]+\.[a-z]+)$ ]] && file=${BASH_REMATCH[1]}
    printf %s "$2" >"$file"
    case $1 in
    rules) expect 0 --list --no-db --rules "$file" ;;
    console) run_console "$2" ;;
    sql) [[ -n $(sqlite3 -bail rules.db <<<"$2") ]] || fail "no row from: $2" ;;
    esac
}

run_page() {
    ln -s "$REWRITE" rewrite
    ln -s "$ROOT"/{examples,rules,tests} .
    mkdir build
    PATH=$PWD:$PATH
    local line language block inside=false
    while IFS= read -r line <&4; do
        if [[ $line != '```'* ]]; then
            block+=$line$'\n'
        elif $inside; then
            run_block "$language" "$block"
            inside=false
        else
            language=${line#'```'} block='' inside=true
        fi
    done 4<"$1"
}

test_a_wrong_example_is_caught() {
    local example
    for example in $'console\n$ echo one\ntwo' $'console\n$ false' $'rules\nrule r {' \
        $'sql\nselect 1 where 0' $'console\n$ echo 12 nodes\n13 nodes'; do
        printf '```%s\n```\n' "$example" >page.md
        bash "$ROOT/tests/cli/docs_test.sh" "$PWD/page.md" >result
        has result 'not ok'
    done
}

if (($# == 0)); then
    run_tests
    set -- "$ROOT"/{README,docs/*}.md
fi
for page; do
    if grep -qsE '^```(rules|console|sql)' "$page"; then
        run_test "${page#"$ROOT"/}" run_page "$(realpath "$page")"
    fi
done
