#!/usr/bin/env bash
# Optimisers, their states, float16, the data of each step, and saving what was trained.
# tests/compare/optimizers.py holds the numbers against NumPy.
. "$(dirname "$0")/harness.sh"

# model SIGNATURE INITIALIZERS NODES
model() {
    printf '<ir_version: 10, opset_import: ["" : 18]>\ng %s <%s> { %s }\n' "$@" >m.onnxtxt
}

# The gradient is 2w.
square() {
    model "() => ($1 loss)" "$1[$2] w = {$3}" 's = Mul(w, w) loss = ReduceSum<keepdims=0>(s)'
}

# train STATUS ARGUMENT...
train() {
    expect "$1" --run m.onnxtxt --no-db --grad loss "${@:2}"
}

test_the_first_step_of_adam_is_as_long_as_the_rate() {
    square float 2 '3, -4'
    for target in reference gc200; do
        train 0 --optimizer ' Adam ( rate = 0.5, beta1=.5, beta2=0.75, ) ' --target $target
        has out 'Updated___w = float32[2] {2.5, -3.5}'
        has out 'Updated___w___v = float32[2] {9, 16}'
        has out 'Updated___w___step = float32[] {1}'
        lacks out Gradient___
    done
}

test_a_bad_call_is_explained() {
    square float 1 1
    local call message
    while IFS='|' read -r call message; do
        train 2 --optimizer "$call"
        has err "$message"
    done <<'END'
adam|no op 'adam'; did you mean 'Adam'?
Shampoo()|the library has SGD, Adam
Adam(lr=1)|Adam has no attribute 'lr'; it has rate, beta1
Adam(0.1)|expected an attribute such as rate=0.01 at '0.1)'
Adam(rate=1|expected ',' or ')' at the end
Adam(rate=1e-60)|a number that float32 can hold for 'rate'
Adam(rate=1, rate=2)|'rate' is given twice
Adam() x|expected nothing more
Adam(rate=-1)|the update of 'w'
Adam(beta1=1)|is_fraction(beta1)
SGD(nesterov=1)|momentum > 0
SGD(nesterov=2)|0 or 1
Sub|Sub is not an optimiser
END
    train 2 --optimizer Adam --sgd 1
    train 2 --sgd 1 --loss-scale 1000
    has err 'a power of two'
    train 2 -o out.onnx
    has err 'needs --optimizer'
}

test_an_optimiser_of_ones_own() {
    cat >my.rules <<'END'
op Lagged(w, g, old, step, rate=1.0, way: one_of("up", "down") = "down") [domain="mine"] {
    => [w - rate * old if way == "down" else w + rate * old, g, step + 1]
}
op LaggedStart(w, rate=1.0) { => [w, w / rate, tensor(7, int32)] }
op Adam(w, g) { => w - g * 2 }
op Forgetful(w, g, m) { => w - g }
op Shrinking(w, g, m) { => [w - g, ReduceSum(m, keepdims=0)] }
END
    square float 2 '1, 2'
    train 0 --rules my.rules --optimizer "Lagged(rate=2, way='up')" --steps 2
    has out 'Updated___w = float32[2] {6, 12}'
    has out 'Updated___w___step = int32[] {9}'
    expect 0 m.onnxtxt --no-db --grad loss --rules my.rules --optimizer Lagged
    lacks out mine
    train 0 --rules my.rules --optimizer Adam
    has out 'Updated___w = float32[2] {-3, -6}'
    train 2 --rules my.rules --optimizer Forgetful
    has err 'which makes 2 results, not 1'
    train 2 --rules my.rules --optimizer Shrinking
    has err "gives float32[] for 'm', which is float32[2]"
}

test_updates_need_no_copies() {
    square float 2 '1, 2'
    local call
    for call in SGD 'SGD(momentum=0.5, dampening=0.5)' Adam AdamW LAMB Adagrad \
        'RMSProp(centered=true, momentum=0.5)'; do
        train 0 --optimizer "$call" --estimate
        has out "${call%%(*}Inplace"
        has out 'copies: 0'
    done
    train 0 --optimizer Adam --estimate --disable AdamInplace
    has out 'copies: 4'
}

test_an_output_that_views_a_weight_keeps_the_old_values() {
    model '() => (float loss, float[2,1] view)' 'float[2] w = {1, 2}, int64[2] to = {2, 1}' \
        'view = Reshape(w, to) loss = ReduceSum<keepdims=0>(view)'
    train 0 --sgd 1
    has out 'view = float32[2,1] {1, 2}'
    has out 'Updated___w = float32[2] {0, 1}'
}

test_results_that_read_each_others_targets() {
    cat >my.rules <<'END'
op Cross(a, b) [domain="mine"] {
    where shape(a) == shape(b) and dtype(a) == float32 and dtype(b) == float32 and rank(a) == 1
    => [a + Reverse(b, dimensions=[0]), a * b]
}
inplace CrossInplace { Cross(a, b) => modifies [a, b] }
END
    sed 's/\[a, b\] }/[b, a] }/' my.rules >wrong.rules
    expect 1 --check wrong.rules --no-db --no-advice
    has out 'which may have been overwritten'
    model '() => (float[2] p, float[2] q)' 'float[2] x = {1, 2}, float[2] y = {30, 50}' \
        'a = Neg(x) b = Neg(y) p, q = mine.Cross(a, b)'
    sed -i 's/18/18, "mine" : 1/; s/g ()/g (float[2] x, float[2] y)/' m.onnxtxt
    expect 0 --run m.onnxtxt --no-db --rules my.rules
    has out CrossInplace
    has out 'p = float32[2] {-51, -32}'
    has out 'q = float32[2] {30, 100}'
}

test_each_decomposition_fires_only_for_its_own_optimiser() {
    square float 2 '1, 2'
    local rule call
    while read -r rule call; do
        train 0 --optimizer "$call" --estimate --enable lower/optimizers.rules
        same "$(grep -o '^[A-Za-z0-9]*Decompose' out || echo none)" "$rule"
    done <<'END'
SGD0Decompose SGD
SGD1Decompose SGD(momentum=0.5)
SGD2Decompose SGD(momentum=0.5,dampening=0.5)
AdamDecompose LAMB
AdaptiveDecompose RMSProp
none RMSProp(centered=1)
END
}

# ---- float16, whose numbers are written as their bits

test_updates_that_float16_would_round_away_add_up() {
    square float16 1 15360
    train 0 --sgd 0.0001 --steps 200 --target reference -o out.onnxtxt
    has out 'Updated___w = float32[1] {0.9607'
    has out 'Gradient___w = float16[1] {1.92'
    has out 'Updated___Loss___scale = float32[] {2048}'
    has out.onnxtxt 'float16[1] w = {15280}'
}

# The gradient is 2^-28.
test_a_gradient_below_float16_counts() {
    model '() => (float16 loss)' 'float16[1] w = {15360}, float16 c = {1024}' \
        'a = Mul(w, c) b = Mul(a, c) loss = ReduceSum<keepdims=0>(b)'
    train 0 --optimizer 'SGD(rate=134217728)' --level minimal
    has out 'Updated___w = float32[1] {0.5}'
}

# With float32 copies of all eight gradients at once, this takes over 20 MiB.
test_float16_gradients_are_widened_one_at_a_time() {
    local weights=(w{1..8})
    model "($(printf 'float16[262144] %s,' "${weights[@]}") float16[1] x) => (float16[262144] loss)" \
        'float16 unused = {0}' "$(for w in "${weights[@]}"; do echo "s$w = Sin($w)"; done)
        loss = Sum($(IFS=,; echo "${weights[*]/#/s}"))"
    train 0 --wrt "$(IFS=,; echo "${weights[*]}")" --sgd 1 --estimate --format json
    (($(grep -oP '"total_bytes": \K\d+' out | head -n 1) < 18 << 20))
}

test_a_step_that_overflows_is_repeated() {
    square float16 1 22528 # 128
    for target in reference gc200; do
        train 0 --optimizer 'SGD(rate=0.25, momentum=0.5)' --steps 2 --target $target
        has out 'repeating step 1, which overflows at a loss scale of 256'
        has out 'Updated___w = float32[1] {0}'
    done
    expect 0 m.onnxtxt --no-db --grad loss --optimizer Adam -o step.onnx
    expect 0 --run step.onnx --no-db
    has out 'Updated___w = float32[1] {128}'
    has out 'Updated___w___step = float32[] {0}'
    has out 'Updated___Loss___scale = float32[] {512}'
}

test_training_that_diverges_saves_nothing() {
    square float16 1 31744 # Infinity
    train 2 --sgd 1 --steps 2 -o out.onnx
    has err 'step 1: a gradient is infinite or NaN at every loss scale'
    square float 1 1e30
    train 2 --sgd 1e10 -o out.onnx
    has err "training has made 'w' infinite or NaN"
    [[ ! -e out.onnx ]]
}

# ---- Data and saving

# data_set NUMBER SIZE ELEMENTS
data_set() {
    model "() => (float[$2] x)" "float[$2] c = {$3}" 'x = Identity(c)'
    expect 0 --run m.onnxtxt --no-db --target reference --outputs "data/test_data_set_$1"
    mv "data/test_data_set_$1"/{out,in}put_0.pb
}

test_steps_take_the_data_sets_in_turn() {
    mkdir data
    data_set 10 2 '100, 200'
    data_set 2 1 1
    data_set 9 1 10
    model '(float[n] x) => (float loss)' 'float[1] w = {0}' \
        'p = Mul(x, w) loss = ReduceSum<keepdims=0>(p)'
    train 0 --sgd 1 --steps 4 --inputs data
    has out 'step 3  loss = -3300'
    has out 'Updated___w = float32[1] {-312}'
    rm data/test_data_set_10/*
    train 2 --sgd 1 --steps 4 --inputs data
    has err "data/test_data_set_10: there is no tensor for input 'x'"
    lacks out 'step 1'
}

test_running_statistics_are_saved_apart() {
    model '() => (float loss)' 'float[2,1] x = {2, 6}, float[1] s = {1}, float[1] b = {0},
        float[1] mean = {0}, float[1] var = {0}' \
        'y, m, v = BatchNormalization<training_mode=1, momentum=0.5>(x, s, b, mean, var)
         loss = ReduceSum<keepdims=0>(y)'
    train 0 --wrt b --sgd 1 --steps 2 -o m.onnxtxt
    has m.onnxtxt 'b = {-4.0}'
    has m.onnxtxt 'mean = {3.0}'
    has m.onnxtxt 'var = {3.0}'
    sed -i 's/mean, var)/mean, mean)/' m.onnxtxt
    train 0 --wrt b --sgd 1
    has err 'is not an initializer of its own'
}

test_an_output_that_cannot_be_written_is_found_before_the_steps() {
    square float 1 1
    train 2 --sgd 1 --steps 2 -o missing/out.onnx
    lacks out 'step 1'
}

test_a_float16_input_is_trained_and_saved() {
    model '(float16[1] w) => (float16 loss)' 'float16 unused = {0}' 'loss = ReduceSum<keepdims=0>(w)'
    train 0 --wrt w --sgd 1 --estimate
    train 0 --wrt w --sgd 1 --steps 2 -o out.onnxtxt --report report.html
    has out.onnxtxt 'float16[1] w = {'
}

run_tests
