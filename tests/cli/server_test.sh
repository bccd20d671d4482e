#!/usr/bin/env bash
# rewrite --lsp: framing and the life cycle. tests/compare/editor.py drives it with a real client.
. "$(dirname "$0")/harness.sh"

# frames BODY...
frames() {
    local LC_ALL=C body
    for body; do printf 'Content-Length: %d\r\n\r\n%s' "${#body}" "$body"; done
}

START='{"id": 1, "method": "initialize", "params": {}}'
STOP=('{"id": "last", "method": "shutdown"}' '{"method": "exit"}')
OPEN='{"method": "textDocument/didOpen", "params": {"textDocument":
    {"uri": "untitled:1", "version": 7, "text": "rule r { x * 1 => x }"}}}'

test_the_exit_status_says_whether_it_was_shut_down() {
    frames "$START" "${STOP[@]}" | expect 0 --lsp
    has out '"id":"last","result":null'
    frames "$START" "${STOP[1]}" | expect 1 --lsp
    expect 1 --lsp </dev/null
    same "$(ls | xargs)" 'err out'
}

test_a_bad_message_gets_an_error_and_the_session_goes_on() {
    frames '{"id": 0, "method": "shutdown"}' "$START" '{"id": 2,' '[]' '{"id": 3, "method": "x"}' \
        '{"id": 4, "method": "textDocument/hover"}' '{"method": "textDocument/didSave"}' \
        "$(printf '[%.0s' {1..5000})" "${STOP[@]}" | expect 0 --lsp
    same "$(grep -oE '"code":-[0-9]+' out | cut -d- -f2 | xargs)" '32002 32700 32600 32601 32602 32700'
}

test_a_bad_header_ends_the_session() {
    printf 'Content-Length: -5\r\n\r\n' | expect 2 --lsp
    has err 'no header with a Content-Length'
    printf 'Content-Length: 99999999999999999999\r\n\r\n' | expect 2 --lsp
}

test_a_verdict_follows_the_opening_of_a_document() {
    mkfifo input
    "$REWRITE" --lsp <input | {
        exec 3>input
        frames "$START" "$OPEN" >&3
        while read -r -t 120 -d ']' part && [[ $part != *refuted* ]]; do :; done
        frames "${STOP[@]}" >&3
        echo "$part" >verdict
        cat >/dev/null
    }
    same "${PIPESTATUS[0]}" 0
    has verdict '"version":7'
    has verdict '"message":"refuted: the shapes differ'
}

test_leaving_ends_the_check_that_is_running() {
    frames "$START" "$OPEN" "${STOP[@]}" | expect 0 --lsp
}

run_tests
