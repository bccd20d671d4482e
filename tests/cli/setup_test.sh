#!/usr/bin/env bash
# `make setup` and the build, with stand-ins for the system's tools, so that nothing is installed.
. "$(dirname "$0")/harness.sh"

# tool NAME SCRIPT
tool() {
    mkdir -p bin
    printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
}

# A machine that lacks these packages, with a user of this id.
debian() {
    tool dpkg-query "for last; do :; done; case ' $1 ' in *\" \$last \"*) exit 1;; esac; echo installed"
    tool apt-get "sleep 0.1; echo \"apt-get \$*\" >>'$PWD/calls'"
    tool sudo "echo sudo >>'$PWD/calls'; \"\$@\""
    tool id "echo $2"
}

run_make() {
    local name
    mkdir -p bin
    for name in env find grep make mkdir nproc sleep; do
        [[ -e bin/$name ]] || ln -s "$(command -v $name)" bin/
    done
    env -u MAKEFLAGS -u MAKELEVEL -u WERROR -u CFLAGS -u V PATH="$PWD/bin" \
        make --no-print-directory -C "$ROOT" CC=cc BUILD="$PWD/build" "$@" >out
}

test_installs_only_what_is_missing() {
    debian 'lemon sqlite3' 0
    run_make setup
    has out 'Installing: lemon sqlite3'
    grep -q 'install .*recommends lemon sqlite3$' calls
    lacks calls sudo
}

test_goes_through_sudo() {
    debian re2c 1000
    run_make setup
    same "$(grep -c sudo calls)" 2
}

test_leaves_a_complete_machine_alone() {
    debian '' 1000
    run_make setup
    [[ ! -e calls ]]
}

test_lists_the_packages_elsewhere() {
    run_make setup
    has out libz3-dev
}

test_the_build_waits_for_it() {
    debian lemon 0
    tool lemon "echo lemon >>'$PWD/calls'"
    run_make -j4 setup "$PWD/build/grammar/rules_parser.c"
    same "$(cut -d' ' -f1 calls | xargs)" 'apt-get apt-get lemon'
}

# compile ARGUMENT...: makes one object afresh, with tools that do nothing.
compile() {
    tool lemon :
    tool cc :
    run_make "$@" "$PWD/build/engine/base/arena.o"
}

test_a_short_line_for_each_file() {
    compile
    same "$(grep arena out)" 'CC    engine/base/arena.o'
    compile V=1
    has out ' -Wall '
    compile -s
    same "$(cat out)" ''
}

test_warnings_are_errors_only_on_request() {
    compile V=1
    lacks out -Werror
    compile V=1 WERROR=-Werror
    has out -Werror
}

test_it_uses_every_core_unless_told_otherwise() {
    tool nproc 'echo 7'
    debian '' 0
    tool dpkg-query "echo \"\$MAKEFLAGS\" >'$PWD/flags'; echo installed"
    run_make setup
    has flags -j7
    run_make setup-tools setup
    has flags -j7
    run_make -j3 setup
    has flags -j3
}

test_the_checkers_hash_follows_its_sources() {
    mkdir -p engine/{command,store,any/folder} grammar backend rules
    touch engine/{command,store,any/folder}/a.c
    checker_hash() {
        find engine -exec touch -h {} +
        touch -d yesterday build/checker_hash.c 2>/dev/null || true
        env -u MAKEFLAGS make -s -f "$ROOT/Makefile" BUILD=build build/checker_hash.c
        cat build/checker_hash.c
    }
    checker_hash >hashes
    echo edit | tee engine/command/a.c >engine/store/a.c
    same "$(checker_hash)" "$(cat hashes)"
    echo edit >engine/any/folder/a.c
    checker_hash >>hashes
    echo edit >engine/any/new.h
    checker_hash >>hashes
    same "$(sort -u hashes | wc -l)" 3
}

run_tests
