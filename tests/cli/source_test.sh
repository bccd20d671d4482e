#!/usr/bin/env bash
# What an op is must be read from its row. These tests search the sources for other ways.
. "$(dirname "$0")/harness.sh"

# Prints the lines that order, add or subtract opcodes. OP_CODE_COUNT is no opcode.
ordered_opcodes() {
    local code='\bOP_(?!CODE_COUNT)[A-Z0-9_]+\b' operator='(?<![<>-])(<=?|>=?|[-+])(?![<>])'
    grep -rnP --include='*.[ch]' "^(?!\s*//).*($operator \(?(\(\w+\))?$code|$code $operator )" "$@" || true
}

# Prints the lines that find an op, an operand or a parameter by a name that they spell out.
spelled_names() {
    grep -rnP --include='*.[ch]' \
        '\b(op_named|op_spelled|op_param_index)\(.*"|\b(str\w+)\([^"]*(op->|spec->|\]\.)name, "' "$@" || true
}

test_the_searches_find_what_they_look_for() {
    printf '%s\n' 'a = code >= OP_ADD;' 'b[id - OP_MAX]' 'OP_MAX + 1' 'strstr(op->name, "Hot")' \
        'string_equal(op->operands[i].name, "x")' 'op_param_index(op, "axis")' \
        'id < OP_CODE_COUNT' 'op->id == OP_ADD' >sample.c
    same "$(ordered_opcodes sample.c | cut -d: -f1 | xargs)" '1 2 3'
    same "$(spelled_names sample.c | cut -d: -f1 | xargs)" '4 5 6'
}

test_the_order_of_opcodes_means_nothing() {
    same "$(ordered_opcodes "$ROOT/engine" "$ROOT/backend")" ''
}

test_the_checker_finds_nothing_by_name() {
    test -d "$ROOT/engine/prove" -a -d "$ROOT/engine/search"
    same "$(spelled_names "$ROOT/engine/prove" "$ROOT/engine/search")" ''
}

run_tests
