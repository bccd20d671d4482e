"""Holds a rewritten model to the promise of the defaults, with onnxruntime as the reference.

The result must load and run wherever the original did, give the same types and shapes, have no NaN
or infinity where the original had a number, keep its quantisers, and differ only by rounding.

What rounding can do is measured on the original alone, by Monte Carlo arithmetic. In a jittered
copy, each operand and result of each float op is off by one unit in the last place, up or down at
random. That is the backward error of a stable algorithm, so it covers any order of a sum, and it is
as large as the graph is ill-conditioned, in float64 too. A node whose result is named `exact...`
loses nothing in the original and gets no jitter, and an output so named must not differ at all.
"""

from collections import Counter
from itertools import count

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array

from .motifs import graphs_in
from .runtime import Feed, Refused, open_session, run

Outputs = list[np.ndarray]
FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
ROUNDING_OPS = set("""Add Attention AveragePool BatchNormalization Cast Conv ConvTranspose Cos Div
    Erf Exp Gelu Gemm GlobalAveragePool HardSigmoid HardSwish InstanceNormalization
    LayerNormalization LeakyRelu Log LogSoftmax MatMul Mean Mul PRelu Pow RMSNormalization
    Reciprocal ReduceL1 ReduceL2 ReduceMean ReduceProd ReduceSum ReduceSumSquare Sigmoid Sin Softmax
    Softplus Sqrt Sub Sum Tanh""".split())
# onnxruntime approximates these to within a unit in the last place of 1, and not of their result.
APPROXIMATED_OPS = {"Cos", "Erf", "Log", "Sigmoid", "Sin", "Softplus", "Tanh"}
TRIALS, SIGNS = 16, 4096
# Both models round, and a kernel may be two units off where the jitter is one.
MARGIN = 4


