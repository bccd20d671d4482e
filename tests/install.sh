#!/usr/bin/env bash
# Installs the program and the library both ways from a fresh clone of HEAD, removes the clone, and uses each
# installation from another folder. Everything stays in a temporary folder, unless --system is
# given: then the package is also installed with dpkg, which needs root, and removed again.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset REWRITE_DB

# use PREFIX
use() {
    local prefix=$1 file
    for file in bash-completion/completions/rewrite vim/vimfiles/{syntax,ftdetect}/rewrite.vim \
        doc/rewrite/docs/command.md; do
        test -s "$prefix/share/$file"
    done
    zgrep -q '^\.TH REWRITE' "$prefix"/share/man/man1/rewrite.1*

    cd "$(mktemp -d -p "$work")"
    cp "$prefix/share/doc/rewrite/examples/tiny_bert.onnx" model.onnx
    echo 'rule not_not { Not(Not(x)) => x }' >my.rules
    "$prefix/bin/rewrite" --check my.rules --require bounded
    "$prefix/bin/rewrite" model.onnx -o small.onnx --rules my.rules --verify >/dev/null
    test "$(sqlite3 rules.db 'select nodes_after < nodes_before from runs')" = 1
    "$prefix/bin/rewrite" --run small.onnx >/dev/null

    # The example, built as its user would build it. This installation is not at its own prefix.
    local flags
    flags=$(PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig pkg-config --define-prefix --cflags --libs rewrite)
    # shellcheck disable=SC2086
    cc -std=c99 -Wall -Wextra -Werror "$prefix/share/doc/rewrite/examples/optimize.c" $flags -o optimize
    readelf -d optimize | grep -F '[librewrite.so.0]' >/dev/null
    LD_LIBRARY_PATH=$prefix/lib ./optimize model.onnx linked.onnx my.rules >/dev/null
    cmp small.onnx linked.onnx
    echo "ok - $prefix"
}

git clone -q "$root" "$work/clone"
make -s -C "$work/clone" -j"$(nproc)" install DESTDIR="$work/staged" PREFIX=/opt/rewrite
make -s -C "$work/clone" deb
mv "$work"/clone/build/rewrite_*.deb "$work/rewrite.deb"
make -s -C "$work/clone" install PREFIX="$work/undone"
make -s -C "$work/clone" uninstall PREFIX="$work/undone"
test -z "$(find "$work/undone" ! -type d)"
rm -rf "$work/clone"

use "$work/staged/opt/rewrite"
dpkg-deb --extract "$work/rewrite.deb" "$work/unpacked"
use "$work/unpacked/usr"
if [[ ${1-} == --system ]]; then
    dpkg --install "$work/rewrite.deb"
    trap 'dpkg --purge rewrite; rm -rf "$work"' EXIT
    test "$(command -v rewrite)" = /usr/bin/rewrite
    /usr/bin/rewrite --version
fi
