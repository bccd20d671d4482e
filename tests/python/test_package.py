"""What docs/python.md promises. install.sh runs this against the installed wheel."""

import json
import os
import pickle
import pydoc
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_rewrite as rw
import pytest
from onnx import numpy_helper
from onnx_rewrite import _protos

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
BERT = EXAMPLES / "tiny_bert.onnx"
RIGHT = "rule odd_sine [real] { Sin(-x) => -Sin(x) }"
WRONG = "\nrule even_sine { Sin(-x) => Sin(x) }"
X = np.arange(6, dtype=np.float32).reshape(2, 3)
# One field of each wire type, with numbers that ONNX does not use.
UNKNOWN = bytes.fromhex("e00607 e9060102030405060708 f206026869 fb06 0801 fc06 850701020304")


def parse(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]> g ' + graph)


def sine(body: str = "n = Neg(x) y = Sin(n)") -> onnx.ModelProto:
    return parse(f"(float[N,3] x) => (float[N,3] y) {{ {body} }}")


def weighted() -> onnx.ModelProto:
    """One weight is folded, and the other stays as it is."""
    model = parse("(float[2,128] x) => (float[2,128] y)"
                  "{ t = Transpose(v) p = MatMul(x, t) r = Relu(p) y = MatMul(r, w) }")
    for seed, name in enumerate("vw"):
        weight = np.random.default_rng(seed).standard_normal((128, 128), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def weights(model: onnx.ModelProto) -> list[bytes]:
    return sorted(tensor.raw_data for tensor in model.graph.initializer)


def command(*words: str | Path) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([sys.executable, "-m", "onnx_rewrite", *words], capture_output=True,
                          text=True)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


# ---- Rewriting


def test_every_form_of_a_model_gives_the_commands_result() -> None:
    assert command(BERT, "-o", "out.onnx", "--no-db").returncode == 0
    assert rw.rewrite(BERT).to_bytes() == Path("out.onnx").read_bytes()
    wanted, proto = onnx.load("out.onnx"), onnx.load(BERT)
    for model in (proto, BERT.read_bytes(), bytearray(BERT.read_bytes()), BERT, str(BERT)):
        result = rw.rewrite(model)
        assert onnx.load_from_string(result.to_bytes()) == result.model == wanted
        assert result.nodes_after < result.nodes_before and result.fired["constant_folding"] > 0
    assert proto == onnx.load(BERT)
    assert os.listdir() == ["out.onnx"]


def test_rules_are_texts_or_paths() -> None:
    Path("{odd}.rules").write_text(RIGHT)
    for rules in (RIGHT, [RIGHT], "{odd}.rules", Path("."), iter([Path("{odd}.rules")])):
        assert rw.rewrite(sine(), rules=rules).fired["odd_sine"] == 1


def test_keywords_are_the_long_options() -> None:
    result = rw.rewrite(sine(), rules=RIGHT, opset=21, shape={"x": (5, 3)}, verify=True,
                        exact=False, db=None, trace=True, loop_limit=1e6)
    assert result.model.opset_import[0].version == 21
    assert result.model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 5
    assert "odd_sine" in result.trace[0]
    assert not rw.rewrite(sine(), rules=RIGHT, disable=["constant_folding", "odd_sine"]).fired
    with pytest.raises(rw.UsageError, match="did you mean '--opset'"):
        rw.rewrite(sine(), opsett=21)
    with pytest.raises(ValueError, match="NUL"):
        rw.rewrite("m.onnx\0more")
    with pytest.raises(TypeError, match="GraphProto"):
        rw.rewrite(sine().graph)  # type: ignore[arg-type]


def test_values_may_come_from_numpy() -> None:
    result = rw.rewrite(sine(), opset=np.array(21), prove=np.True_, shape={"x": [None, 3]})
    assert (result.model.opset_import[0].version, result.proof) == (21, "proved")
    assert result.model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "N"


def test_no_argument_is_silently_ignored() -> None:
    for call, cause in (
            (lambda: rw.run(sine(), X, verify=True), "--verify has no effect on a run"),
            (lambda: rw.run(sine(), X, runtime="onnxruntime"), "--runtime has no effect"),
            (lambda: rw.prove(sine(), sine(), exact=True), "--exact has no effect on a comparison"),
            (lambda: rw.diff(sine(), sine(), output="o.onnx"), "--output has no effect"),
            (lambda: rw.check(RIGHT, opset=21), "--opset has no effect on a check"),
            (lambda: rw.explain("identity", sine(), prove=True), "--prove has no effect"),
            (lambda: rw.rewrite(sine(), steps=2), "--steps has no effect"),
            (lambda: rw.rewrite(sine(), inputs=[X]), "--inputs has no effect without --verify"),
            (lambda: rw.rewrite(BERT, base_dir="."), "base_dir= is for a model in memory"),
            (lambda: rw.rewrite(sine(), only=[]), "only= is empty"),
            (lambda: rw.rewrite(sine(), keep=()), "keep= is empty"),
            (lambda: rw.rewrite(weighted(), grad="y", wrt=[]), "wrt= is empty"),
            (lambda: rw.check(Path().glob("*.rules")), "the list of rules is empty")):
        with pytest.raises(rw.UsageError, match=cause):
            call()
    assert not rw.rewrite(sine(), rules=[], disable=[], shape={}).fired


def test_output_is_the_commands_option() -> None:
    printed = command(BERT, "-o", "wanted.onnx", "--no-db", "--format", "json").stdout
    wanted = onnx.load("wanted.onnx")
    result = rw.rewrite(BERT, output="-")
    assert result.report == json.loads(printed) and result.model == wanted
    with pytest.warns(rw.RewriteWarning, match="written as binary"):
        assert rw.rewrite(BERT, output="out.json").model == wanted
    with pytest.warns(UserWarning, match="onnxtxt"):  # This one is onnx's.
        assert rw.diff(rw.rewrite(BERT, output="out.ONNXTXT").model, wanted)
    with pytest.raises(rw.ModelError, match="drawing"):
        rw.rewrite(sine(), output="out.dot").to_bytes()
    with pytest.raises(rw.WriteError):
        rw.rewrite(sine(), output="absent/out.onnx", db="new.db")
    assert rw.rewrite(sine(), db="new.db").report["run"] == 1


def test_a_result_never_gives_a_later_calls_model() -> None:
    first, second = (rw.rewrite(sine(f"y = {op}(x)"), output="out.onnx") for op in ("Sin", "Cos"))
    assert second.model.graph.node[0].op_type == "Cos"
    with pytest.raises(rw.ModelError, match="replaced"):
        first.to_bytes()


def test_only_db_opens_a_database(monkeypatch: pytest.MonkeyPatch) -> None:
    Path("rules.db").write_text("This is not a database.")
    monkeypatch.setenv("REWRITE_DB", "rules.db")
    assert rw.rewrite(sine()).report["run"] is None
    assert rw.rewrite(sine(), db=Path("new.db")).report["run"] == 1
    with pytest.raises(rw.DatabaseError):
        rw.rewrite(sine(), db="rules.db")


def test_a_result_outlives_its_file() -> None:
    onnx.save(weighted(), "m.onnx")
    result = rw.rewrite("m.onnx")
    with open("m.onnx", "wb") as file:
        file.write(result.to_bytes())
    assert onnx.load("m.onnx") == rw.rewrite(weighted()).model


def test_external_data() -> None:
    wanted = weights(rw.rewrite(weighted()).model)
    os.mkdir("old")
    onnx.save(weighted(), "old/m.onnx", save_as_external_data=True, location="weights")
    bare = onnx.load("old/m.onnx", load_external_data=False)
    assert weights(rw.rewrite("old/m.onnx").model) == wanted
    assert weights(rw.rewrite(bare, base_dir="old", verify=True).model) == wanted
    assert weights(rw.rewrite(onnx.load("old/m.onnx")).model) == wanted
    saved = rw.rewrite(bare, base_dir="old", output="new.onnx")
    assert saved.data_file == "new.onnx.data" and weights(saved.model) == wanted
    with pytest.raises(rw.ModelError, match="'weights' cannot be found.*base_dir"):
        rw.rewrite(bare)
    with pytest.raises(rw.WriteError, match="external data"):
        rw.rewrite(bare, base_dir="old", output="old/weights")


@pytest.mark.parametrize("options", [{}, {"level": "none"}, {"prove": True}])
def test_weights_that_go_apart_come_back_in_place(options: dict[str, Any]) -> None:
    model = parse("(float[2,128] x, float[128,128] d) => (float[2,128] y, float[256,128] z,"
                  " float[16384] f, float[2,64] h) <int64[1] s = {-1}, int64[1] a = {0},"
                  " int64[1] b = {128}> { t = Transpose(v) p = MatMul(x, t) q = MatMul(p, w)"
                  " r = MatMul(q, twin) y = MatMul(r, d) z = DequantizeLinear(packed, scale)"
                  " f = Reshape(flat, s) half = Slice(tall, a, b) h = MatMul(x, half) }")
    shapes = dict.fromkeys(["v", "unused", "w", "d", "flat"], (128, 128)) | {"tall": (256, 64)}
    tensors, rng = model.graph.initializer, np.random.default_rng(0)
    for name, shape in shapes.items():
        tensors.append(numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
        tensors[-1].doc_string = f"This follows the data of {name}."
    tensors.add(name="twin", dims=[128, 128], data_type=1, raw_data=tensors[5].raw_data)
    tensors.add(name="scale", data_type=1, float_data=[0.5])
    tensors.add(name="packed", dims=[256, 128], data_type=22, raw_data=rng.bytes(1 << 14))
    model.opset_import[0].version = 21
    before = model.SerializeToString()
    wanted = rw.rewrite(before, **options)
    assert rw.rewrite(model, **options).model == wanted.model
    rw.rewrite(model, output="out.onnx", **options)
    assert Path("out.onnx").read_bytes() == wanted.to_bytes()
    assert model.SerializeToString() == before
    tensors[5].raw_data = b"short"
    with pytest.raises(rw.ModelError, match="'w'.* it has 5 bytes of data"):
        rw.rewrite(model)


@pytest.mark.parametrize(("dtype", "shape"), [
    (np.float16, (45001, 100)), (np.float32, (100, 22001)), (np.float64, (11001, 100))])
def test_tied_weights_are_compared_to_the_last_element(dtype: type, shape: tuple[int, int]) -> None:
    """They take several bands and blocks, of which the last are not whole."""
    table: Any = np.random.default_rng(0).random(shape).astype(dtype)
    name = {2: "float16", 4: "float", 8: "double"}[table.itemsize]
    for place in (None, (-1, -1), (-1, 0), (0, -1)):
        other = table.T.copy()
        if place:
            other[place] += 1
        model = parse(f"(int64[N] ids) => ({name}[N,{shape[0]}] y)"
                      "{ e = Gather(table, ids) y = MatMul(e, w) }")
        model.graph.initializer.extend(map(numpy_helper.from_array, (table, other), ("table", "w")))
        onnx.save(model, "m.onnx")
        for source in (model, "m.onnx"):
            assert len(rw.rewrite(source).model.graph.initializer) == (2 if place else 1)


def test_the_pieces_of_a_model_are_protobufs(monkeypatch: pytest.MonkeyPatch) -> None:
    model = weighted()
    model.graph.initializer.append(numpy_helper.from_array(np.ones(1 << 20, np.float32), "large"))
    model.doc_string = "Größe"
    for message in (model, model.graph, model.graph.initializer[0]):
        message.MergeFromString(UNKNOWN)
    monkeypatch.setattr(_protos, "LARGEST_MESSAGE", 32)
    for each in (model, onnx.ModelProto(), onnx.ModelProto(ir_version=3)):
        assert _protos.encode(each) == each.SerializeToString()
        assert _protos.decode(memoryview(_protos.encode(each))) == each


@pytest.mark.skipif("LARGE" not in os.environ, reason="it takes 9 GB; set LARGE to run it")
def test_a_model_proto_of_over_two_gigabytes() -> None:
    size = 750_000_000
    model = parse("(int64 i) => (uint8 a, uint8 b, uint8 c) { j = Identity(i)"
                  " a = Gather(w0, j) b = Gather(w1, j) c = Gather(w2, j) }")
    for i in range(3):
        tensor = model.graph.initializer.add(name=f"w{i}", dims=[size], data_type=2)
        tensor.raw_data = bytes([i]).rjust(size, b"\7")
    result = rw.rewrite(model)
    assert result.nodes_after == 3
    assert [t.raw_data[size - 2:] for t in result.model.graph.initializer] == [
        b"\7\0", b"\7\1", b"\7\2"]


# ---- Failures


def test_an_error_has_its_place_and_its_cause() -> None:
    with pytest.raises(rw.RuleSourceError) as caught:
        rw.check("\nrule r { Sinn(x) => x }")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line, error.column) == ("<rules>", 2, 10)
    assert "Sinn" in error.message and "^" in error.detail
    assert str(error).startswith("<rules>:2:10: ")
    with pytest.raises(rw.RuleFailsError, match="even_sine is refuted(.|\n)*x = float"):
        rw.rewrite(sine(), rules=WRONG, output="out.onnx")
    with pytest.raises(rw.DiffersError):
        rw.rewrite(sine(), rules=WRONG, unchecked=True, verify=True, output="out.onnx")
    with pytest.raises(rw.ModelError, match="absent.onnx: .*No such file"):
        rw.rewrite("absent.onnx")
    with pytest.raises(rw.ModelError, match="empty"):
        rw.rewrite(onnx.ModelProto())
    assert not os.listdir()


def test_a_warning_points_at_the_caller() -> None:
    with pytest.warns(rw.RewriteWarning, match="no rule to check") as caught:
        assert rw.check("# Nothing yet.\n") == []
    assert caught[0].filename == __file__


def test_ctrl_c_ends_a_call_that_has_released_the_gil() -> None:
    endless = parse("""(float[2] x) => (float[2] y) <bool yes = {1}> {
        y = Loop("", yes, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Identity(c) w = Sin(v) }> }""")
    threads = threading.active_count()
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        rw.run(endless, target="reference", loop_limit=1e18)
    for thread in threading.enumerate()[threads:]:
        thread.join(60)
    assert threading.active_count() == threads
    assert rw.diff(sine(), sine())


def test_threads_share_nothing() -> None:
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda opset: rw.rewrite(sine(), opset=opset), range(18, 24))
    assert [result.model.opset_import[0].version for result in results] == list(range(18, 24))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Python warns of this very danger.