def jitter(model: onnx.ModelProto) -> onnx.ModelProto:
    """The jittered copy. It has one more input, `signs`, a long list of 1 and -1."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    for graph in graphs_in(bare.graph):  # Stale shapes would mislead onnxruntime's planner.
        for value in [*graph.input, *graph.value_info]:
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()
    model, numbers = onnx.shape_inference.infer_shapes(bare), count()
    graphs = list(graphs_in(model.graph))
    dtypes = {tensor.name: tensor.data_type for graph in graphs for tensor in graph.initializer}
    dtypes |= {value.name: value.type.tensor_type.elem_type for graph in graphs
               for value in [*graph.input, *graph.output, *graph.value_info]}
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"jitter{next(numbers)}"], **attributes))
        return nodes[-1].output[0]

    def number(value: float, dtype: object = np.int64) -> str:
        return add("Constant", value=from_array(np.array(value, dtype)))

    def disturb(name: str, dtype: int, error: str | None = None) -> str:
        """`error` names the field of np.finfo that gives an absolute error besides."""
        limits = np.finfo(helper.tensor_dtype_to_np_dtype(dtype))
        start, one, unit = (number(next(numbers)), number(1, limits.dtype),
                            number(limits.eps, limits.dtype))
        places = add("Range", start, add("Add", start, add("Size", name)), number(1))
        places = add("Reshape", add("Mod", places, number(SIGNS)), add("Shape", name))
        signs = add("Cast", add("Gather", "signs", places), to=dtype)
        moved = add("Mul", name, add("Add", one, add("Mul", signs, unit)))
        if error:
            size = number(getattr(limits, error), limits.dtype)
            moved = add("Add", moved, add("Mul", signs, size))
        return moved

    for graph in reversed(graphs):  # A node is copied with its subgraphs, so they go first.
        nodes.clear()
        for node in graph.node:
            result = node.output[0]
            rounds = (node.op_type in ROUNDING_OPS and dtypes.get(result) in FLOATS
                      and not result.startswith("exact"))
            for i, name in enumerate(node.input if rounds else []):
                if dtypes.get(name) in FLOATS and (node.op_type, i) != ("Pow", 1):
                    node.input[i] = disturb(name, dtypes[name])
            nodes.append(node)
            if rounds:
                node.output[0] = f"jitter{next(numbers)}"
                disturb(node.output[0], dtypes[result],
                        "eps" if node.op_type in APPROXIMATED_OPS else "smallest_subnormal")
                nodes[-1].output[0] = result
        graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output,
                                         graph.initializer))
    model.graph.input.append(helper.make_tensor_value_info("signs", TensorProto.FLOAT, [SIGNS]))
    return model


def distance(wanted: np.ndarray, got: np.ndarray) -> float:
    """The largest difference where the original has a number."""
    if wanted.shape != got.shape:
        return np.inf
    finite = np.isfinite(wanted)
    differences = np.abs(wanted[finite].astype(np.longdouble) - got[finite])
    return float(np.nan_to_num(differences, nan=np.inf, posinf=np.inf).max(initial=0))


def has_empty(feed: Feed) -> bool:
    return not all(value.size for value in feed.values())


def rounding_errors(model: onnx.ModelProto, feeds: list[Feed], wanted: list[Outputs]) -> np.ndarray:
    """For each output, the most that jitter moves it."""
    session, rng = open_session(jitter(model)), np.random.default_rng(0)
    errors = np.zeros(len(model.graph.output))
    for feed, outputs in zip(feeds, wanted, strict=True):
        for _ in range(0 if has_empty(feed) else TRIALS):
            moved = run(session, {**feed, "signs": rng.choice(np.float32([-1, 1]), SIGNS)})
            errors = np.maximum(errors, list(map(distance, outputs, moved)))
    return errors


def reference(model: onnx.ModelProto, feeds: list[Feed]) -> tuple[list[Feed], list[Outputs]]:
    """The feeds on which onnxruntime runs the model, and the outputs for them."""
    try:
        session = open_session(model)
    except Refused:
        return [], []
    kept, outputs = [], []
    for feed in feeds:
        try:
            outputs.append(run(session, feed))
            kept.append(feed)
        except Refused:
            continue
    return kept, outputs


def refusal_when_optimised(model: onnx.ModelProto) -> str | None:
    try:
        open_session(model, optimised=True)
    except Refused as refusal:
        return f"optimised: {refusal}"
    return None


def quantisers(model: onnx.ModelProto) -> Counter[str]:
    """Those on which an output depends."""
    found: Counter[str] = Counter()
    needed = {output.name for output in model.graph.output}
    for node in reversed(model.graph.node):
        if needed.isdisjoint(node.output):
            continue
        for graph in graphs_in(helper.make_graph([node], "", [], [])):
            needed.update(output.name for output in graph.output)
            needed.update(name for inner in graph.node for name in inner.input if name)
            found.update(inner.op_type for inner in graph.node
                         if inner.op_type in ("QuantizeLinear", "DequantizeLinear"))
    return found


def find_fault(model: onnx.ModelProto, feeds: list[Feed], wanted: list[Outputs],
               result: onnx.ModelProto, judge_rounding: bool = True) -> str | None:
    """How the result breaks the promise, as "kind: detail". `reference` gives the feeds."""
    try:
        session = open_session(result)
        got = [run(session, feed) for feed in feeds]
    except Refused as refusal:
        return f"refused: {refusal}"
    if (fault := refusal_when_optimised(result)) and not refusal_when_optimised(model):
        return fault
    # Where no QuantizeLinear is left, they were folded and not merged.
    lost, left = quantisers(model) - quantisers(result), quantisers(result)
    if lost["DequantizeLinear"] or (lost["QuantizeLinear"] and left["QuantizeLinear"]):
        return f"quantisers: it has lost {dict(lost)}"
    # onnxruntime joins an empty tensor whose other sizes do not fit, and returns unwritten memory.
    joins = any(node.op_type.startswith("Concat") for graph in graphs_in(model.graph)
                for node in graph.node)
    rounding = None
    for i, output in enumerate(model.graph.output):
        for feed, old, new in zip(feeds, wanted, got, strict=True):
            a, b = old[i], new[i]
            if (a.dtype, a.shape) != (b.dtype, b.shape):
                return f"shape: {output.name} is {b.dtype}{b.shape}, not {a.dtype}{a.shape}"
            if joins and feed is not feeds[0] and has_empty(feed):
                continue
            if (error := distance(a, b)) == np.inf:
                return f"not finite: {output.name} is {b.ravel()[:8]}, not {a.ravel()[:8]}"
            if error and (a.dtype.kind != "f" or output.name.startswith("exact")):
                return f"discrete: {output.name} is {b.ravel()[:8]}, not {a.ravel()[:8]}"
            # Jitter would move the last op by more than this, so most graphs need none.
            largest = distance(a, np.zeros_like(a))
            if error and judge_rounding and error > np.finfo(a.dtype).eps * largest:
                rounding = rounding_errors(model, feeds, wanted) if rounding is None else rounding
                if error > MARGIN * rounding[i]:
                    return (f"values: {output.name} is off by {error:.3g}, "
                            f"and rounding moves it by {rounding[i]:.3g}")
    return None
