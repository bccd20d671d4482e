#!/usr/bin/env bash
# Runtimes' `accept` items: the language, the veto, the choice of an opset, and the other modes.
source "$(dirname "$0")/harness.sh"

# model OPSET SIGNATURE NODES
model() {
    echo "<ir_version: 10, opset_import: [\"\" : $1]> g $2 { $3 }" >m.onnxtxt
}

swish() {
    model "$1" '(float[2,3] x) => (float[2,3] y)' 's = Sigmoid(x) y = Mul(x, s)'
}

basics() {
    echo 'accept npu for F in [Mul, Sigmoid, Abs] { F(*_, **_) }' >npu.rules
    printf '%s\n' "$@" >>npu.rules
}

NPU=(--no-db --rules npu.rules --runtime npu)

test_no_rule_introduces_what_is_not_accepted() {
    swish 24
    basics 'rule fuse [real] { x * Sigmoid(x) where dtype(x) in floats => Swish(x) }'
    expect 0 m.onnxtxt "${NPU[@]}" --unchecked
    lacks out Swish
    expect 0 --explain fuse m.onnxtxt "${NPU[@]}"
    has out 'no item of npu names Swish'
    printf 'accept npu {\n Swish(x, **_)\n where rank(x) == 4 }' >>npu.rules
    expect 0 --explain fuse m.onnxtxt "${NPU[@]}"
    has out 'npu does not accept Swish of float32[2,3]: `rank(x) == 4` is false (npu.rules:5)'
    echo 'accept npu { Swish(x, **_) where rank(x) == 2 and opset() == 24 }' >>npu.rules
    expect 0 m.onnxtxt "${NPU[@]}" --unchecked
    has out Swish
}

test_a_when_holds_rules_back_and_refuses_no_node() {
    basics 'rule fuse [real] { x * Sigmoid(x) where dtype(x) in floats => Swish(x) }' \
        'accept npu { Swish(x, **_) when rank(x) == 4 }'
    swish 24
    expect 0 m.onnxtxt "${NPU[@]}" --unchecked
    lacks out Swish
    expect 0 m.onnxtxt "${NPU[@]}" --unchecked --disable protect_kernels
    has out Swish
    model 24 '(float[3] x) => (float[3] y)' 'y = Swish(x)'
    expect 0 m.onnxtxt "${NPU[@]}" --unchecked
    has out Swish
}

test_the_veto_holds_in_subgraphs_and_functions() {
    basics 'rule fuse [real] { x * Sigmoid(x) where dtype(x) in floats => Swish(x) }' \
        'accept npu { If(*_) }'
    cat >m.onnxtxt <<'END'
<ir_version: 10, opset_import: ["" : 24, "local" : 1]>
g (bool c, float[3] x) => (float[3] y) {
    y = If(c) <then_branch = t () => (float[3] a) { s = Sigmoid(x) a = Mul(x, s) },
               else_branch = e () => (float[3] b) { m = Abs(x) b = local.f(m) }>
}
<domain: "local", opset_import: ["" : 24]>
f (v) => (w) { s = Sigmoid(v) w = Mul(v, s) }
END
    expect 0 m.onnxtxt --no-db --rules npu.rules --unchecked
    same "$(grep -c ' Swish ' out)" 2
    expect 0 m.onnxtxt "${NPU[@]}" --unchecked
    lacks out Swish
}

test_a_runtime_turns_on_its_rules_and_lets_them_write_its_domain() {
    swish 17
    echo 'rule quick [off, real, tags=["onnxruntime"], phase=early] {
        x * Sigmoid(x) where dtype(x) in floats => QuickGelu(x, alpha=1) }' >my.rules
    expect 0 m.onnxtxt --no-db --rules my.rules --unchecked --enable quick
    lacks out QuickGelu
    expect 0 m.onnxtxt --no-db --rules my.rules --unchecked --runtime onnxruntime --verify
    has out com.microsoft.QuickGelu
    has out '"com.microsoft" : 1'
    expect 0 m.onnxtxt --no-db --rules my.rules --unchecked --runtime onnxruntime --prove -o o.onnx
    expect 0 --diff m.onnxtxt o.onnx --no-db
    sed -i s/float/double/g m.onnxtxt
    expect 0 m.onnxtxt --no-db --rules my.rules --unchecked --runtime onnxruntime
    lacks out QuickGelu
}

test_an_unknown_runtime_is_an_error() {
    swish 17
    basics
    expect 2 m.onnxtxt --no-db --rules npu.rules --runtime tpu
    has err "no 'accept' item is named 'tpu'; the runtimes are onnxruntime, npu"
    expect 2 m.onnxtxt "${NPU[@]}" --inplace
}

# moves_to OPSET ARGUMENT...
moves_to() {
    expect 0 m.onnxtxt --no-db "${@:2}"
    has out "\"\" : $1]"
}

