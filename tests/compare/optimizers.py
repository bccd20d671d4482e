#!/usr/bin/env python3
"""Hold each optimiser against NumPy over 20 steps, and check the models that training saves.

The references follow the papers and PyTorch's documentation, and share nothing with the rules.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Array = npt.NDArray[np.float64]
State = dict[str, Array]
Update = Callable[[Array, Array, State, int], Array]

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("REWRITE", str(ROOT / "rewrite"))
STEPS = 20
# Eleven, so that an alphabetical order would show. The last is smaller, as in an epoch.
BATCHES = [8] * 10 + [5]
TOLERANCES = {"float32": 5e-6, "float16": 2e-3}
DECOMPOSITIONS = "SGD0Decompose,SGD1Decompose,SGD2Decompose,AdamDecompose,AdaptiveDecompose"
MODEL = """<ir_version: 10, opset_import: ["" : 18]>
fit (TYPE[n,4] x, TYPE[n,3] y) => (TYPE loss) {
    p = MatMul(x, w)  s = Add(p, b)  t = Tanh(s)  e = Sub(t, y)  q = Mul(e, e)
    loss = ReduceMean<keepdims = 0>(q)
}"""


def sgd(w: Array, g: Array, state: State, t: int, rate: float = 1e-3, momentum: float = 0,
        dampening: float = 0, nesterov: float = 0, weight_decay: float = 0) -> Array:
    g = g + weight_decay * w
    if momentum:
        state["v"] = g if t == 1 else momentum * state["v"] + (1 - dampening) * g
        g = g + momentum * state["v"] if nesterov else state["v"]
    return w - rate * g


def moments(g: Array, state: State, t: int, beta1: float, beta2: float, epsilon: float) -> Array:
    m = state["m"] = beta1 * state.get("m", 0 * g) + (1 - beta1) * g
    v = state["v"] = beta2 * state.get("v", 0 * g) + (1 - beta2) * g**2
    return np.asarray(m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + epsilon))


def adam(w: Array, g: Array, state: State, t: int, rate: float = 1e-3, beta1: float = 0.9,
         beta2: float = 0.999, epsilon: float = 1e-8, weight_decay: float = 0) -> Array:
    return w - rate * moments(g + weight_decay * w, state, t, beta1, beta2, epsilon)


def adamw(w: Array, g: Array, state: State, t: int, rate: float = 1e-3,
          weight_decay: float = 0.01) -> Array:
    return w * (1 - rate * weight_decay) - rate * moments(g, state, t, 0.9, 0.999, 1e-8)


def lamb(w: Array, g: Array, state: State, t: int, rate: float = 1e-3,
         weight_decay: float = 0) -> Array:
    u = moments(g, state, t, 0.9, 0.999, 1e-6) + weight_decay * w
    size, step = float(np.linalg.norm(w)), float(np.linalg.norm(u))
    return w - rate * (size / step if size and step else 1) * u


def adagrad(w: Array, g: Array, state: State, _: int, rate: float = 0.01, weight_decay: float = 0,
            initial: float = 0) -> Array:
    g = g + weight_decay * w
    state["s"] = state.get("s", np.full_like(g, initial)) + g**2
    return np.asarray(w - rate * g / (np.sqrt(state["s"]) + 1e-10))


def rmsprop(w: Array, g: Array, state: State, _: int, rate: float = 0.01, alpha: float = 0.99,
            momentum: float = 0, centered: float = 0, weight_decay: float = 0) -> Array:
    g = g + weight_decay * w
    square = state["s"] = alpha * state.get("s", 0 * g) + (1 - alpha) * g**2
    mean = state["m"] = alpha * state.get("m", 0 * g) + (1 - alpha) * g
    spread = np.sqrt(square - mean**2 if centered else square) + 1e-8
    state["v"] = momentum * state.get("v", 0 * g) + g / spread
    return w - rate * state["v"]


REFERENCES: dict[str, Callable[..., Array]] = {
    "SGD": sgd, "Adam": adam, "AdamW": adamw, "LAMB": lamb, "Adagrad": adagrad, "RMSProp": rmsprop}
CASES: list[tuple[str, dict[str, float]]] = [(name, {}) for name in REFERENCES] + [
    ("SGD", {"rate": 0.1, "weight_decay": 0.1}),
    ("SGD", {"rate": 0.1, "momentum": 0.9}),
    ("SGD", {"rate": 0.1, "momentum": 0.8, "nesterov": 1, "weight_decay": 0.05}),
    ("SGD", {"rate": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("Adam", {"rate": 0.02, "beta1": 0.8, "beta2": 0.9, "epsilon": 0.01, "weight_decay": 0.1}),
    ("AdamW", {"rate": 0.02, "weight_decay": 0.3}),
    ("LAMB", {"rate": 0.05, "weight_decay": 0.1}),
    ("Adagrad", {"rate": 0.1, "initial": 0.1, "weight_decay": 0.1}),
    ("RMSProp", {"alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1}),
    ("RMSProp", {"alpha": 0.9, "centered": 1}),
    ("RMSProp", {"alpha": 0.9, "centered": 1, "momentum": 0.5}),
]


def run(*arguments: object) -> str:
    return subprocess.run([PROGRAM, "--no-db", *map(str, arguments)], check=True, text=True,
                          stdout=subprocess.PIPE, timeout=300).stdout


def session(path: Path) -> onnxruntime.InferenceSession:
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options)


def weights_of(path: Path) -> State:
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def make_problem(folder: Path, dtype: str) -> list[State]:
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL.replace("TYPE", dtype.removesuffix("32")))
    model.graph.initializer.extend([
        numpy_helper.from_array(random.normal(0, 0.5, (4, 3)).astype(dtype), "w"),
        numpy_helper.from_array(np.zeros(3, dtype), "b")])
    onnx.save(model, folder / "model.onnx")
    batches = [{"x": random.normal(0, 1, (n, 4)).astype(dtype),
                "y": random.uniform(-1, 1, (n, 3)).astype(dtype)} for n in BATCHES]
    for number, batch in enumerate(batches):
        (data := folder / f"test_data_set_{number}").mkdir(exist_ok=True)
        for index, array in enumerate(batch.values()):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"input_{index}.pb")
    return batches


def train_in_numpy(weights: State, batches: list[State], update: Update) -> State:
    w, b = (weights[name].astype(np.float64) for name in "wb")
    states: list[State] = [{}, {}]
    for step in range(STEPS):
        x, y = batches[step % len(batches)].values()
        t = np.tanh(x @ w + b)
        slope = 2 * (t - y) * (1 - t * t) / t.size
        w, b = (update(w, x.T @ slope, states[0], step + 1),
                update(b, slope.sum(0), states[1], step + 1))
    return {"w": w, "b": b}


def train_in_onnxruntime(path: Path, batches: list[State], steps: int = STEPS) -> State:
    step = session(path)
    names = [output.name for output in step.get_outputs() if output.name.startswith("Updated___")]
    carried: State = {}
    for number in range(steps):
        results = step.run(names, batches[number % len(batches)] | carried)
        carried = {name.removeprefix("Updated___"): value
                   for name, value in zip(names, results, strict=True)}
    return carried


def check_optimizers(folder: Path, dtype: str) -> int:
    batches = make_problem(folder, dtype)
    model, out = folder / "model.onnx", folder / "out.onnx"
    failures, worst = 0, 0.0
    for name, attributes in CASES:
        call = f"{name}({', '.join(f'{key}={value}' for key, value in attributes.items())})"
        wanted = train_in_numpy(weights_of(model), batches, partial(REFERENCES[name], **attributes))
        training = [model, "--grad", "loss", "--optimizer", call, "-o", out]
        run(*training)
        results = {"onnxruntime": train_in_onnxruntime(out, batches)}
        for way in ["--target=reference", "--target=gc200", "--disable=inplace",
                    f"--enable={DECOMPOSITIONS}"]:
            run("--run", *training, "--steps", STEPS, "--inputs", folder, way)
            results[way] = weights_of(out)
        for way, got in results.items():
            error = float(np.max([np.abs(got[key] - wanted[key]).max() for key in wanted]))
            worst = max(worst, error)
            if not error <= TOLERANCES[dtype]:
                print(f"FAIL {call} in {dtype}, {way}: off by {error:.2g}")
                failures += 1
    print(f"{len(CASES)} optimisers in {dtype}: the largest error of a weight is {worst:.2g}")
    return failures


def without_data(path: Path) -> onnx.ModelProto:
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for field in "raw_data", "int32_data", "float_data", "external_data":
            tensor.ClearField(field)
    return model


def check_saved_as_given(folder: Path) -> None:
    """Equal weights, a transposed one and a table that is read twice must each keep their place."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "mine" : 1], doc_string: "Kept.">
        g (int64[n] i) => (float loss) {
            e = Gather(table, i)  t = Transpose(a)  p = MatMul(e, t)  q = mine.Twice(p)
            r = MatMul(q, b)  u = Transpose(table)  s = MatMul(r, u)  same = Identity(s)
            loss = ReduceL2<keepdims = 0>(same)
        }
        <domain: "mine", opset_import: ["" : 18]> Twice (x) => (y) { y = Add(x, x) }""")
    helper.set_model_props(model, {"author": "someone"})
    random = np.random.default_rng(0)
    square = random.normal(0, 1, (4, 4)).astype(np.float32)
    arrays = {"table": random.normal(0, 1, (50, 4)).astype(np.float32), "a": square, "b": square,
              "unused": square}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in arrays.items())
    model.graph.initializer[0].doc_string = "Kept too."
    given, saved = folder / "given.onnx", folder / "saved.onnx"
    onnx.save(model, given, save_as_external_data=True, size_threshold=200, location="given.data")
    run("--run", given, "--grad", "loss", "--sgd", 0.01, "--shape", "n=3", "--outputs",
        folder / "outputs", "-o", saved)
    assert without_data(saved) == without_data(given)
    outputs = {t.name: numpy_helper.to_array(t)
               for t in map(onnx.load_tensor, (folder / "outputs").iterdir())}
    for name, array in weights_of(saved).items():
        gradient = outputs[f"Gradient___{name}"]
        assert gradient.any() == (name != "unused")
        np.testing.assert_allclose(array, arrays[name] - 0.01 * gradient, atol=1e-6)
    session(saved).run(None, {"i": np.arange(7)})


def check_example(folder: Path) -> None:
    saved = folder / "trained.onnx"
    log = run("--run", ROOT / "examples/transformer.onnxtxt", "--grad", "loss", "--optimizer",
              "Adam(rate=0.02)", "--steps", 100, "-o", saved)
    losses = [float(line.split()[4]) for line in log.splitlines() if line.startswith("step ")]
    assert len(losses) == 100 and losses[0] > 1.5 and max(losses[-10:]) < 0.2, losses
    assert weights_of(saved)["wq"].dtype == np.float16
    trained = session(saved)
    runs = [trained.run(["tokens", "guess"], {}) for _ in range(10)]
    accuracy = np.mean([tokens[:, ::-1] == guess for tokens, guess in runs])
    print(f"the example's loss falls from {losses[0]:.2f} to {losses[-1]:.3f}, and onnxruntime "
          f"finds it {accuracy:.1%} right")
    assert accuracy > 0.95
    run(ROOT / "examples/transformer.onnxtxt", "--grad", "loss", "--optimizer", "Adam(rate=0.02)",
        "-o", saved)
    carried = train_in_onnxruntime(saved, [{}], 100)
    assert session(saved).run(["loss"], carried)[0] < 0.2


def check_recomputed_file(folder: Path) -> None:
    """onnxruntime fuses a Gemm with its activation, and then refuses any hint on that."""
    weights = ", ".join(f"float[4,4] w{i}" for i in range(6))
    layers = " ".join(f"p{i} = Gemm(t{i}, w{i}, b) t{i + 1} = Tanh(p{i})" for i in range(6))
    source, saved = folder / "layers.onnxtxt", folder / "layers.onnx"
    source.write_text('<ir_version: 10, opset_import: ["" : 18]> '
                      f"g (float[64,4] t0, float[4] b, {weights}) => (float[64,4] t6) {{{layers}}}")
    random = np.random.default_rng(0)
    feeds = {"t0": random.random((64, 4), np.float32), "b": random.random(4, np.float32)}
    feeds |= {f"w{i}": random.random((4, 4), np.float32) - 0.5 for i in range(6)}
    results = []
    for options in ([], ["--recompute"]):
        run(source, "--grad", "t6", "--wrt", "b", *options, "-o", saved)
        results.append(session(saved).run(["Gradient___b"], feeds)[0])
    assert sum(node.op_type == "Tanh" for node in onnx.load(saved).graph.node) > 6
    np.testing.assert_allclose(results[1], results[0], rtol=1e-4)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        failures = sum(check_optimizers(Path(name), dtype) for dtype in TOLERANCES)
        check_saved_as_given(Path(name))
        check_recomputed_file(Path(name))
        check_example(Path(name))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
