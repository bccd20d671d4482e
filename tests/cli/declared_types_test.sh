#!/usr/bin/env bash
# The types that an op declares for its attributes, from the model file to the rules.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

# own SIGNATURE BODY: m.onnxtxt, which may hold ops of the domain `mine`.
own() {
    printf '<ir_version: 10, opset_import: ["" : 18, "mine" : 1]>\ng %s {\n%s\n}\n' "$1" "$2" >m.onnxtxt
}

# sees DECLARATION ATTRIBUTES CONDITION: the body of an op of operands of ranks 1 and 3 finds that
# the condition holds.
sees() {
    echo "op F(v, x, $1) [domain=\"mine\"] { where $3 => Neg(x) }" >f.rules
    own '(float[2] v, float[2,3,4] x) => (float[2,3,4] y)' "y = mine.F $2 (v, x)"
    expect 0 --run m.onnxtxt --rules f.rules --no-db
}

test_the_body_sees_normalised_axes() {
    sees 'a: axis = -1' '' 'a == 0'
    sees 'a: axis(x) = -1' '' 'a == 2'
    sees 'a: new_axis(x)' '<a = -1>' 'a == 3'
    sees 'a: axis_or_int(x), b: axis_or_int(x)' '<a = -3, b = -4>' 'a == 0 and b == -4'
    sees 'a: axes(x) = [], b: axes_or_all(x) = []' '' 'a == [] and b == [0, 1, 2]'
    sees 'a: axes_or_all(x, unless=f) = [], f: flag = 0' '<f = 1>' 'a == []'
    sees 'a: permutation(x)' '<a = [-1, 0, 1]>' 'a == [2, 0, 1]'
    sees 'axis: int = -1, count: count = 2, flag: float = 3' '' 'axis == -1 and flag / count == 1.5'
}

# spares DECLARATION INSIDE OUTSIDE: a rule for any value of `a` rewrites only the first node.
spares() {
    echo "op F(x, a: $1) [domain=\"mine\"] { => Abs(x) } rule any { F(x, **_) => Abs(x) }" >f.rules
    own '(float[2,3] x) => (float[2,3] y)' "y = mine.F <a = $2> (x)"
    expect 0 m.onnxtxt -o inside.onnxtxt --rules f.rules --only any --unchecked --no-db
    has inside.onnxtxt Abs
    own '(float[2,3] x) => (float[2,3] y)' "y = mine.F <a = $3> (x)"
    if "$REWRITE" m.onnxtxt -o outside.onnxtxt --rules f.rules --only any --unchecked --no-db 2>err; then
        lacks outside.onnxtxt Abs
    else
        has err "$4"
    fi
}

test_a_value_outside_its_type_is_never_rewritten() {
    spares flag 1 2 'must be 0 or 1'
    spares count 0 -1 'must be from 0'
    spares 'one_of("sum")' '"sum"' '"max"' 'is not known'
    spares axis -2 2 'out of the range'
    spares new_axis 2 3 'out of the range'
    spares axes '[0, 1]' '[1, -1]' 'is repeated'
    spares permutation '[1, 0]' '[0]' 'needs 2'
}

test_an_axis_of_an_operand_of_unknown_rank_is_not_matched() {
    echo 'op F(x, a: axis = 0) [domain="mine"] { => Abs(x) } rule any { F(x, **_) => Abs(x) }' >f.rules
    own '(float[2,3] x) => (float[2,3] y)' 't = mine.Unknown(x) u = Cast <to = 1> (t) y = mine.F <a = 7> (u)'
    expect 0 m.onnxtxt -o out.onnxtxt --rules f.rules --only any --unchecked --no-db
    lacks out.onnxtxt Abs
}

test_an_undeclared_axis_is_pointed_out() {
    echo 'op F(x, axis=0) { => Softmax(x, axis=axis) }' >f.rules
    expect 0 --compile f.rules
    has err "declare 'axis: axis'"
}

test_an_op_that_dequantises_is_not_folded() {
    own '(float[2] x) => (float[2] y) <int8[2] q = {1, 2}>' 'w = mine.F(q) y = Add(x, w)'
    echo 'op F(q) [domain="mine", dequantizes] { => Cast(q, to=float32) }' >f.rules
    expect 0 m.onnxtxt -o out.onnxtxt --rules f.rules --no-db
    has out.onnxtxt mine.F
    sed -i 's/, dequantizes//' f.rules
    expect 0 m.onnxtxt -o out.onnxtxt --rules f.rules --no-db
    lacks out.onnxtxt mine.F
}

# This database is never made again; its shipped rules were deleted, to keep it small.
# AxisOf and AxesOf are standard ops that give their axis and the
# number of their axes, and cap_squared was proved for an attribute that was taken for a flag.
test_ops_of_format_2_keep_their_meaning() {
    cp "$ROOT/tests/cli/databases/standard_op/format2.db" rules.db
    model m.onnxtxt '() => (int64 a, int64 b, int64 c) <int64 y = {0}, int64[1,1,1] x = {0}>' \
        't = AxisOf(x) a = Squeeze(t) b = AxesOf(y, x) c = AxesOf <noop_with_empty_axes = 1> (y, x)'
    expect 0 m.onnxtxt -o out.onnxtxt --disable cap_squared
    has out.onnxtxt 'a = {2}'
    has out.onnxtxt 'b = {3}'
    has out.onnxtxt 'c = {0}'
    own '(float[2] x) => (float[2] y)' 'y = mine.Cap <upper = 6> (x)'
    expect 1 m.onnxtxt -o out.onnxtxt
    has err refuted
}

run_tests
