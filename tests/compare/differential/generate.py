"""Random graphs that tempt the rules, with inputs on which a careless rewrite shows.

A graph is a chain. It starts from an input, which may lie near a large offset or on the zero that
an epsilon guards. Then come one or two motifs, with random arithmetic around them, perhaps badly
scaled and perhaps inside an If, a Loop or a Scan. It ends in a reader: a step whose edge the
values lie on, a reader of a stale shape, a node whose result ONNX leaves open, or quantisers.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array, to_array

from .judge import reference
from .motifs import Motif, instance, make_model, read_motifs, retyped, sample
from .runtime import Feed, Refused

DTYPES = (TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
OPSETS = (13, 17, 18, 20, 21, 23)
SYMBOLS = (2, 2, 3, 0)  # What a symbolic size is in each feed.
# A near tie may fall either way, so these never read a rounded value.
ORDERINGS = {"ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "TopK"}
LAYERS = {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "InstanceNormalization",
          "LayerNormalization", "MatMul"}


def ops_of(motif: Motif) -> set[str]:
    return {node.op_type for node in retyped(motif, TensorProto.FLOAT).node}


@cache
def motifs_of_floats(only_layers: bool) -> list[Motif]:
    return [motif for motif in read_motifs()
            if (graph := retyped(motif, TensorProto.FLOAT)).input
            and all(values[0].type.tensor_type.elem_type == TensorProto.FLOAT
                    for values in (graph.input, graph.output))
            and (not only_layers or ops_of(motif) & LAYERS)]


def untyped(name: str) -> onnx.ValueInfoProto:
    return onnx.ValueInfoProto(name=name)


class Generator:
    def __init__(self, seed: int) -> None:
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.dtype, self.opset = self.random.choice(DTYPES), self.random.choice(OPSETS)
        self.limits = np.finfo(helper.tensor_dtype_to_np_dtype(self.dtype))
        # The power of the largest float that a badly scaled graph favours: two of them overflow.
        self.exponent = self.random.choice([0, 0, 0, 1, -1]) * self.random.uniform(0.45, 0.85)
        self.graph = onnx.GraphProto(name="g")
        self.nodes = self.graph.node  # Of the graph that is being filled.
        self.feeds: list[Feed] = [{} for _ in SYMBOLS]
        self.names = 0

    # ---- Building

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def name(self, stem: str = "t") -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def op(self, op: str, *inputs: str, stem: str = "t", **attributes: object) -> str:
        self.nodes.append(helper.make_node(op, inputs, [self.name(stem)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, data: object, dtype: object = None) -> str:
        self.graph.initializer.append(
            from_array(np.array(data, dtype or self.limits.dtype), self.name("k")))
        return self.graph.initializer[-1].name

    def ints(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def input(self, value: onnx.ValueInfoProto, contents: Sequence[np.ndarray] = ()) -> str:
        self.graph.input.append(value)
        for i, feed in enumerate(self.feeds):
            feed[value.name] = contents[i] if contents else sample(value, SYMBOLS[i], self.rng)
        return value.name

    def input_like(self, contents: Sequence[np.ndarray]) -> str:
        """An input with these contents, whose sizes are all unknown."""
        dtype = helper.np_dtype_to_tensor_dtype(contents[0].dtype)
        shape = [None] * contents[0].ndim
        return self.input(helper.make_tensor_value_info(self.name("x"), dtype, shape), contents)

    def typed(self, name: str, shape: Sequence[int] | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, self.dtype, shape)

    def model(self, *outputs: str) -> onnx.ModelProto:
        model = make_model(self.graph, self.opset)
        model.graph.output.extend(map(untyped, outputs))
        return model

    def peek(self, name: str) -> list[np.ndarray]:
        """What a value is in each feed. Where the graph does not run, the first feed stands in."""
        feeds, outputs = reference(self.model(name), self.feeds)
        if not feeds or feeds[0] is not self.feeds[0]:
            raise Refused("the graph does not run")
        found = {id(feed): output[0] for feed, output in zip(feeds, outputs, strict=True)}
        return [found.get(id(feed), outputs[0][0]) for feed in self.feeds]

    def subgraph(self, inputs: list[onnx.ValueInfoProto],
                 fill: Callable[[], list[onnx.ValueInfoProto]]) -> onnx.GraphProto:
        graph, outer = onnx.GraphProto(name=self.name("body"), input=inputs), self.nodes
        self.nodes = graph.node
        graph.output.extend(fill())
        self.nodes = outer
        return graph

    def magnitude(self) -> float:
        share = self.random.choice([1, 1, 1, 0, -1, self.random.uniform(-1, 1)])
        return float(self.limits.max) ** (self.exponent * share)

    def numbers(self, shape: Sequence[int]) -> np.ndarray:
        return self.rng.uniform(0.2, 3, shape) * self.rng.choice([-1, 1, 1], shape)

    # ---- Starts

    def refill(self, x: str, change: Callable[[np.ndarray], np.ndarray]) -> None:
        for feed in self.feeds:
            feed[x] = np.array(change(feed[x].astype(float)), self.limits.dtype)

    def plain(self, x: str) -> str:
        if self.chance(0.2):
            special = self.random.choice([0, np.inf, -np.inf, np.nan])
            self.refill(x, lambda data: np.where(self.rng.random(data.shape) < 0.2, special, data))
        return x

    def scaled(self, x: str) -> str:
        """The input makes up for one bad scale, or the graph first undoes that."""
        size = self.random.uniform(0.5, 2) / self.magnitude()
        self.refill(x, lambda data: data * size)
        op, factor = self.random.choice([("Div", size), ("Mul", 1 / size)])
        return self.op(op, x, self.constant(factor)) if self.chance(0.6) else x

    def centred(self, x: str) -> str:
        offset = self.random.choice([-1, 1]) * 10 ** self.random.uniform(1.3, 3.3)
        spread = abs(offset) * float(self.limits.eps) * self.random.choice([4, 16, 100])
        self.refill(x, lambda data: offset + data * spread)
        op, term = self.random.choice([("Sub", offset), ("Add", -offset)])
        centred = self.op(op, x, self.constant(term), stem="exact")
        return self.op("Div", centred, self.constant(spread)) if self.chance(0.5) else centred

    def guarded(self, x: str) -> str:
        """Log(1 - x + epsilon), where x is at most 1 and often 1."""
        self.refill(x, lambda data: 1 - np.maximum(data, 0))
        shape, one = self.feeds[0][x].shape, self.constant(1)
        if len(shape) == 2 and self.chance(0.7):
            gap = self.op("Gemm", x, self.constant(-np.eye(shape[1])), one, stem="exact")
        elif len(shape) > 2 and self.chance(0.7):
            weights = -np.eye(shape[1]).reshape(shape[1], shape[1], *[1] * (len(shape) - 2))
            gap = self.op("Conv", x, self.constant(weights), self.constant(np.ones(shape[1])),
                          stem="exact")
        else:
            gap = self.op("Add", self.op("Neg", x), one, stem="exact")
        epsilon = np.full(shape[-1:] if self.chance(0.3) else (), self.limits.eps / 8)
        epsilon.flat[1:] = 1
        return self.op("Log", self.op("Add", gap, self.constant(epsilon), stem="exact"))

    # ---- The middle

    def arithmetic(self, x: str, shape: Sequence[int]) -> str:
        """Up to three ops with constants, which are scalars or vary along one axis."""
        for _ in range(self.random.choice([0, 0, 1, 1, 2, 3])):
            axis = self.random.choice([1, len(shape) - 1, len(shape)])
            sizes = [*shape[axis:axis + 1], *[1] * (len(shape) - axis - 1)] if axis > 0 else []
            op = self.random.choice(["Add", "Sub", "Mul", "Mul", "Div"])
            x = self.op(op, x, self.constant(self.numbers(sizes) * self.magnitude()))
            if self.chance(0.1):
                x = self.op(self.random.choice(["Abs", "Neg", "Relu", "Sigmoid"]), x)
        return x

    def splice(self, motif: onnx.GraphProto, x: str) -> str:
        """Adds the motif, with x for its first input, and returns its first output."""
        for tensor in motif.initializer:
            data = to_array(tensor)
            if tensor.data_type == self.dtype and self.chance(0.7 if data.size > 1 else 0.15):
                data = data * self.rng.uniform(0.5, 1.5, data.shape) * self.magnitude()
                tensor.CopyFrom(from_array(data.astype(self.limits.dtype), tensor.name))
        self.graph.initializer.extend(motif.initializer)
        for value in motif.input[1:]:
            self.input(value)
        for node in motif.node:
            node.input[:] = [x if name == motif.input[0].name else name for name in node.input]
        self.nodes.extend(motif.node)
        if self.nodes is self.graph.node:
            self.graph.output.extend(untyped(value.name) for value in motif.output[1:])
        return motif.output[0].name

    def pick(self, fits: Callable[[Motif], bool]) -> onnx.GraphProto | None:
        """A layer with weights, or else any motif, where each file of cases is as likely."""
        only_layers = self.chance(0.5)
        if not (fitting := list(filter(fits, motifs_of_floats(only_layers)))):
            return None
        files = Counter(motif.file for motif in fitting)
        weights = [1 if only_layers else 1 / files[motif.file] for motif in fitting]
        [motif] = self.random.choices(fitting, weights)
        return instance(motif, self.dtype, self.opset, self.name("m") + "_")

    def in_if(self, stage: Callable[[str], str], x: str) -> str:
        flag = self.constant(True, bool) if self.chance(0.5) else self.input(
            helper.make_tensor_value_info(self.name("x"), TensorProto.BOOL, []),
            [np.array(i != 1) for i in range(len(SYMBOLS))])
        return self.op(
            "If", flag,
            then_branch=self.subgraph([], lambda: [self.typed(self.op("Identity", stage(x)))]),
            else_branch=self.subgraph([], lambda: [self.typed(self.op("Neg", x))]))

    def loop(self, start: str, declared: Sequence[int] | None,
             trip: Callable[[str], list[str]]) -> list[str]:
        """Two trips. `trip` gives the next carried value, and any that are to be stacked."""
        count, flag, carried = self.name("i"), self.name("go"), self.name("v")
        scalar = helper.make_tensor_value_info
        body = self.subgraph(
            [scalar(count, TensorProto.INT64, []), scalar(flag, TensorProto.BOOL, []),
             self.typed(carried, declared)],
            lambda: [scalar(self.op("Identity", flag), TensorProto.BOOL, []),
                     *(self.typed(self.op("Identity", name)) for name in trip(carried))])
        outputs = [self.name() for _ in body.output[1:]]
        self.nodes.append(helper.make_node(
            "Loop", [self.constant(2, np.int64), self.constant(True, bool), start], outputs,
            body=body))
        return outputs

    def in_loop(self, stage: Callable[[str], str], x: str) -> str:
        return self.loop(x, None, lambda v: [self.op("Mul", v, self.constant(0.7)), stage(v)])[1]

    def in_scan(self, stage: Callable[[str], str], x: str) -> str:
        row, item = self.op("Unsqueeze", x, self.ints(0)), self.name("v")
        body = self.subgraph([self.typed(item)],
                             lambda: [self.typed(self.op("Identity", stage(item)))])
        return self.op("Scan", self.op("Concat", row, self.op("Neg", row), axis=0), body=body,
                       num_scan_inputs=1)

    # ---- Readers

    def step(self, y: str) -> list[str]:
        """An input holds what the original computes, so that every element is on the edge."""
        edge = self.input_like(self.peek(y))
        if self.chance(0.15):
            return [self.op("Equal", y, edge)]
        gap = self.op("Sub", y, edge)
        if self.chance(0.3):
            gap = self.op(self.random.choice(["Neg", "Transpose", "Relu"]), gap)
        whole, half = (self.op("Add", gap, self.constant(n)) for n in (1, 0.5))
        return [self.random.choice([
            lambda: self.op("Floor", gap, stem="exact"),
            lambda: self.op("Ceil", gap, stem="exact"),
            lambda: self.op("Round", half, stem="exact"),
            lambda: self.op("Mod", whole, self.constant(1), fmod=1, stem="exact"),
            lambda: self.op("Cast", gap, to=TensorProto.BOOL),
            lambda: self.op("Cast", whole, to=TensorProto.INT32),
            lambda: self.op("QuantizeLinear", self.op("Cast", half, to=TensorProto.FLOAT),
                            self.constant(1, np.float32)),
            lambda: self.op("Range", self.constant(0), self.op("ReduceMax", whole, keepdims=0),
                            self.constant(1), stem="exact"),
            lambda: self.op("Neg", *self.loop(gap, None, lambda v: [self.op("Floor", v)]),
                            stem="exact"),
        ])()]

    def read_sizes(self, y: str) -> str:
        """A reader that would be a no-op, or a constant, if the first size were 1."""
        first = self.ints(0)
        return self.random.choice([
            lambda: self.op("Sub", y, self.op("ReduceSum", y, first)),
            lambda: self.op("Slice", y, first, self.ints(1)),
            lambda: self.op("Cast", self.op("Shape", y), to=self.dtype),
            lambda: self.op("Reshape", y, self.op("Concat", self.op(
                "Gather", self.op("Shape", y), first), self.ints(-1), axis=0)),
        ])()

    def stale_annotation(self, y: str) -> list[str]:
        values = self.peek(y)
        if self.dtype == TensorProto.FLOAT and self.chance(0.3):
            hidden = self.op("Gelu", y, domain="com.microsoft")
        else:
            hidden = self.op("Reshape", y, self.input(
                helper.make_tensor_value_info(self.name("x"), TensorProto.INT64, [values[0].ndim]),
                [np.array(value.shape, np.int64) for value in values]))
        self.graph.value_info.append(self.typed(hidden, [1, *values[0].shape[1:]]))
        return [self.read_sizes(hidden)]

    def stale_body(self, y: str) -> list[str]:
        shape = self.peek(y)[0].shape
        if self.chance(0.5):
            return self.loop(y, [1, *shape[1:]], lambda v: [v, self.read_sizes(v)])
        empty = [0, *shape[1:]]
        return self.loop(self.constant(np.zeros(empty)), empty,
                         lambda v: [self.op("Concat", v, y, axis=0)])

    def open_result(self, y: str) -> list[str]:
        """Nodes on which onnxruntime and the specification, or two runtimes, part."""
        row = self.op("Reshape", y, self.ints(1, 1, self.peek(y)[0].size))
        last = self.ints(-1)
        node = self.random.choice([
            lambda: self.op("Cast", self.constant([-1, 256, 300]), to=TensorProto.UINT8),
            lambda: self.op("Slice", row, last, self.ints(2**63 - 1), last, last),
            lambda: self.op("MaxPool", row, kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER"),
        ])()
        return [self.op("Identity", node), self.op("Shape", node)]

    def quantisers(self, y: str) -> list[str]:
        y, scale = self.op("Cast", y, to=TensorProto.FLOAT), self.constant(0.05, np.float32)
        pairs = [self.op("DequantizeLinear", self.op("QuantizeLinear", y, scale), scale)
                 for _ in range(2)]
        return [self.op("Add", pairs[0], self.op("Neg", self.op("Relu", pairs[1])), stem="exact")]

    # ---- The whole

    def generate(self) -> onnx.ModelProto:
        if not (first := self.pick(lambda _: True)):
            raise Refused("the opset lacks the motif")
        if self.chance(0.3):
            make_batch_symbolic(first)
        x = self.input(self.typed(self.name("x")), [
            sample(first.input[0], size, self.rng) for size in SYMBOLS])
        self.graph.input[0].type.CopyFrom(first.input[0].type)
        shape = self.feeds[0][x].shape
        start = self.scaled if self.exponent and self.chance(0.7) else self.random.choice(
            [self.plain, self.plain, self.scaled, self.centred, self.guarded])
        y = start(x)
        if start == self.plain:
            y = self.arithmetic(y, shape)
        wrap = self.random.choice([None] * 6 + [self.in_if, self.in_loop, self.in_scan])
        y = wrap(lambda v: self.arithmetic(self.splice(first, v), ()), y) if wrap else (
            self.splice(first, y))
        shape = self.peek(y)[0].shape
        y = self.arithmetic(y, shape)
        if self.chance(0.4) and (second := self.pick(
                lambda motif: input_shape(motif) == shape and not ops_of(motif) & ORDERINGS)):
            y = self.splice(second, y)
        reader = self.random.choice([lambda y: [y]] * 6 + [self.step] * 3 + [
            self.stale_annotation, self.stale_body, self.open_result, self.quantisers])
        outputs = reader(y)
        if self.chance(0.1):  # Then all is folded.
            self.graph.initializer.append(from_array(self.feeds[0][x], x))
            del self.graph.input[0], self.feeds[1:], self.feeds[0][x]
        return self.model(*outputs)


@cache
def input_shape(motif: Motif) -> tuple[int, ...]:
    first = retyped(motif, TensorProto.FLOAT).input[0]
    return sample(first, SYMBOLS[0], np.random.default_rng(0)).shape


def make_batch_symbolic(motif: onnx.GraphProto) -> None:
    """Names the first size of the first input, in every input that starts with it."""
    leading = [dim for value in motif.input for dim in value.type.tensor_type.shape.dim[:1]]
    for dim in [dim for dim in leading if dim == leading[0]]:
        dim.dim_param = "N"


def generate(seed: int) -> tuple[onnx.ModelProto, list[Feed]]:
    """Raises Refused if the seed gives a graph that onnxruntime does not run."""
    generator = Generator(seed)
    with np.errstate(all="ignore"):
        return generator.generate(), generator.feeds
