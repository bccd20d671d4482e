#!/usr/bin/env bash
# A user's op that is defined by its elements, in every part of the program.
. "$(dirname "$0")/harness.sh"

im2col() {
    cat >my.rules <<'END'
op Im2Col(x, width: count = 2, pad: count = 0) [domain="my"] {
    where rank(x) == 2 and shape(x)[1] + 2 * pad >= width
    let size = shape(x)[1]
    => tensor(x[i[0], i[1] + i[2] - pad] if i[1] + i[2] >= pad and i[1] + i[2] < size + pad
              else tensor(0, dtype(x))
              for i in ndindex(shape(x)[0], size + 2 * pad - width + 1, width))
}
END
}

# model SIGNATURE BODY
model() {
    printf '<ir_version: 10, opset_import: ["" : 18, "my" : 1]>\ng %s {\n%s\n}\n' "$1" "$2" >m.onnxtxt
}

test_it_is_inferred_with_a_symbolic_size() {
    im2col
    model '(float[N,5] x) => (int64[2] y)' 'c = my.Im2Col <width = 3, pad = 1> (x) y = Shape <start = 1> (c)'
    expect 0 m.onnxtxt --rules my.rules --no-db -o out.onnxtxt
    has out.onnxtxt '{5, 3}'
    lacks out.onnxtxt Im2Col
}

test_it_is_folded() {
    im2col
    model '() => (float[1,2,2] y) <float[1,3] x = {1, 2, 3}>' 'y = my.Im2Col(x)'
    expect 0 m.onnxtxt --rules my.rules --no-db -o out.onnxtxt
    has out.onnxtxt '{1.0, 2.0, 2.0, 3.0}'
}

test_it_runs_and_is_differentiated_on_every_target() {
    im2col
    model '() => (float[1,4,2] c, float[1,4,2] y) <float[1,3] x = {1, 2, 3}>' \
        'c = my.Im2Col <pad = 1> (x) y = Mul(c, c)'
    for target in reference gc200; do
        expect 0 --run m.onnxtxt --rules my.rules --no-db --grad y --wrt x --target $target
        has out 'c = float32[1,4,2] {0, 1, 1, 2, 2, 3,'
        has out 'Gradient___x = float32[1,3] {4, 8, 12}'
    done
}

test_rules_about_it_are_proved_or_refuted() {
    im2col
    cat >>my.rules <<'END'
rule pad_first { Im2Col(x, width=w, pad=p) => Im2Col(Pad(x, pads=[0, p, 0, p]), width=w) }
rule pad_one_side { Im2Col(x, width=w, pad=p) => Im2Col(Pad(x, pads=[0, 2 * p, 0, 0]), width=w) }
rule as_convolution [real] {
    MatMul(Im2Col(x, width=w), k)
    where dtype(x) in floats and rank(k) == 1 and w > 0
    => Squeeze(Conv(Unsqueeze(x, axes=[1]), Unsqueeze(k, axes=[0, 1])), axes=[1])
}
END
    expect 1 --check my.rules --no-db --format json
    has out '"bounded": 2, "tested": 0, "refuted": 1'
    grep '"pad_one_side"' out | grep -q refuted
}

test_it_is_stored() {
    im2col
    model '() => (float[1,2,2] y) <float[1,3] x = {1, 2, 3}>' 'y = my.Im2Col(x)'
    expect 0 --compile my.rules
    expect 0 --run m.onnxtxt --target reference
    has out '{1, 2, 2, 3}'
}

test_its_words_are_still_names() {
    cat >my.rules <<'END'
def ndindex(n) { => range(n) }
def next(xs) { => xs[1] }
op Twice(primitive) [domain="my"] { => sum(primitive for i in ndindex(next(n for n in [1, 2]))) }
END
    model '() => (float[1] y) <float[1] x = {4}>' 'y = my.Twice(x)'
    expect 0 --run m.onnxtxt --rules my.rules --no-db --target reference
    has out '{8}'
}

test_a_user_cannot_define_a_primitive() {
    echo 'op Reshape(data, shape, allowzero) [primitive] { => data }' >my.rules
    expect 2 --check my.rules --no-db
    has err 'only the built-in library defines primitives'
}

run_tests
