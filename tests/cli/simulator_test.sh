#!/usr/bin/env bash
# The simulator through the command: the chips, and the cost of what rules change.
source "$(dirname "$0")/harness.sh"
source "$(dirname "$0")/fixtures.sh"

test_only_c600_has_float8() {
    model m.onnxtxt '(float[300] x) => (float[300] y)' 'q = Cast<to=18>(x) y = Cast<to=1>(q)' 19
    expect 2 --run m.onnxtxt --no-db --target bow
    has err 'bow has no float8_143'
    expect 0 --run m.onnxtxt --no-db --target c600 --outputs chip
    expect 0 --run m.onnxtxt --no-db --target reference --outputs plain
    cmp chip/output_0.pb plain/output_0.pb
}

test_a_refusal_names_the_node_that_a_rule_replaced() {
    model m.onnxtxt '(float[3] x, double[1] like) => (double[3] y)' 'y = CastLike(x, like)'
    expect 2 --run m.onnxtxt --no-db
    has err "(CastLike), once rewritten: node 'y/Cast"
    has err 'gc200 has no float64'
}

# The sines take four terabytes, and only the condition has to be computed to price the If.
test_a_program_too_large_for_the_host_is_still_reported() {
    model m.onnxtxt '(float[1] b, bool c) => (float[?] y, float[1] z) <int64[1] n = {1000000000000}>' \
        'wide = Expand(b, n) y = Sin(wide)
         z = If<then_branch = t () => (p) { p = Sin(b) }, else_branch = e () => (q) { q = Cos(b) }>(c)'
    expect 1 --run m.onnxtxt --no-db --format json --outputs results --report page.html
    same "$(json fits)" 0
    has err 'the program does not fit gc200'
    has err "made by Expand 'wide'"
    has err 'there are no outputs'
    has page.html '</html>'
    [[ ! -e results ]]
    expect 1 --run m.onnxtxt --no-db --steps 3
    has err 'there are no outputs'
}

test_pads_at_the_limits_of_their_type() {
    model m.onnxtxt '(float[3] x) => (float[2] y) <int64[2] p = {-9223372036854775808, 9223372036854775807}>' \
        's = Sin(x) t = Pad(s, p) y = Cos(t)'
    expect 0 --run m.onnxtxt --no-db
    has out 'y = float32[2] {1, 1}'
    # Growing the first axis before cropping the second would make 2^69 elements.
    model m.onnxtxt '(float[1,1] x) => (float[?,1] y) <int64[2] n = {1, 549755813888},
        int64[4] p = {0, 0, 1073741824, -549755813887}>' 'wide = Expand(x, n) y = Pad(wide, p)'
    expect 0 --run m.onnxtxt --no-db --estimate
    has out 'steps: 0'
}

# cycles OPTION...: of m.onnxtxt.
cycles() {
    expect 0 --run m.onnxtxt --no-db --estimate --format json "$@"
    json cycles
}

test_an_estimate_draws_inputs_only_if_they_steer_the_program() {
    model m.onnxtxt '(float[100000000000] x) => (float[?] y)' 'y = Neg(x)'
    expect 1 --run m.onnxtxt --no-db --estimate
    has err 'the program does not fit'
    local body
    for body in 'y = Expand(x, n)' 'm = ReduceSum(n) c = Cast<to=9>(m)
        y = If<then_branch = t () => (p) { p = Sin(x) }, else_branch = e () => (q) { q = Neg(x) }>(c)'; do
        model m.onnxtxt '(float[1] x, int64[2] n) => (float[] y)' "$body"
        expect 0 --run m.onnxtxt --no-db --format json
        same "$(json cycles)" "$(cycles)"
    done
}

test_a_float16_recurrence_has_faster_products() {
    local type spent=()
    for type in float16 float; do
        model m.onnxtxt "($type[2,256,1024] x, $type[1,4096,1024] w, $type[1,4096,1024] r) => ($type[] y)" \
            'y = LSTM<hidden_size=1024>(x, w, r)'
        spent+=("$(cycles)")
    done
    ((3 * spent[0] < 2 * spent[1])) || fail "${spent[*]}"
}

test_training_a_recurrence_costs_under_four_forward_passes() {
    local op rows forward
    while read -r op rows; do
        model m.onnxtxt "(float16[25,16,512] x, float16[1,$rows,512] w, float16[1,$rows,512] r) => (float16[] y)" \
            "y = $op<hidden_size=512>(x, w, r)"
        forward=$(cycles)
        (($(cycles --grad y --wrt x,w,r) < 4 * forward)) || fail "$op: $(json cycles) against $forward"
    done <<<$'LSTM 2048\nGRU 1536'
}

test_the_states_of_a_long_recurrence_are_spread_over_the_chip() {
    model m.onnxtxt '(float16[400,8,64] x, float16[1,256,64] w, float16[1,256,64] r) => (float16[] y)' \
        'y = LSTM<hidden_size=64>(x, w, r)'
    cycles --grad y --wrt w,r >/dev/null
    (($(json peak_tile_bytes) < 150000)) || fail "$(json peak_tile_bytes) bytes"
}

# The limits are the multiply-adds that the matrix units of all the tiles can do in a cycle.
test_a_large_product_comes_near_the_peak_rate_and_never_passes_it() {
    local work=$((1024 * 1024 * 1024)) type rate options spent
    while read -r type rate options; do
        model m.onnxtxt "($type[1] x) => ($type[1024,1024] y) <int64[2] size = {1024, 1024}>" \
            'a = Expand(x, size) b = Neg(a) y = MatMul(b, b)'
        # shellcheck disable=SC2086
        spent=$(cycles --level minimal $options)
        ((spent > work / rate && spent < 4 * work / rate)) || fail "$type $options: $spent cycles"
    done <<END
float $((1472 * 16))
float $((1216 * 8)) --target gc2
float16 $((1472 * 32))
float16 $((1472 * 64)) --partials float16
END
}

test_a_square_costs_less_than_a_power() {
    model m.onnxtxt '(float[500000] x) => (float[500000] y) <float two = {2}>' 'y = Pow(x, two)'
    local power
    power=$(cycles --level minimal)
    model m.onnxtxt '(float[500000] x) => (float[500000] y)' 'y = Mul(x, x)'
    ((power > 100 * $(cycles --level minimal)))
}

test_the_gradient_of_a_sum_of_squares_is_one_fused_map() {
    cat >m.onnxtxt <<'END'
<ir_version: 10, opset_import: ["" : 18, "ai.graphcore" : 1]>
g (float[70] g, float[70,90] x) => (float[70,90] y) {
    y = ai.graphcore.ReduceSumSquareGrad<axes = [1], keepdims = 0>(g, x)
}
END
    expect 0 --run m.onnxtxt --no-db --dump program
    same "$(grep -c '  compute ' out)" 1
    has out 'map Mul, Mul'
}

run_tests