def test_a_child_can_call_though_another_thread_was_calling_at_the_fork() -> None:
    model, done = sine().SerializeToString(), threading.Event()
    rw.rewrite(model)

    def keep_calling() -> None:
        while not done.is_set():
            rw.rewrite(model)

    thread = threading.Thread(target=keep_calling)
    thread.start()
    try:
        for _ in range(20):
            time.sleep(0.002)
            if not (child := os.fork()):
                signal.alarm(30)
                try:
                    os._exit(rw.rewrite(model).nodes_after)
                finally:
                    os._exit(1)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    finally:
        done.set()
        thread.join()


# ---- The other operations


def test_check() -> None:
    right, wrong = rw.check([RIGHT, WRONG])
    assert right and (right.name, right.verdict, right.repair) == ("odd_sine", "proved", None)
    assert not wrong and (wrong.verdict, wrong.file, wrong.line) == ("refuted", "<rules 2>", 2)
    assert "x = float" in str(wrong)


def test_z3_is_that_of_z3_solver() -> None:
    rw.check(RIGHT)
    loaded = {line.split()[-1] for line in open("/proc/self/maps") if "libz3" in line}
    assert [path.endswith("/z3/lib/libz3.so") for path in loaded] == [True]


def test_diff() -> None:
    assert rw.diff(sine(), sine("s = Sin(x) y = Neg(s)"))
    different = rw.diff(sine(), sine("y = Sin(x)"))
    assert not different and "differ" in different.detail and different.report["first"]
    assert rw.diff(sine("y = Abs(x)"), sine("y = Relu(x)"), inputs=[X])


