# Sourced by each suite, which defines functions named test_* and ends with `run_tests`.
# Each test runs in an empty folder of its own, and ends at its first failing command.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
REWRITE=${REWRITE:-$ROOT/rewrite}
BUILD=${BUILD:-$ROOT/build}
unset REWRITE_DB

fail() {
    echo "$*"
    return 1
}

# expect STATUS ARGUMENT...: runs the program, with its output in the files `out` and `err`.
expect() {
    local wanted=$1 status=0
    shift
    "$REWRITE" "$@" >out 2>err || status=$?
    ((status == wanted)) || fail "rewrite $*: status $status, not $wanted: $(cat out err)"
}

# has FILE TEXT, lacks FILE TEXT
has() {
    grep -qF -- "$2" "$1" || fail "no '$2' in $1: $(head -c 2000 "$1")"
}

lacks() {
    [[ -f $1 ]] || fail "no file $1"
    ! grep -qF -- "$2" "$1" || fail "'$2' in $1: $(head -c 2000 "$1")"
}

# same GOT WANTED
same() {
    [[ $1 == "$2" ]] || fail "got '$1', not '$2'"
}

# run_test NAME COMMAND...
run_test() {
    local name=$1 folder
    shift
    folder=$(mktemp -d)
    mkdir "$folder/work"
    (
        set -e
        cd "$folder/work"
        "$@"
    ) >"$folder/log" 2>&1
    # As the condition of an `if`, the subshell would ignore `set -e`.
    local status=$?
    if ((status == 0)); then
        echo "ok - $name"
    else
        echo "not ok - $name"
        sed 's/^/#   /' "$folder/log"
    fi
    rm -rf "$folder"
}

run_tests() {
    local name
    for name in $(compgen -A function test_); do
        run_test "${name#test_}" "$name"
    done
}
