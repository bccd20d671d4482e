#!/bin/bash
# Fails, kills and interrupts the program at each call that changes a file, the first call, then the
# second, until a run meets no fault. Whatever happens, the old files or the new ones are whole.
source "$(dirname "$0")/harness.sh"
source "$ROOT/tests/cli/fixtures.sh"

SHIM=$(mktemp --suffix=.so)
trap 'rm -f "$SHIM"' EXIT
${CC:-cc} -D_GNU_SOURCE -shared -fPIC -o "$SHIM" "$ROOT/tests/support/preload/faults.c" || exit

# faulty ARGUMENT...: runs the program under the shim, and sets `status`. AddressSanitizer would
# rather be loaded first, but works second. A shell that sees a child die of SIGINT may stop too,
# so `timeout` stands between them.
faulty() {
    : >log
    status=0
    { timeout 60 env --default-signal=INT FAULT_LOG="$PWD/log" LD_PRELOAD="$SHIM" \
        ASAN_OPTIONS="${ASAN_OPTIONS-}:verify_asan_link_order=0" \
        "$REWRITE" "$@" "${RECORD:---no-db}" >out 2>err || status=$?; } 2>/dev/null
}

# weighted NAME LETTER: NAME.onnxtxt, whose weight is the letter, often enough to be copied by the
# kernel.
weighted() {
    head -c 70000 /dev/zero | tr '\0' "$2" >"$1.bin"
    model "$1.onnxtxt" "(uint8[70000] x) => (uint8[70000] y) <uint8[70000] w = [\"location\" : \"$1.bin\"]>" \
        "t = Identity(x) [$1] y = Add(t, w)"
}

# sweep CHECK ARGUMENT...: the command changes the folder d. `old` and `new` are that folder before
# and after a run without faults. CHECK judges d after a fault.
sweep() {
    local check=$1 failures
    shift
    mv d old
    cp -a old d
    expect 0 "$@" --no-db
    mv d new
    export FAULT FAULT_AT FAULT_PLAIN
    for FAULT_PLAIN in '' yes; do
        for FAULT in once lasting kill interrupt; do
            failures=0
            for ((FAULT_AT = 1; ; FAULT_AT++)); do
                rm -rf d
                cp -a old d
                faulty "$@"
                echo "$FAULT at call $FAULT_AT${FAULT_PLAIN:+ without O_TMPFILE}: status $status" >where
                judge "$check" || fail "$(cat where log err; ls -l d)"
                grep -q ^fault log || break
                ((status == 0 || ++failures))
            done
            ((failures >= 3)) || fail "$FAULT: only $failures runs failed"
        done
    done
}