def test_prove() -> None:
    assert rw.prove(sine(), sine()).proof == "proved"
    assert rw.prove(sine(), sine("y = Cos(x)")).proof == "refuted"
    unknown = rw.prove(sine("y = Sin(x)"), sine("t = Tan(x) c = Cos(x) y = Mul(t, c)"))
    assert not unknown and unknown.proof == "unknown" and "rule piece_1" in unknown.detail
    assert rw.rewrite(sine(), prove=True).proof == "proved"
    with pytest.raises(rw.UnprovedError):
        rw.rewrite(sine("y = Sin(x)"), rules="rule r { Sin(x) => Tan(x) * Cos(x) }",
                   unchecked=True, prove=True)


def test_what_a_runtime_does_not_accept() -> None:
    rules = "accept r for F in [Sin, Div] { F(*_) }"
    with pytest.raises(rw.UnacceptedError, match="its definition needs Max") as raised:
        rw.rewrite(sine("s = Sin(x) y = Relu(s)"), rules=rules, runtime="r")
    assert [(left.node, left.op) for left in raised.value.nodes] == [("y", "Relu")]
    lowered = rw.rewrite(sine("y = Reciprocal(x)"), rules=rules, runtime="r")
    assert lowered.fired == {"op_expansion": 1}


def test_a_repair_passes() -> None:
    wrong, = rw.check("rule most { -Max(-a, -b) => Min(a, b) }")
    assert wrong.verdict == "refuted" and wrong.repair
    assert [(rule.name, rule.passed) for rule in rw.check(wrong.repair)] == [("most", True)]


