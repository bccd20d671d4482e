#!/usr/bin/env bash
# Installs the Python package in two fresh environments outside the checkout, and uses each. One
# gets the wheel, which is made of this checkout's objects. The other gets HEAD from a git URL, and
# compiles it all, without optimisation to save time.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset REWRITE_DB REWRITE_Z3 PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

# install NAME REQUIREMENT...
install() {
    python3 -m venv --without-pip "$work/$1"
    "$work/pip/bin/pip" --python "$work/$1/bin/python" install -q --no-compile "${@:2}"
}

# use NAME
use() {
    local bin=$work/$1/bin
    cd "$(mktemp -d -p "$work")"
    cp "$root/examples/tiny_bert.onnx" model.onnx
    echo 'rule odd_sine [real] { Sin(-x) => -Sin(x) }' >my.rules
    "$bin/rewrite" --check my.rules --require proved
    "$bin/rewrite" model.onnx -o small.onnx --rules my.rules --verify --no-db >/dev/null
    "$bin/python" - <<'END'
import onnx, onnx_rewrite
result = onnx_rewrite.rewrite(onnx.load("model.onnx"), rules=["my.rules"])
assert result.model == onnx.load("small.onnx") and result.fired
assert [rule.verdict for rule in onnx_rewrite.check("my.rules")] == ["proved"]
END
    echo "ok - $1"
}

python3 -m venv "$work/pip"
make -s -C "$root" wheel WHEELS="$work/wheels"
install wheel "$work"/wheels/*manylinux*.whl pytest
use wheel
# Of the system, the wheel may need only the C library.
ldd "$work"/wheel/lib/*/site-packages/onnx_rewrite/{rewrite,librewrite.so} >libraries
grep -F "$work/wheel/" libraries | grep -q sqlite
test -z "$(grep '=>' libraries | grep -vF "$work/wheel/" | grep -vE '\blib[cm]\.so')"
"$work/wheel/bin/python" -B -m pytest -q -p no:cacheprovider "$root/tests/python"
# The verdicts must hold with z3-solver's Z3 too. This takes every eighth rule.
# shellcheck disable=SC2046
REWRITE=$work/wheel/bin/rewrite "$root/tests/verdicts/shipped.sh" \
    $(awk 'NR % 8 == 0 { print $1 }' "$root/tests/verdicts/shipped.txt")

url=git+file://$root@$(git -C "$root" rev-parse HEAD)
CFLAGS=-O0 install git "$url"
use git

mkdir -p "$work/old/yajl"
echo '#error' >"$work/old/yajl/yajl_gen.h"
CPPFLAGS=-I$work/old install lacking "$url" >lacking.log 2>&1 && exit 1
grep -q 'apt-get install libyajl-dev$' lacking.log
echo 'ok - a missing library is named'