test_the_runtime_picks_the_nearest_opset_that_serves() {
    swish 17
    moves_to 17 --runtime onnxruntime
    swish 29
    moves_to 28 --runtime onnxruntime
    has err 'opset 29 -> 28'
    model 23 '(float[3] x) => (float[3] y)' 'r = RandomNormalLike(x) y = Add(x, r)'
    moves_to 21 --runtime onnxruntime
    model 29 '(int8[3] x, float s) => (float[3] y)' 'y = DequantizeLinear(x, s)'
    moves_to 27 --runtime onnxruntime --verify
    local type
    for type in uint8:23 int8:20; do
        model 20 "(${type%:*}[2,2,2] x, float s, ${type%:*} z) => (float[2,2,2] y)" \
            'd = DequantizeLinear(x, s, z) t = Transpose(d) a = Softmax(t) y = Softmax(a)'
        moves_to "${type#*:}" --runtime onnxruntime
    done
    swish 17
    echo 'accept npu for F in [Mul, Sigmoid] { F(*_) where opset() <= 13 }' >npu.rules
    moves_to 13 "${NPU[@]}" --prove
    moves_to 11 "${NPU[@]}" --opset 11
    echo 'accept npu for F in [Mul, Sigmoid] { F(*_) when opset() >= 20 }' >npu.rules
    moves_to 20 "${NPU[@]}"
}

test_onnxruntime_takes_what_it_loads() {
    cat >m.onnxtxt <<'END'
<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3, "com.microsoft" : 1]>
g (string[n] words, float[n,1,h,w] x, float[1,1,3,3] k) => (y, z, text) {
    y = Conv(x, k)
    ids = ai.onnx.ml.LabelEncoder<keys_strings = ["a"], values_floats = [1.0]>(words)
    e = Exp(ids)
    z = com.microsoft.Inverse(e)
    text = Concat<axis = 0>(words, words)
}
END
    expect 0 m.onnxtxt --no-db --runtime onnxruntime
    has err '5 -> 5 nodes'
    sed -i s/Inverse/NoSuchKernel/ m.onnxtxt
    expect 1 m.onnxtxt --no-db --runtime onnxruntime
    has err 'no item of onnxruntime names com.microsoft.NoSuchKernel'
    model 20 '(double[3] x) => (double[3] y)' 'y = Gelu<approximate = "tanh">(x)'
    expect 0 m.onnxtxt --no-db --runtime onnxruntime
    has out Gelu
}

test_the_new_words_stay_names() {
    cat >my.rules <<'END'
def opset(x) { => rank(x) }
def asked(accept) { => accept }
rule accept { Abs(Abs(accept) as opset) when asked(opset(accept) >= 0) => opset }
END
    model 17 '(float[3] x) => (float[3] y)' 'a = Abs(x) y = Abs(a)'
    expect 0 m.onnxtxt --no-db --rules my.rules --unchecked --only accept
    has err '2 -> 1 nodes'
}

test_misuse_is_reported() {
    cat >bad.rules <<'END'
rule r { Abs(x) where opset() > 9 => x }
accept npu { [Abs(x), Neg(x)] }
accept npu { x }
accept npu { "com.*.Blur" }
accept npu { Abs(x) => x }
rule s { If(c) => c }
END
    expect 2 --check bad.rules --no-db
    has err "1:23: error: opset() can stand only in a clause of an 'accept' item"
    has err "2:14: error: an 'accept' item matches a single node"
    has err '3:14: error: a pattern must start with an op'
    has err '4:14: error: name an op as in'
    has err '5:21: error:'
    has err '6:10: error:'
}

test_check_says_which_items_match_nothing() {
    cat >npu.rules <<'END'
accept npu for F in [Relu, Not] { F(x) where dtype(x) == float16 }
accept npu { Conv(x, *_, **_) where rank(x) == 4 and dtype(x) == float16 and opset() < 12 }
accept npu { Gelu(_) where opset() < 20 }
accept npu for F in [Loop, Split, Reshape] { F(*_, **_) }
END
    expect 0 --check npu.rules --no-db
    has err 'npu.rules:1:1: warning: this item of npu seems to match no Not'
    has err 'npu.rules:3:1: warning: this item of npu seems to match no Gelu'
    same "$(grep -c warning err)" 2
}

test_items_are_stored_listed_and_forgotten() {
    swish 24
    basics 'rule npu [off] { Abs(Abs(x) as y) => y }'
    echo 'accept npu { Abs(x) } accept onnxruntime { "com.example.*" }' >more.rules
    expect 0 --compile npu.rules more.rules
    has out '1 rule, 0 ops and 3 accept items of yours'
    expect 0 --compile npu.rules
    same "$(sqlite3 rules.db "select runtime, ops from accepts where origin = 'user' order by 1, 2")" \
        $'npu|Abs\nnpu|Mul,Sigmoid,Abs\nonnxruntime|com.example.*'
    same "$(sqlite3 rules.db "select kind from rules where name in ('npu', 'onnxruntime')")" rule
    expect 0 m.onnxtxt --runtime npu
    expect 0 --list --only more.rules
    has out '--runtime npu'
    has out '    Abs Mul Sigmoid'
    expect 0 --forget more.rules
    has out '1 accept item of'
    expect 0 --forget npu
    expect 2 m.onnxtxt --runtime npu
}

test_items_are_formatted() {
    echo 'accept  npu for F in[Add,Mul]{F(*_,**_)where opset()>=9}' >npu.rules
    expect 0 --fmt npu.rules
    same "$(tr -s ' \n' ' ' <npu.rules)" 'accept npu for F in [Add, Mul] { F(*_, **_) where opset() >= 9 } '
}

run_tests