def test_explain() -> None:
    found = rw.explain("odd_sine", sine("s = Sin(x) n = Neg(s) y = Sin(n)"), rules=RIGHT)
    assert (found.firings, len(found.matches), len(found.misses)) == (1, 1, 1)


def test_run() -> None:
    for inputs in ({"x": X}, [X], X, [np.asfortranarray(X)], [X.astype(">f4")]):
        result = rw.run(sine(), inputs)
        np.testing.assert_allclose(result.outputs["y"], np.sin(-X), rtol=1e-6)
        assert result.fits and result.cycles
    assert rw.run(sine(), X[:0], target="reference").outputs["y"].shape == (0, 3)
    scalar = rw.run(parse("(int64 i) => (int64 j) { j = Neg(i) }"), [np.int64(3)]).outputs["j"]
    assert (scalar.shape, scalar.dtype, scalar) == ((), np.int64, -3)
    for wrong, cause in (({"x": X.astype(float)}, "float64"), ({"z": X}, "no input 'z'"),
                         ({}, "no tensor for input 'x'")):
        with pytest.raises(rw.RewriteError, match=cause):
            rw.run(sine(), wrong)


@pytest.mark.parametrize("name", ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2FNUZ", "INT4", "UINT4"])
@pytest.mark.parametrize("size", [1, 3, 6])
def test_run_takes_and_gives_types_that_numpy_lacks(name: str, size: int) -> None:
    number, values = getattr(onnx.TensorProto, name), X.ravel()[:size] + 1
    values *= 1 if name == "UINT4" else -1
    model = parse(f"({name.lower()}[N] a, float[N] b) => (float[N] y, {name.lower()}[N] z)"
                  f"{{ y = Cast<to=1>(a) z = Cast<to={number}>(b) }}")
    model.opset_import[0].version = 21
    narrow = values.astype(onnx.helper.tensor_dtype_to_np_dtype(number))
    y, z = rw.run(model, [narrow, values], target="reference").outputs.values()
    assert z.dtype == narrow.dtype and y.tolist() == z.astype("f").tolist() == values.tolist()


def test_run_names_what_is_no_array_of_numbers() -> None:
    model = parse('(float[2,3] x) => (seq(float[2,3]) s, string[1] t, float[2,3] y) { y = Neg(x)'
                  ' s = SequenceConstruct(x) t = Constant<value = string[1] {"a"}>() }')
    with pytest.warns(rw.RewriteWarning, match="output '[st]' is left out") as caught:
        assert list(rw.run(model, X, target="reference").outputs) == ["y"]
    assert len(caught) == 2
    with pytest.raises(rw.UsageError, match="this TensorProto gives one of object"):
        rw.run(sine(), [numpy_helper.from_array(X)])  # type: ignore[list-item]


def test_training_saves_the_model_as_it_was_given() -> None:
    model = parse("(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    result = rw.run(model, [np.array([3, -4], "f")], grad="y", optimizer="Adam(rate=0.5)", steps=2,
                    output="trained.onnx")
    trained = onnx.load("trained.onnx")
    assert trained.graph.node == model.graph.node
    saved = numpy_helper.to_array(trained.graph.initializer[0])
    for weight in result.outputs["Updated___w"], saved:
        np.testing.assert_allclose(weight, [0, 3], atol=1e-4)
    with pytest.raises(rw.UsageError, match="needs --optimizer"):
        rw.run(sine(), X, output="nothing.onnx")
    with pytest.raises(rw.WriteError):  # Before the training, which would take days.
        rw.run(model, grad="y", sgd=1e-9, steps=2_000_000_000, output="absent/trained.onnx")


def test_pytest_gets_one_test_for_each_rule() -> None:
    os.mkdir("rules")
    Path("rules/sine.rules").write_text(RIGHT + WRONG + """
        rule most { -Max(-a, -b) => Min(a, b) }
        rule sums [real] { CumSum(-x, axis) => -CumSum(x, axis) }""")
    Path("test_rules.py").write_text(
        'from onnx_rewrite.testing import rule_tests\n\n'
        'test_rule = rule_tests("rules", require="proved")\n')
    printed = subprocess.run([sys.executable, "-m", "pytest", "-v"], capture_output=True, text=True)
    assert printed.returncode == 1
    for part in ("[odd_sine] PASSED", "[even_sine] FAILED", "rules/sine.rules:2: ", "x = float",
                 "in its place:\nrule most", "weaker than require='proved'"):
        assert part in printed.stdout


def test_help_describes_the_attributes() -> None:
    for result in (rw.Rewritten, rw.Verdict, rw.Comparison, rw.Explanation, rw.Execution):
        described = pydoc.getdoc(result).partition("Attributes:")[2]
        assert all(name in described for name in result.__annotations__ if name[0] != "_")


def test_the_command_keeps_its_exit_statuses() -> None:
    Path("wrong.rules").write_text(WRONG)
    assert command("--version").stdout == f"rewrite {rw.__version__}\n"
    assert command("--check", "wrong.rules").returncode == 1
