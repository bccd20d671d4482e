#!/usr/bin/env python3
"""Hold the gradient of every weight against directional differences through onnxruntime.

The training graph runs in onnxruntime too, which shows that it is standard ONNX. Arguments name
other models to try.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Array = npt.NDArray[np.float32]
Feeds = dict[str, Array]

# Each step changes the loss by about this part of its scale, or is this part of the weight's norm
# if that is less. Smaller steps drown in float32 rounding, and larger ones cross too many kinks.
LOSS_CHANGE = 1e-3
WEIGHT_CHANGE = 2e-2
TOLERANCE = 2e-2
ROUNDING = 3e-7


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def draw_inputs(model: onnx.ModelProto, random: np.random.Generator) -> Feeds:
    feeds = {}
    for info in model.graph.input:
        shape = [dim.dim_value or 3 for dim in info.type.tensor_type.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        if dtype.kind == "f":
            feeds[info.name] = random.standard_normal(shape).astype(dtype)
        else:
            feeds[info.name] = random.integers(int("mask" in info.name), 2, shape).astype(dtype)
    return feeds


def add_loss(model: onnx.ModelProto, feeds: Feeds, random: np.random.Generator) -> None:
    """Weight the output at random: a plain sum after a normalisation hardly depends on anything."""
    output = model.graph.output[0]
    shape = session(model).run([output.name], feeds)[0].shape
    mix = numpy_helper.from_array(random.standard_normal(shape).astype(np.float32))
    model.graph.node.extend([helper.make_node("Constant", [], ["loss_mix"], value=mix),
                             helper.make_node("Mul", [output.name, "loss_mix"], ["loss"])])
    model.graph.output.append(helper.make_tensor_value_info("loss", onnx.TensorProto.FLOAT, shape))


def find_gradients(model: onnx.ModelProto, weights: list[str], feeds: Feeds, folder: Path) -> Feeds:
    onnx.save(model, folder / "forward.onnx")
    subprocess.run([os.environ.get("REWRITE", "./rewrite"), folder / "forward.onnx", "--no-db",
                    "--grad", "loss", "--wrt", ",".join(weights), "-o", folder / "training.onnx"],
                   check=True, stdout=subprocess.DEVNULL)
    training = onnx.load(folder / "training.onnx")
    onnx.checker.check_model(training, full_check=True)
    names = [output.name for output in training.graph.output[len(model.graph.output):]]
    values = session(training).run(names, feeds)
    return {name.removeprefix("Gradient___"): value
            for name, value in zip(names, values, strict=True)}


def norm(values: Array) -> float:
    return float(np.linalg.norm(values.astype(np.float64)))


def check_weight(forward: onnxruntime.InferenceSession, feeds: Feeds, name: str, gradient: Array,
                 scale: float, random: np.random.Generator) -> float:
    """The larger error, in units of what is allowed, along the gradient and along a random line."""
    weight, size = feeds[name], norm(gradient)
    step = WEIGHT_CHANGE * (norm(weight) or 1)
    step = min(step, LOSS_CHANGE * scale / size) if size else step
    worst = 0.0
    for line in (gradient, random.standard_normal(weight.shape).astype(np.float32)):
        if not norm(line):
            continue
        move = np.float32(step / norm(line)) * line
        ends = [np.asarray(weight + move), np.asarray(weight - move)]
        above, below = (forward.run(["loss"], {**feeds, name: end})[0] for end in ends)
        measured = float(np.sum(above.astype(np.float64) - below))
        predicted = float(np.sum(gradient.astype(np.float64) * (ends[0] - ends[1])))
        allowed = TOLERANCE * 2 * step * size + 10 * ROUNDING * scale
        worst = max(worst, abs(measured - predicted) / allowed)
    return worst if np.isfinite(gradient).all() else np.inf


def check_model(path: Path, folder: Path) -> bool:
    random = np.random.default_rng(0)
    model = onnx.load(path)
    feeds = draw_inputs(model, random)
    add_loss(model, feeds, random)
    weights = [t for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT]
    gradients = find_gradients(model, [weight.name for weight in weights], feeds, folder)
    assert list(gradients) == [weight.name for weight in weights]
    for weight in weights:
        feeds[weight.name] = numpy_helper.to_array(weight)
        model.graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    forward = session(model)
    scale = norm(forward.run(["loss"], feeds)[0])
    errors = {name: check_weight(forward, feeds, name, gradient, scale, random)
              for name, gradient in gradients.items()}
    wrong = [name for name, error in errors.items() if not error <= 1]
    print(f"{path.stem}: {len(errors)} weights, largest error {max(errors.values()):.2f} of the "
          f"tolerance{', wrong: ' + ' '.join(wrong) if wrong else ''}", flush=True)
    return not wrong


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="gradients-") as name:
        folder = Path(name)
        paths = [Path(word) for word in sys.argv[1:]]
        if not paths:
            skeletons = [f"tests/graphs/models/{stem}.skeleton.xz" for stem in ("mlp", "resnet18")]
            subprocess.run([sys.executable, "tests/support/fill_models.py", name, *skeletons],
                           check=True, stdout=subprocess.DEVNULL)
            paths = [folder / "mlp.onnx", Path("examples/tiny_bert.onnx"), folder / "resnet18.onnx"]
        return int(not all([check_model(path, folder) for path in paths]))


if __name__ == "__main__":
    sys.exit(main())
