#!/usr/bin/env bash
# `make setup`, with stand-ins for the system's tools, so that nothing is installed.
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
    for name in env find grep make mkdir sleep; do ln -sf "$(command -v $name)" bin/; done
    env -u MAKEFLAGS PATH="$PWD/bin" make -s -C "$ROOT" BUILD="$PWD/build" "$@" >out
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

run_tests
