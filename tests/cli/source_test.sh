#!/usr/bin/env bash
# What the sources and the built library may not do, found by searching them.
. "$(dirname "$0")/harness.sh"

# What an op is must be read from its row.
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

# The folders of the table in the architecture's page, from the top.
layers() {
    sed -nE 's/^\| `(engine\/[a-z]+|backend)` \|.*/\1/p' "$ROOT/docs/architecture.md"
}

# included FOLDER: the folders that its files include, as an include spells them.
included() {
    grep -rhoP '^#include "\K\w+(?=/)' "$ROOT/$1" | sort -u
}

test_the_table_of_folders_is_whole() {
    same "$(layers | sort | xargs)" "$(cd "$ROOT" && find backend engine/* -prune -type d | sort | xargs)"
}

test_includes_point_up_the_table() {
    local folder allowed=grammar
    for folder in $(layers); do
        allowed+=$'\n'${folder#engine/}
        same "$folder: $(included "$folder" | grep -vxF "$allowed" | xargs)" "$folder: "
    done
}

test_the_prover_the_simulator_and_the_command_include_less_still() {
    same "$(included engine/prove | xargs)" 'base ir language ops prove'
    same "$(included backend | xargs)" 'backend base eval ir ops'
    same "$(included engine/command | xargs)" 'api base command server'
}

# symbols OPTION: the names in the shared library's dynamic table.
symbols() {
    nm -D "$1" "$BUILD/librewrite.so.0" | sed 's/.* //; s/@.*//' | sort
}

test_the_library_exports_its_header_and_no_more() {
    grep -v '^ *//' "$ROOT/engine/rewrite.h" | grep -oP '\brewrite_\w+(?=\()' | sort >declared
    has declared rewrite_apply
    same "$(symbols --defined-only)" "$(cat declared)"
}

test_the_library_calls_nothing_that_affects_the_process() {
    local banned='stdout|stderr|printf|puts|perror|_?exit|signal|sigaction|sigprocmask|setlocale|mallopt'
    banned+='|setenv|putenv|umask|chdir|setrlimit|atexit|srand|rand|strtok|sqlite3_config'
    symbols --undefined-only >called
    has called uselocale
    same "$(grep -xE "$banned" called || true)" ''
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
