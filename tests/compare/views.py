"""Holds the ops that move and select elements against onnxruntime, on seeded random graphs.

Kernels: one node with random shapes and parameters runs in both, and the results must agree.
Inference: a chain of nodes over symbolic sizes is rewritten, which replaces its Shape nodes by what
was inferred. At sizes from 0 up, the rewritten model must give what the original gives.

Usage: views.py [SEED [ROUNDS]]
"""

import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Array = np.ndarray[Any, Any]
PROGRAM = os.environ.get("REWRITE", "./rewrite")
LARGEST = 2**63 - 1


class Graph:
    """A model under construction, with the random choices that make it."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(self.random.getrandbits(32))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.feeds: dict[str, Array] = {}

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def shape(self, least_rank: int = 1, least_size: int = 1) -> list[int]:
        return [self.between(least_size, 5) for _ in range(self.between(least_rank, 4))]

    def axes(self, rank: int) -> list[int]:
        chosen = self.random.sample(range(rank), self.between(1, rank))
        return [axis - self.pick(0, rank) for axis in chosen]

    def feed(self, array: Array) -> str:
        name = f"x{len(self.inputs)}"
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, dtype, array.shape))
        self.feeds[name] = array
        return name

    def data(self, shape: Sequence[int], dtype: Any = np.float32) -> str:
        if np.issubdtype(dtype, np.floating):
            return self.feed(self.numbers.uniform(-1.5, 1.5, shape).astype(dtype))
        return self.feed(self.numbers.integers(-100, 100, shape).astype(dtype))

    def any_data(self, shape: Sequence[int]) -> str:
        return self.data(shape, self.pick(np.float32, np.float64, np.int32, np.uint8))

    def indices(self, shape: Sequence[int], size: int) -> Array:
        return np.asarray(self.numbers.integers(-size, size, shape))

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def parameter(self, values: Any, dtype: Any = np.int64) -> str:
        """A constant, or else an input that is known only when the model runs."""
        if self.between(0, 2):
            return self.constant(values, dtype)
        return self.feed(np.array(values, dtype))

    def several(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [f"v{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, 1, *inputs, **attributes)[0]

    def model(self, outputs: Sequence[str]) -> onnx.ModelProto:
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "g", self.inputs, ports, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


# ---- Kernels


def transpose(g: Graph) -> None:
    shape = [g.pick(0, 1, 2, 3, 3, 40) for _ in range(g.between(1, 4))]
    g.node("Transpose", g.any_data(shape), perm=g.random.sample(range(len(shape)), len(shape)))


def bound(g: Graph) -> int:
    return int(g.pick(g.between(-7, 7), g.between(-2, 2), g.pick(LARGEST - 1, -LARGEST - 1)))


def slice_(g: Graph) -> None:
    shape = g.shape(least_size=0)
    axes = g.axes(len(shape))
    steps = [g.pick(1, 1, 2, 3, -1, -2) for _ in axes]
    lists = [[bound(g) for _ in axes], [bound(g) for _ in axes], axes, steps]
    g.node("Slice", g.any_data(shape), *map(g.parameter, lists))


def pad(g: Graph) -> None:
    shape = [g.between(4, 6) for _ in range(g.between(1, 3))]
    axes = g.axes(len(shape))
    mode = g.pick("constant", "edge", "reflect", "wrap")
    pads = g.parameter([g.between(-1, 2) for _ in axes * 2])
    g.node("Pad", g.data(shape), pads, g.parameter(7, np.float32), g.parameter(axes), mode=mode)


def layout(g: Graph) -> None:
    shape = g.shape(least_size=0)
    axis = g.between(0, len(shape) - 1)
    op = g.pick("Concat", "Expand", "Tile", "Split", "Trilu", "NonZero")
    if op == "Concat":
        parts = [[*shape[:axis], g.between(0, 3), *shape[axis + 1 :]] for _ in range(3)]
        g.node(op, *map(g.data, parts), axis=axis)
    elif op == "Expand":
        x = g.any_data([g.pick(1, size) for size in shape[axis:]])
        g.node(op, x, g.parameter([g.pick(1, size) for size in shape]))
    elif op == "Tile":
        g.node(op, g.any_data(shape), g.parameter([g.between(0, 3) for _ in shape]))
    elif op == "Split":
        count = g.between(1, 3)
        g.several(op, count, g.any_data(shape), axis=axis, num_outputs=count)
    elif op == "Trilu":
        g.node(op, g.data([3, *shape]), g.parameter(g.between(-4, 4)), upper=g.pick(0, 1))
    else:
        g.node(op, g.feed(g.indices(shape, 1)))


def index(g: Graph) -> None:
    shape = g.shape()
    axis = g.between(0, len(shape) - 1)
    within = [g.between(1, size + 2 * (i == axis)) for i, size in enumerate(shape)]
    op = g.pick("Gather", "GatherElements", "ScatterElements", "GatherND", "ScatterND")
    x, reduction = g.data(shape), g.pick("add", "mul", "max", "min")
    if op == "Gather":
        g.node(op, x, g.feed(g.indices(g.shape(0, 0)[:2], shape[axis])), axis=axis)
    elif op == "GatherElements":
        g.node(op, x, g.feed(g.indices(within, shape[axis]).astype(np.int32)), axis=axis)
    elif op == "ScatterElements":
        places = g.feed(g.indices(within, shape[axis]))
        g.node(op, x, places, g.data(within), axis=axis, reduction=reduction)
    else:
        batch = g.between(0, axis) if op == "GatherND" else 0
        lead = shape[:batch] + g.shape(0)[:2]
        places = g.feed(np.stack([g.indices(lead, size) for size in shape[batch : axis + 1]], -1))
        if op == "GatherND":
            g.node(op, x, places, batch_dims=batch)
        else:
            g.node(op, x, places, g.data(lead + shape[axis + 1 :]), reduction=reduction)


def resize(g: Graph) -> None:
    mode = g.pick("nearest", "linear", "cubic")
    transform = g.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric")
    transform = g.pick(transform, transform, "align_corners")
    scales, sizes = "", ""
    if g.pick(True, False):
        scales = g.parameter([1, 1, g.pick(0.5, 0.6, 1.5, 2), g.pick(0.7, 1, 2.4, 3)], np.float32)
    else:
        sizes = g.parameter([1, 2, g.between(1, 12), g.between(1, 12)])
    g.node(
        "Resize",
        g.data([1, 2, g.between(4, 10), g.between(4, 10)]),
        "",
        scales,
        sizes,
        mode=mode,
        coordinate_transformation_mode=transform,
        nearest_mode=g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        exclude_outside=g.pick(0, 1) if mode == "cubic" else 0,
    )


def einsum(g: Graph) -> None:
    sizes = {letter: g.between(1, 4) for letter in "abcde"}
    terms = ["".join(g.random.choices("abcde", k=g.between(0, 3))) for _ in range(g.between(1, 3))]
    used = sorted(set("".join(terms)))
    dots = g.pick("", "...")
    result = g.pick("", "->" + dots + "".join(g.random.sample(used, g.between(0, len(used)))))
    dtype = g.pick(np.float32, np.int64)
    shapes = [[g.pick(1, 2)] * bool(dots) + [sizes[letter] for letter in term] for term in terms]
    equation = ",".join(dots + term for term in terms) + result
    g.node("Einsum", *(g.data(shape, dtype) for shape in shapes), equation=equation or "->")


def recurrent(g: Graph) -> None:
    op, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, ways = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    steps, batch, width, hidden = (g.between(1, 4) for _ in range(4))
    shapes = [[steps, batch, width], [ways, gates * hidden, width], [ways, gates * hidden, hidden]]
    optional: list[Callable[[], str]] = [
        lambda: g.data([ways, 2 * gates * hidden]),
        lambda: g.feed(g.numbers.integers(1, steps + 1, [batch]).astype(np.int32)),
        lambda: g.data([ways, batch, hidden]),
        lambda: g.data([ways, batch, hidden]),
        lambda: g.data([ways, 3 * hidden]),
    ]
    inputs = [g.data(shape) for shape in shapes]
    inputs += [make() if g.pick(True, False) else "" for make in optional[: 5 if gates == 4 else 3]]
    extra = {1: {}, 3: {"linear_before_reset": g.pick(0, 1)}, 4: {"input_forget": g.pick(0, 1)}}
    attributes = extra[gates] | g.pick({}, {"clip": 0.8})
    g.several(op, 2 + gates // 4, *inputs, direction=direction, hidden_size=hidden, **attributes)


def grid_sample(g: Graph) -> None:
    mode = g.pick("nearest", "linear", "cubic")
    rank = 2 if mode == "cubic" else g.pick(2, 3)
    x = g.data([2, 3] + [g.between(2, 5) for _ in range(rank)])
    grid = g.data([2] + [g.between(1, 3) for _ in range(rank)] + [rank])
    padding = g.pick("zeros", "border", "reflection")
    g.node("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=g.pick(0, 1))


def quantize(g: Graph) -> None:
    shape = g.shape()
    axis, block = g.between(0, len(shape) - 1), g.pick(0, 0, 2)
    blocks = [-(-size // 2) if i == axis else size for i, size in enumerate(shape)]
    each = blocks if block else g.pick([], [shape[axis]])
    dtype = g.pick(np.uint8, np.int8, np.int16)
    scale = g.feed(np.asarray(g.numbers.uniform(0.005, 0.1, each), np.float32))
    op, x = g.pick(("QuantizeLinear", np.float32), ("DequantizeLinear", dtype))
    g.node(op, g.data(shape, x), scale, g.data(each, dtype), axis=axis, block_size=block)


def miscellany(g: Graph) -> None:
    shape = g.shape()
    axis = g.between(-len(shape), len(shape) - 1)
    op = g.pick("Unique", "OneHot", "Compress", "Range", "Det", "DFT", "NonMaxSuppression")
    if op == "Unique":
        x = g.feed(g.indices(shape, 1))
        g.several(op, 4, x, sorted=g.pick(0, 1), **g.pick({}, {"axis": axis}))
    elif op == "OneHot":
        g.node(op, g.feed(g.indices(shape, 5)), g.parameter(4), g.data([2]), axis=axis)
    elif op == "Compress":
        keep = g.feed(g.indices([shape[axis]], 1) == 0)
        g.node(op, g.data(shape), keep, **g.pick({}, {"axis": axis}))
    elif op == "Range":
        numbers, dtype = [g.between(-9, 9), g.between(-9, 9), g.pick(-3, 1, 2)], g.pick("i4", "f4")
        g.node(op, *(g.parameter(number, dtype) for number in numbers))
    elif op == "Det":
        g.node(op, g.data([*shape, shape[-1]]))
    elif op == "DFT":
        x = g.data([2, *shape, g.pick(1, 2)])
        length, along = g.parameter(g.between(2, 6)), g.parameter(axis % len(shape) + 1)
        g.node(op, x, length, along, inverse=g.pick(0, 1))
    else:
        limits = [g.parameter([3]), g.parameter([0.2], np.float32), g.parameter([0], np.float32)]
        g.node(op, g.data([2, 9, 4]), g.data([2, 3, 9]), *limits[: g.between(1, 3)])


KERNELS = [transpose, slice_, pad, layout, index, resize, einsum, recurrent, grid_sample]
KERNELS += [quantize, miscellany]


def run_onnxruntime(model: onnx.ModelProto, feeds: dict[str, Array]) -> list[Array] | None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return list(session.run(None, feeds))
    except Exception:  # noqa: BLE001 - its errors share no narrower class.
        return None


def agree(got: Sequence[Array] | None, wanted: Sequence[Array]) -> bool:
    return got is not None and all(
        a.dtype == b.dtype and a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-4)
        for a, b in zip(got, wanted, strict=True)
    )


def run_rewrite(*arguments: str | Path) -> str:
    """The error, or "" if there was none."""
    command = [PROGRAM, "--no-db", *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return f"status {run.returncode}: {run.stderr}" if run.returncode else ""


def check_kernel(g: Graph, folder: Path) -> str | None:
    """The fault, or "" if there is none, or None if onnxruntime has no answer."""
    outputs = list(g.nodes[-1].output)
    model = g.model(outputs)
    wanted = run_onnxruntime(model, g.feeds)
    if wanted is None:
        return None
    onnx.save(model, folder / "model.onnx")
    for i, (name, array) in enumerate(g.feeds.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"input_{i}.pb")
    places: list[str | Path] = ["--inputs", folder, "--outputs", folder]
    if error := run_rewrite("--run", folder / "model.onnx", "--target", "reference", *places):
        return error
    files = [folder / f"output_{i}.pb" for i in range(len(outputs))]
    got = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    return "" if agree(got, wanted) else f"got {got}\nnot {wanted}"


# ---- Inference


def some_size(g: Graph, x: str) -> str:
    """A vector of one entry, computed from the sizes of x or of the input."""
    size = g.node("Gather", g.node("Shape", g.pick(x, "x")), g.constant([g.between(0, 1)]))
    change = g.pick(None, None, ("Sub", 1), ("Add", 1), ("Mul", 2), ("Mul", -1))
    return g.node(change[0], size, g.constant([change[1]])) if change else size


def entry(g: Graph, x: str, number: int) -> str:
    return some_size(g, x) if g.pick(True, False) else g.constant([number])


def extend_chain(g: Graph, x: str) -> str:
    """Adds an op that takes and gives a matrix."""
    axis = g.between(0, 1)
    op = g.pick("Reshape", "Reshape", "Slice", "Slice", "Expand", "Concat", "Split", "Range", "Add")
    if op in ("Reshape", "Expand"):
        entries = [entry(g, x, g.pick(-1, -1, 0, 2) if op == "Reshape" else 1) for _ in range(2)]
        return g.node(op, x, g.node("Concat", *entries, axis=0))
    if op == "Slice":
        start, step = entry(g, x, g.between(-3, 3)), g.pick(1, 1, 1, 2, -1)
        end = entry(g, x, g.pick(bound(g), LARGEST if step > 0 else -LARGEST - 1))
        return g.node(op, x, start, end, g.constant([axis]), g.constant([step]))
    if op == "Concat":
        # Only with itself: onnxruntime would join an empty tensor of any shape.
        return g.node(op, x, x, axis=axis)
    if op == "Split":
        return g.several(op, 2, x, axis=axis, num_outputs=2)[g.between(0, 1)]
    if op == "Add":
        return g.node(op, x, "x")
    ends = [g.node("Squeeze", entry(g, x, g.between(-1, 3))) for _ in range(2)]
    steps = g.node("Cast", g.node(op, *ends, g.constant(g.pick(1, 2, -1))), to=1)
    return g.node("Unsqueeze", steps, g.constant([axis]))


def check_inference(g: Graph, folder: Path) -> str | None:
    dims = g.pick(["A", "B"], ["A", "B"], ["A", "A"], ["A", 4], [2, "B"])
    g.inputs.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, dims))
    y = "x"
    for _ in range(g.between(1, 3)):
        y = extend_chain(g, y)
    model = g.model([g.node("Shape", y), y])
    examples = []
    for a, b in [(0, 0), (0, 3), (2, 0), (1, 1), (1, 4), (4, 1), (2, 2), (3, 5), (6, 2)]:
        shape = [{"A": a, "B": b}.get(size, size) for size in dims]
        feeds = {"x": g.numbers.uniform(size=shape).astype(np.float32)}
        if (wanted := run_onnxruntime(model, feeds)) is not None:
            examples.append((feeds, wanted))
    if not examples:
        return None
    onnx.save(model, folder / "model.onnx")
    if error := run_rewrite(folder / "model.onnx", "-o", folder / "out.onnx"):
        return error
    rewritten = onnx.load(folder / "out.onnx")
    for feeds, wanted in examples:
        if not agree(run_onnxruntime(rewritten, feeds), wanted):
            return f"at {feeds['x'].shape} this differs:\n{onnx.printer.to_text(rewritten)}"
    return ""


def main() -> int:
    seed = sys.argv[1] if len(sys.argv) > 1 else "0"
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 80
    onnxruntime.set_default_logger_severity(4)
    compared: Counter[str] = Counter()
    faults = 0
    makers = [*KERNELS, None, None, None, None]
    for number, make in enumerate(makers * rounds):
        g = Graph(f"{seed}/{number}")
        with tempfile.TemporaryDirectory() as folder:
            if make:
                make(g)
            fault = (check_kernel if make else check_inference)(g, Path(folder))
        compared[make.__name__ if make else "inference"] += fault is not None
        if fault:
            faults += 1
            print(f"FAULT in case {number}:\n{onnx.printer.to_text(g.model([]).graph)}\n{fault}\n")
    print(f"{compared.total()} graphs compared, {faults} faults: {dict(compared)}")
    return 1 if faults or min(compared.values()) == 0 else 0


if __name__ == "__main__":
    sys.exit(main())