judge() {
    case $FAULT/$status in
    */0) # Only a call that has another way, or nothing left to lose, may fail unnoticed.
        ! grep -qE '^fault (write|sync|link|rename)' log && diff -r d new
        return
        ;;
    once/2 | lasting/2) grep -q 'Input/output error' err || return ;;
    kill/137) # A name is given just before the rename, or at the start without O_TMPFILE.
        [[ $FAULT_PLAIN ]] || grep -q '^link .*partial' log || ! compgen -G 'd/*.partial' || return
        rm -f d/*.partial
        ;;
    interrupt/130) ;;
    *) return 1 ;;
    esac
    ! compgen -G 'd/*.partial' && "$1"
}

is_old_or_new() {
    diff -r d old >/dev/null || diff -r d new
}

# A kill may leave data that no graph names yet.
has_a_whole_pair() {
    [[ $FAULT == kill ]] || { is_old_or_new; return; }
    diff -r d new >/dev/null || ! diff -r d old | grep -v '^Only in d: m.onnx.*data$'
}

has_files_of_one_run() {
    ! diff -r d old | grep -qv '^Only in old' || ! diff -r d new | grep -v '^Only in new' || return
    grep -qE '^(fault )?rename' log || [[ $FAULT == interrupt ]] || diff -r d old
}

test_a_pair_replaces_another() {
    weighted first A
    weighted second B
    mkdir d
    expect 0 first.onnxtxt -o d/m.onnx --no-db
    sweep has_a_whole_pair second.onnxtxt -o d/m.onnx
}

test_a_model_is_rewritten_in_place() {
    weighted first A
    mkdir d
    expect 0 first.onnxtxt -o d/m.onnx --no-db --level none
    sweep has_a_whole_pair d/m.onnx -o d/m.onnx
}

test_outputs_replace_those_of_an_earlier_run() {
    model three.onnxtxt '(float[2] x) => (float[2] a, float[2] b, float[2] c)' 'a = Neg(x) b = Abs(x) c = Sin(x)'
    model two.onnxtxt '(float[3] x) => (float[3] a, float[3] b)' 'a = Cos(x) b = Exp(x)'
    expect 0 --run three.onnxtxt --target reference --outputs d --no-db
    sweep has_files_of_one_run --run two.onnxtxt --target reference --outputs d
}

# The calls that decide what a power cut leaves.
order() {
    grep -E '^(sync|link|rename)' log | grep -v 'partial$' | paste -sd,
}

test_data_then_graph_reach_the_disk_before_the_rename() {
    weighted first A
    faulty first.onnxtxt -o m.onnx
    local graph
    graph="sync $(stat -c %s m.onnx),rename m.onnx,sync folder"
    same "$(order)" "sync 70000,link m.onnx.data,sync folder,$graph"
    faulty first.onnxtxt -o m.onnx # Whoever wrote the data that is reused may not have synced it.
    same "$(order)" "sync 70000,sync folder,$graph"
    rm m.onnx.data
    FAULT_PLAIN=yes faulty first.onnxtxt -o m.onnx
    same "$(order)" "sync 70000,rename m.onnx.data,sync folder,$graph"
}

test_a_model_in_one_file_is_synced_if_it_replaces_another() {
    fixtures
    faulty m.onnxtxt -o m.onnx
    same "$(order)" "rename m.onnx"
    faulty m.onnxtxt -o m.onnx
    same "$(order)" "sync $(stat -c %s m.onnx),rename m.onnx,sync folder"
    ln -s absent link.onnx
    faulty m.onnxtxt -o link.onnx
    same "$(order)" "sync $(stat -c %s m.onnx),rename link.onnx,sync folder"
}

test_reports_and_counterexamples_are_synced() {
    fixtures
    faulty --run m.onnxtxt --report page.html
    same "$(order)" "sync $(stat -c %s page.html),rename page.html,sync folder"
    faulty --check wrong.rules --counterexamples .
    same "$(order | sed -E 's/ [^,]*[^r,](,|$)/\1/g')" \
        "sync folder,sync,sync,sync,rename,rename,rename,sync folder"
}

test_an_interrupted_verification_leaves_nothing() {
    weighted first A
    mkdir scratch
    local at
    for ((at = 1; ; at++)); do
        TMPDIR=scratch FAULT=interrupt FAULT_AT=$at faulty first.onnxtxt --verify
        same "$(ls scratch)" ''
        grep -q ^fault log || break
        same $status 130
    done
    ((at > 5))
}

test_an_interrupted_run_is_in_the_history_only_if_it_wrote_its_model() {
    weighted first A
    expect 0 first.onnxtxt -o m.onnx
    local at written=1
    for ((at = 1; ; at++)); do
        rm -f m.onnx*
        RECORD=--db=rules.db FAULT=interrupt FAULT_AT=$at faulty first.onnxtxt -o m.onnx
        [[ -e m.onnx ]] && written=$(sql 'select count(*) from runs')
        same "$(sql 'pragma integrity_check; select count(*) from runs' | xargs)" "ok $written"
        grep -q ^fault log || break
        same $status 130
    done
    ((at > 10 && written > 1))
}

test_data_that_is_cut_short_while_it_is_copied_is_an_error() {
    weighted first A
    faulty first.onnxtxt -o whole.onnx
    FAULT=truncate FAULT_FILE=first.bin FAULT_AT=$(grep -n -m1 ^copy log | cut -d: -f1) \
        faulty first.onnxtxt -o m.onnx
    same $status 2
    has err 'first.bin changed while it was being read'
    same "$(echo m.onnx* ./*.partial)" 'm.onnx* ./*.partial'
}

test_folded_weights_are_the_same_in_memory_and_in_a_temporary_file() {
    local i weights='' nodes=''
    head -c 9000003 /dev/urandom >w.bin
    for i in 1 2 3; do
        weights+="${weights:+,} uint8[3000000] w$i = [\"location\" : \"w.bin\", \"offset\" : \"$((3000001 * i - 3000000))\"]"
        nodes+=" n$i = BitwiseNot(w$i) v$i = Unsqueeze(n$i, first)"
    done
    model m.onnxtxt "(uint8[1,3000000] x) => (uint8[4,3000000] y) <int64[1] first = {0}, $weights>" \
        "$nodes y = Concat <axis = 0> (v1, x, v2, v3)"
    mkdir scratch spilt held
    TMPDIR=scratch faulty m.onnxtxt -o spilt/m.onnx
    has log 'create scratch'
    lacks spilt/m.onnx BitwiseNot
    TMPDIR=absent expect 0 m.onnxtxt -o held/m.onnx --no-db
    diff -r spilt held
    same "$(ls scratch)" ''
}

test_a_proof_that_a_busy_machine_cuts_short_gives_no_verdict() {
    echo 'rule hard { (x / y) * y + Mod(x, y, fmod=1) where dtype(x) == int64 => x + y * 0 }' >hard.rules
    FAULT_BUSY=1 faulty --check hard.rules
    same $status 2
    has err 'the machine is busy'
}

run_tests
