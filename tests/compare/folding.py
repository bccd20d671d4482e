#!/usr/bin/env python3
"""Hold constant folding and shape folding against onnxruntime, one node at a time.

Each case is a random node whose operands mix ordinary numbers with the edge values of their type.
It is tried twice: on constants, and on graph inputs with the Shape of its result read too. Where
onnxruntime runs the node, it must give the same for the rewritten model. So a node on which
`rewrite` and onnxruntime disagree must be left alone; and to keep that from being the answer to
everything, every op must be folded in some case.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

OPSET = 23
INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1
FLOATS = ["float32", "float32", "float64", "float16"]
NUMBERS = [*FLOATS, "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
TOLERANCE = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}  # Times the largest value.
AUTO_PADS = ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@dataclass
class Case:
    """A node. Its first `data` inputs become graph inputs when its shape is read."""

    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    data: int = 1
    opset: int = OPSET


class Draw:
    """The random choices of one op's cases."""

    def __init__(self, op: str, seed: int) -> None:
        self.op, self.rng = op, np.random.default_rng([seed, zlib.crc32(op.encode())])

    def pick(self, *items: Any) -> Any:
        return items[self.rng.integers(len(items))]

    def ints(self, count: int, low: int, high: int) -> list[int]:
        return [int(n) for n in self.rng.integers(low, high + 1, count)]

    def int(self, low: int, high: int) -> Any:
        return self.ints(1, low, high)[0]

    def flags(self, *names: str) -> dict[str, Any]:
        return {name: self.int(0, 1) for name in names}

    def shape(self, least: Any = 1, most: Any = 3) -> list[Any]:
        return [self.pick(1, 2, 2, 3, 3, 4, 5, 5, 9, 0) for _ in range(self.int(least, most))]

    def axis(self, x: np.ndarray) -> Any:
        return self.int(-x.ndim, x.ndim - 1)

    def dtype(self, operand: Any = 0) -> str:
        """A type that ONNX allows for an operand of the op."""
        schema = onnx.defs.get_schema(self.op, OPSET)
        allowed = schema.inputs[min(operand, len(schema.inputs) - 1)].types
        spelling = {"float32": "float", "float64": "double"}
        return str(self.pick(*(name for name in [*NUMBERS, "bool"]
                               if f"tensor({spelling.get(name, name)})" in allowed)))

    def plain(self, shape: Any, dtype: str = "float32") -> np.ndarray:
        if dtype in FLOATS:
            return np.array(self.rng.integers(-12, 13, shape) / self.pick(4, 4, 7), dtype)
        low = 0 if dtype[0] in "ub" else -5
        return np.array(self.rng.integers(low, 2 if dtype == "bool" else 6, shape), dtype)

    def tensor(self, shape: Any, dtype: str | None = None) -> np.ndarray:
        """Ordinary numbers, half of the time with one edge value among them."""
        x = self.plain(shape, dtype := dtype or self.dtype())
        if dtype == "bool" or self.pick(True, False):
            return x
        if dtype in FLOATS:
            edge = self.pick(np.nan, np.nan, np.inf, -np.inf, 0.0, -0.0, 300.0, -300.0, 0.5, 6e4)
        else:
            top, bottom = np.iinfo(dtype).max, np.iinfo(dtype).min
            edge = self.pick(0, top, top - 1, bottom + 1, top // 3, 8 * x.itemsize, 70)
        x[self.rng.random(x.shape) < self.pick(0.3, 0.3, 1)] = edge
        return x

    def moderate(self, shape: Any) -> np.ndarray:
        """Without large finite numbers, for ops in which they cancel and leave only rounding."""
        x = self.tensor(shape)
        return np.where(np.isfinite(x), x.clip(-4, 4), x)

    def window(self, count: Any) -> dict[str, Any]:
        window = {"kernel_shape": self.ints(count, 1, 3), "strides": self.ints(count, 1, 3),
                  "dilations": self.ints(count, 1, self.pick(1, 2)),
                  "auto_pad": self.pick(*AUTO_PADS)}
        if window["auto_pad"] == "NOTSET":
            window["pads"] = [self.int(0, k - 1) for k in 2 * window["kernel_shape"]]
        return window


MAKERS: dict[str, Callable[[Draw], Case]] = {}


def cases_of(ops: str) -> Callable[[Callable[[Draw], Case]], None]:
    return lambda maker: MAKERS.update(dict.fromkeys(ops.split(), maker))


def i64(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


@cases_of("""Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Floor HardSwish
          Identity IsNaN Log Mish Neg NonZero Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Size
          Softplus Softsign Sqrt Tan Tanh Gelu Selu""")
def unary(d: Draw) -> Case:
    return Case([d.tensor(d.shape(0, 2))])


@cases_of("Celu Elu HardSigmoid LeakyRelu ThresholdedRelu Shrink IsInf")
def activation(d: Draw) -> Case:
    value = d.pick(0.0, 0.5, 1.0, -1.5)
    special = {"Shrink": {"bias": value, "lambd": d.pick(0.0, 1.5)},
               "IsInf": d.flags("detect_negative", "detect_positive")}
    return Case([d.tensor(d.shape())], special.get(d.op, {"alpha": value}))


@cases_of("""Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
          LessOrEqual Greater GreaterOrEqual Max Min Sum Mean PRelu""")
def binary(d: Draw) -> Case:
    a = d.tensor(shape := d.shape(0, 2))
    b = d.tensor(d.pick(shape, shape[1:], []), d.dtype(1) if d.op == "Pow" else a.dtype.name)
    special = {"Mod": {"fmod": int(a.dtype.kind == "f" or d.int(0, 1))},
               "BitShift": {"direction": d.pick("LEFT", "RIGHT")}}
    return Case([a, b], special.get(d.op, {}), data=2)


@cases_of("Where")
def where(d: Draw) -> Case:
    a = d.tensor(shape := d.shape(), d.dtype(1))
    return Case([d.tensor(shape), a, d.tensor([], a.dtype.name)], data=3)


@cases_of("Cast CastLike")
def cast(d: Draw) -> Case:
    x = d.tensor(d.shape(), d.pick(d.dtype(), "float32"))
    like = d.plain([], d.pick(*NUMBERS, "bool"))
    to = helper.np_dtype_to_tensor_dtype(like.dtype)
    return Case([x], {"to": to}) if d.op == "Cast" else Case([x, like])


@cases_of("Clip")
def clip(d: Draw) -> Case:
    x = d.tensor(d.shape())
    return Case([x, *(d.pick(None, d.tensor([], x.dtype.name)) for _ in range(2))])


@cases_of("""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
          ReduceProd ReduceSum ReduceSumSquare""")
def reduction(d: Draw) -> Case:
    x = d.tensor(d.shape())
    return Case([x, d.pick(None, i64([]), i64([d.axis(x)]), i64([d.axis(x)]))],
                d.flags("keepdims", "noop_with_empty_axes"))


@cases_of("ArgMax ArgMin Softmax LogSoftmax Hardmax Flatten LpNormalization")
def along_axis(d: Draw) -> Case:
    x = d.tensor(d.shape())
    more = d.flags("keepdims", "select_last_index") if "Arg" in d.op else {}
    more |= {"p": d.int(1, 2)} if "Lp" in d.op else {}
    return Case([x], {"axis": d.axis(x), **more}, opset=OPSET if more else d.pick(11, OPSET))


@cases_of("TopK")
def top_k(d: Draw) -> Case:
    axis = d.axis(x := d.tensor(d.shape()))
    return Case([x, i64([d.int(0, x.shape[axis])])],
                {"axis": axis, **d.flags("largest", "sorted")}, 2)


@cases_of("CumSum")
def cumulative(d: Draw) -> Case:
    return Case([x := d.tensor(d.shape()), i64(d.axis(x))], d.flags("exclusive", "reverse"))


@cases_of("Unique")
def unique(d: Draw) -> Case:
    x = d.tensor([n or 1 for n in d.shape()])  # An empty tensor crashes onnxruntime.
    return Case([x], d.flags("sorted") | d.pick({}, {"axis": d.axis(x)}), 4)


@cases_of("Slice")
def slices(d: Draw) -> Case:
    x, far = d.tensor(d.shape()), [INT64_MAX, INT32_MAX, -INT64_MAX - 1, -INT32_MAX - 1]
    start, end = (d.pick(d.int(-7, 7), d.int(-7, 7), d.pick(*far)) for _ in range(2))
    axis, step = d.axis(x), d.pick(1, 2, -1, -1, -3, INT32_MAX)
    return Case([x, *(i64([n]) for n in (start, end, axis, step))])


@cases_of("Pad")
def pad(d: Draw) -> Case:
    x = d.tensor(d.shape(1, 2))
    pads = i64(d.ints(2 * x.ndim, d.pick(0, -2), d.pick(1, 2, 6)))
    return Case([x, pads, d.pick(None, d.tensor([], x.dtype.name))],
                {"mode": d.pick("constant", "edge", "reflect", "wrap")})


@cases_of("Reshape Expand Tile Squeeze Unsqueeze Trilu")
def by_integers(d: Draw) -> Case:
    x = d.tensor(d.shape(2, 3))
    given = {"Reshape": d.pick([0, -1], [-1], [x.shape[-1], -1], [0, 0, -1], x.shape[::-1]),
             "Expand": [d.int(0, 2), *(d.pick(1, n, 0) for n in x.shape)],
             "Tile": d.ints(x.ndim, 0, 2), "Trilu": d.pick(-9, -1, 0, 1, 9),
             "Squeeze": d.pick([], [d.axis(x)]), "Unsqueeze": d.pick([], [d.axis(x)])}
    flag = {"Reshape": d.flags("allowzero"), "Trilu": d.flags("upper")}
    return Case([x, i64(given[d.op])], flag.get(d.op, {}))


@cases_of("Shape Transpose EyeLike Det")
def matrix(d: Draw) -> Case:
    shape = d.shape(2, 2)
    special = {"Shape": {"start": d.int(-4, 4), "end": d.int(-4, 4)},
               "EyeLike": {"k": d.int(-3, 3)}}
    return Case([d.tensor([shape[0] % 4] * 2 if d.op == "Det" else shape)], special.get(d.op, {}))


@cases_of("Concat")
def concat(d: Draw) -> Case:
    axis = d.axis(x := d.tensor(shape := d.shape()))
    shape[axis] = d.int(0, 2)
    return Case([x, d.tensor(shape, x.dtype.name)], {"axis": axis}, data=2)


@cases_of("Split")
def split(d: Draw) -> Case:
    x, count = d.tensor(d.shape()), d.int(1, 4)
    return Case([x], {"axis": d.axis(x), "num_outputs": count}, count)


@cases_of("Gather GatherElements ScatterElements GatherND ScatterND")
def indexing(d: Draw) -> Case:
    x = d.tensor(d.shape())
    axis = 0 if "ND" in d.op else d.axis(x)
    shape = [d.int(0, 3), 1] if "ND" in d.op else [d.int(min(n, 1), n) for n in x.shape]
    reach = x.shape[axis] + d.pick(0, 0, 0, 1)
    indices = d.rng.integers(-reach, max(reach, 1), shape)
    attributes = {} if "ND" in d.op else {"axis": axis}
    if "Gather" in d.op:
        return Case([x, indices], attributes)
    updates = d.tensor([shape[0], *x.shape[1:]] if "ND" in d.op else shape, x.dtype.name)
    return Case([x, indices, updates],
                attributes | {"reduction": d.pick("none", "add", "mul", "max", "min")})


@cases_of("Compress")
def compress(d: Draw) -> Case:
    x = d.tensor(d.shape())
    return Case([x, d.plain([d.int(0, 5)], "bool")], d.pick({}, {"axis": d.axis(x)}))


@cases_of("OneHot")
def one_hot(d: Draw) -> Case:
    x = d.tensor(d.shape(), d.pick("int64", "float32"))
    depth = np.array(d.pick(1, 3, 4.5), x.dtype)
    return Case([x, depth, d.tensor([2], d.pick("int64", "float32"))], {"axis": d.axis(x)})


@cases_of("ReverseSequence")
def reverse_sequence(d: Draw) -> Case:
    x = d.tensor(d.shape(2, 3))
    return Case([x, i64(d.ints(x.shape[1], 0, x.shape[0]))])


@cases_of("Range")
def ranges(d: Draw) -> Case:
    if (dtype := d.dtype()) not in FLOATS:
        return Case([d.plain([], dtype) for _ in range(3)], data=0)
    start, delta = d.pick(0, 0.1, 1, -2.7, 1000), d.pick(0.1, 0.3, -0.7, 1, 0.25, 1 / 3)
    limit = start + delta * d.pick(0, 3, 7, 10, 10.5, 2000)
    return Case([np.array(n, dtype) for n in (start, limit, delta)], data=0)


@cases_of("ConstantOfShape")
def constant_of_shape(d: Draw) -> Case:
    value = numpy_helper.from_array(d.tensor([1], d.pick(*NUMBERS)))
    return Case([i64(d.shape(0))], {"value": value}, data=0)


@cases_of("MatMul Gemm Einsum MatMulInteger")
def product(d: Draw) -> Case:
    m, k, n = d.shape(3, 3)
    k = k or int(d.op == "MatMulInteger")  # For 0, onnxruntime leaves the result uninitialised.
    a = d.tensor([m, k])
    b = d.tensor([k, n], a.dtype.name)
    if d.op == "Gemm":
        return Case([a, b, d.pick(None, *[d.tensor([n], a.dtype.name)] * 3)],
                    {"alpha": d.pick(0.0, 1.0, 0.5), "beta": d.pick(0.0, 1.0, -2.0)}, data=2)
    equation = d.pick("ij,jk", "ij,jk->ki", "ij,jk->", "...j,jk->...k", "ij,kl->il")
    return Case([a, b], {"equation": equation} if d.op == "Einsum" else {}, data=2)


@cases_of("Conv ConvTranspose ConvInteger")
def convolution(d: Draw) -> Case:
    window = d.window(count := d.int(1, 2))
    x = d.tensor([1, 2, *d.ints(count, 1, 7)])
    if d.op == "ConvTranspose":
        window |= d.pick({}, {}, {"output_padding": [d.int(0, s - 1) for s in window["strides"]]})
        window |= d.pick({}, {}, {"output_shape": [
            n * s + d.int(-1, 2) for n, s in zip(x.shape[2:], window["strides"], strict=True)]})
    return Case([x, d.tensor([2, 2, *window["kernel_shape"]], x.dtype.name)], window)


@cases_of("MaxPool AveragePool LpPool")
def pool(d: Draw) -> Case:
    window = d.window(count := d.int(1, 2)) | d.flags("ceil_mode")
    special = {"MaxPool": d.flags("storage_order"), "AveragePool": d.flags("count_include_pad"),
               "LpPool": {"p": d.int(1, 3)}}
    return Case([d.tensor([1, 2, *d.ints(count, 1, 7)])], window | special[d.op],
                d.int(1, 2) if d.op == "MaxPool" else 1, opset=d.pick(19, OPSET))


@cases_of("""GlobalAveragePool GlobalMaxPool GlobalLpPool LRN MeanVarianceNormalization DepthToSpace
          SpaceToDepth""")
def image(d: Draw) -> Case:
    special = {"LRN": {"size": d.int(1, 4), "alpha": 0.5}, "SpaceToDepth": {"blocksize": 2},
               "DepthToSpace": {"blocksize": 2, "mode": d.pick("DCR", "CRD")}}
    # Without any variance, onnxruntime divides 0 by 0 and the specification does not.
    x = (d.plain if "Variance" in d.op else d.moderate)([1, 4, 2, d.pick(2, 4, 0)])
    return Case([x], special.get(d.op, {}), opset=21)


@cases_of("""BatchNormalization InstanceNormalization LayerNormalization RMSNormalization
          GroupNormalization""")
def normalization(d: Draw) -> Case:
    x = d.moderate([2, 4, 4])
    count = {"BatchNormalization": 4, "RMSNormalization": 1}.get(d.op, 2)
    return Case([x, *(abs(d.plain([4], x.dtype.name)) for _ in range(count))],
                {"num_groups": 2} if "Group" in d.op else {})


@cases_of("Resize")
def resize(d: Draw) -> Case:
    x = d.tensor([1, 1, *d.ints(2, 1, 10)], d.pick("float32", "float32", "uint8", "int32"))
    attributes = {
        "mode": d.pick("nearest", "nearest", "linear", "cubic"),
        "nearest_mode": d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": d.pick(
            "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
            "asymmetric", "tf_crop_and_resize"),
        "antialias": d.pick(0, 0, 0, 1), "exclude_outside": d.pick(0, 0, 0, 1), "axes": [2, 3]}
    roi = np.array([d.pick(0, 0.25), 0, d.pick(1, 0.75), d.pick(1, 1.2)], np.float32)
    if d.pick(True, False):
        scales = [d.pick(1, 2, 0.5, 0.7, 1.1, 1.5, 1 / 3, 2.4) for _ in range(2)]
        return Case([x, roi, np.array(scales, np.float32)], attributes)
    policy = d.pick("stretch", "stretch", "not_larger", "not_smaller")
    return Case([x, roi, None, i64(d.ints(2, 1, 10))],
                attributes | {"keep_aspect_ratio_policy": policy})


@cases_of("GridSample")
def grid_sample(d: Draw) -> Case:
    return Case([d.tensor([1, 1, 3, 4], "float32"), d.tensor([1, 2, 2, 2], "float32")],
                {"mode": d.pick("linear", "nearest", "cubic"), **d.flags("align_corners"),
                 "padding_mode": d.pick("zeros", "border", "reflection")})


@cases_of("QuantizeLinear DynamicQuantizeLinear")
def quantize(d: Draw) -> Case:
    x = d.tensor(d.shape(), "float32")
    if "Dynamic" in d.op:
        return Case([x], outputs=3)
    scale = np.array(d.pick(0.5, 0.1, 1 / 7, 0, -1), np.float32)
    return Case([x, scale, d.plain([], d.pick("int8", "uint8", "int16"))])


@cases_of("HannWindow HammingWindow BlackmanWindow")
def signal_window(d: Draw) -> Case:
    return Case([i64(d.int(1, 6))], d.flags("periodic"), data=0)


@cases_of("CenterCropPad")
def center_crop_pad(d: Draw) -> Case:
    return Case([x := d.tensor(d.shape()), i64(d.ints(x.ndim, 1, 6))])


@cases_of("NonMaxSuppression")
def suppression(d: Draw) -> Case:
    limits = [np.array([d.pick(0, 0.25, 0.5)], np.float32) for _ in range(2)]
    return Case([d.tensor([1, 5, 4]), d.tensor([1, 2, 5]), i64([d.int(0, 4)]), *limits],
                d.flags("center_point_box"), data=2)


@cases_of("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d: Draw) -> Case:
    return Case([d.tensor([2, 3]), i64(d.ints(2, 0, 2))],
                {"reduction": d.pick("none", "sum", "mean"), "ignore_index": d.int(0, 3)}, opset=21)


@cases_of("Attention")
def attention(d: Draw) -> Case:
    q, k, v = (d.plain([1, 2, n, 2]) for n in (d.int(1, 3), 3, 3))
    mask = d.pick(None, d.tensor([q.shape[2], 3], d.pick("bool", "float32")))
    return Case([q, k, v, mask], d.flags("is_causal"), data=3)


@dataclass
class Trial:
    """A graph whose names all start with its label, and what onnxruntime gives for it."""

    graph: onnx.GraphProto
    feed: dict[str, np.ndarray]
    wanted: list[np.ndarray]
    description: str


def model_of(graphs: list[onnx.GraphProto], opset: int) -> onnx.ModelProto:
    model = helper.make_model(onnx.GraphProto(), opset_imports=[helper.make_opsetid("", opset)],
                              ir_version=11)
    for graph in graphs:
        model.graph.MergeFrom(graph)
    return model


def run(model: bytes, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return [np.array(output) for output in session.run(None, feed)]


def trial_of(op: str, case: Case, label: str, shapes: bool) -> Trial | None:
    """None if onnxruntime does not run it."""
    names = ["" if x is None else f"{label}_in{i}" for i, x in enumerate(case.inputs)]
    given = {name: x for name, x in zip(names, case.inputs, strict=True) if name}
    feed = {name: given[name] for name in names[:case.data if shapes else 0]}
    outputs = [f"{label}_out{i}" for i in range(case.outputs)]
    nodes = [helper.make_node(op, names, outputs, **case.attributes)]
    if shapes:
        nodes += [helper.make_node("Shape", [name], [f"{name}_shape"]) for name in outputs]
        outputs += [f"{name}_shape" for name in outputs]
    graph = helper.make_graph(
        nodes, label,
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
         for name, x in feed.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(x, name) for name, x in given.items() if name not in feed])
    try:
        wanted = run(model_of([graph], case.opset).SerializeToString(), feed)
    except Exception:  # onnxruntime's errors share no narrower base.
        return None
    operands = [x if x is None else f"{x.dtype}{list(x.shape)} {x.ravel()[:12].tolist()}"
                for x in case.inputs]
    return Trial(graph, feed, wanted,
                 f"{'Shape of ' * shapes}{op}-{case.opset} {case.attributes} {operands}")


def difference(wanted: np.ndarray, got: np.ndarray) -> str | None:
    if (wanted.dtype, wanted.shape) != (got.dtype, got.shape):
        return f"{got.dtype}{got.shape} for {wanted.dtype}{wanted.shape}"
    same = np.asarray(wanted == got)
    if tolerance := TOLERANCE.get(wanted.dtype.name):
        scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
        same = np.isclose(wanted.astype(float), got, rtol=0, atol=tolerance * scale, equal_nan=True)
    return None if same.all() else f"{got[~same][:3]} for {wanted[~same][:3]}"


def faults(op: str, trials: list[Trial], opset: int, options: list[str],
           folded: set[str]) -> Iterator[str]:
    """Rewrites the trials as one model, and adds the op to `folded` if a fold removed a node."""
    with tempfile.TemporaryDirectory() as work:
        source, result = Path(work, "in.onnx"), Path(work, "out.onnx")
        onnx.save(model_of([trial.graph for trial in trials], opset), source)
        done = subprocess.run([os.environ.get("REWRITE", "./rewrite"), source, "-o", result,
                               "--no-db", *options], capture_output=True, text=True, check=False)
        try:
            if done.returncode:
                raise RuntimeError(done.stderr.strip().partition("error: ")[2])
            got = iter(run(result.read_bytes(), {k: x for t in trials for k, x in t.feed.items()}))
        except Exception as error:  # onnxruntime's errors share no narrower base.
            if len(trials) == 1:
                yield f"{trials[0].description}: {error}"
            for half in (trials[::2], trials[1::2]) if len(trials) > 1 else ():
                yield from faults(op, half, opset, options, folded)
            return
        computed = {name for node in onnx.load(result).graph.node if node.op_type != "Identity"
                    for name in node.output}
    for trial in trials:
        if len(trial.graph.node) == 1 and trial.graph.output[0].name not in computed:
            folded.add(op)
        if found := list(filter(None, [difference(wanted, next(got)) for wanted in trial.wanted])):
            yield f"{trial.description}: {found[0]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=list(MAKERS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=25, help="for each op")
    parser.add_argument("--disable", help="passed on to rewrite")
    args = parser.parse_args()
    ort.set_default_logger_severity(4)
    options = ["--disable", args.disable] if args.disable else []
    total, failed, folded = 0, 0, set[str]()
    for op in args.ops:
        draw, groups = Draw(op, args.seed), dict[int, list[Trial]]()
        for number in range(args.cases):
            case = MAKERS[op](draw)
            # The shape of an elementwise op needs few trials.
            for shapes in (False, True)[:1 if MAKERS[op] in (unary, binary) and number > 3 else 2]:
                if trial := trial_of(op, case, f"t{number}_{shapes:d}", shapes):
                    groups.setdefault(case.opset, []).append(trial)
        for opset, trials in groups.items():
            total += len(trials)
            for fault in faults(op, trials, opset, options, folded):
                failed += 1
                print("FAIL", " ".join(fault.split()), flush=True)
    if unfolded := [op for op in args.ops if op not in folded]:
        print("FAIL never folded:", *unfolded)
    print(f"{total} trials of {len(args.ops)} ops, {failed} failed")
    return int(failed > 0 or bool(unfolded))


if __name__ == "__main__":
    sys.exit(main())
