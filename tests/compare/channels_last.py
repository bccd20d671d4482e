#!/usr/bin/env python3
"""Rewrite networks in the form that converters from TensorFlow write, and count their Transposes.

Tensors have their channels last, and each Conv stands between two Transposes. A residual network
made of every kind of block must keep only the Transpose of its input. A random network, in which
some readers cannot take the other layout, must never get more Transposes, or move more bytes in
them. Both must give the same outputs in onnxruntime, to the bit if they are quantised.

usage: channels_last.py [FIRST END], to try the random networks of those seeds
"""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

FIRST, LAST = [0, 3, 1, 2], [0, 2, 3, 1]
BATCH, SIDE, CHANNELS = 2, 4, 6


@dataclass
class Network:
    """Builds blocks, each of which gives a tensor of the shape that it takes."""

    rng: np.random.Generator
    opset: int
    graph: onnx.GraphProto

    def constant(self, value: Any, dtype: str = "float32") -> str:
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.rng.normal(size=shape) / math.sqrt(math.prod(shape[1:]) + 1))

    def results(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        names = [f"t{len(self.graph.node)}_{i}" for i in range(count)]
        self.graph.node.append(helper.make_node(op, inputs, names, **attributes))
        return names

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.results(op, 1, *inputs, **attributes)[0]

    def conv(self, x: str, channels: int = CHANNELS, size: int = 1, stride: int = 1) -> str:
        y = self.op("Conv", self.op("Transpose", x, perm=FIRST),
                    self.weights(CHANNELS, channels, size, size), strides=[stride] * 2)
        return self.op("Add", self.op("Transpose", y, perm=LAST), self.weights(CHANNELS))

    def mean(self, x: str, axes: list[int], keepdims: int) -> str:
        if self.opset < 18:
            return self.op("ReduceMean", x, axes=axes, keepdims=keepdims)
        return self.op("ReduceMean", x, self.constant(axes, "int64"), keepdims=keepdims)

    def residual(self, x: str) -> str:
        padded = self.op("Pad", x, self.constant([0, 1, 1, 0] * 2, "int64"))
        return self.op("Relu", self.op("Add", x, self.conv(padded, size=3)))

    def preactivated(self, x: str) -> str:
        normal = self.op("Sub", self.weights(CHANNELS), self.op("Mul", x, self.weights(CHANNELS)))
        return self.op("Add", self.conv(self.op("PRelu", normal, self.weights(CHANNELS))), x)

    def swish(self, x: str) -> str:
        return self.op("Mul", x, self.op("Sigmoid", x))

    def gelu(self, x: str) -> str:
        gate = self.op("Add", self.op("Erf", self.op("Div", x, self.constant(math.sqrt(2)))),
                       self.constant(1))
        return self.op("Mul", self.op("Mul", x, gate), self.constant(0.5))

    def chosen(self, x: str) -> str:
        return self.op("Where", self.op("Less", x, self.conv(x)), self.op("Neg", x), x)

    def excited(self, x: str) -> str:
        return self.op("Mul", x, self.op("HardSigmoid", self.conv(self.mean(x, [1, 2], 1))))

    def excited_densely(self, x: str) -> str:
        gate = self.op("MatMul", self.mean(x, [1, 2], 0), self.weights(CHANNELS, CHANNELS))
        shape = self.constant([0, 1, 1, CHANNELS], "int64")
        return self.op("Mul", x, self.op("Reshape", self.op("Sigmoid", gate), shape))

    def split(self, x: str) -> str:
        a, b, c = self.results("Split", 3, x, self.constant([1, 2, 3], "int64"), axis=-1)
        parts = [self.op("Elu", a), b, self.conv(b, 2), self.op("Tanh", c)]
        return self.conv(self.op("Concat", *parts, axis=3), 2 * CHANNELS)

    def sliced(self, x: str) -> str:
        halves = [self.op("Slice", x, *(self.constant([n], "int64") for n in (start, start + 3, 3)))
                  for start in (3, 0)]
        return self.op("Max", x, self.op("Concat", *halves, axis=-1))

    def pyramid(self, x: str) -> str:
        coarse = self.op("Resize", self.conv(x, stride=2), "", self.constant([1, 2, 2, 1]),
                         mode=str(self.rng.choice(["nearest", "linear"])))
        return self.conv(self.op("Relu", self.op("Concat", coarse, x, axis=3)), 2 * CHANNELS)

    def quantized(self, x: str) -> str:
        shape = [CHANNELS] * int(self.rng.integers(2))
        pair = [self.constant(self.rng.uniform(0.02, 0.05, shape)),
                self.constant(self.rng.integers(100, 150, shape), "uint8")]
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *pair, axis=3), *pair,
                       axis=3)

    # These keep the channels last.

    def dense(self, x: str) -> str:
        return self.op("MatMul", x, self.weights(CHANNELS, CHANNELS))

    def shown(self, x: str) -> str:
        y = self.op("Abs", x)
        self.graph.output.append(helper.make_empty_tensor_value_info(y))
        return y

    def mixed(self, x: str) -> str:
        return self.op("Add", x, "x")

    def widened(self, x: str) -> str:
        return self.op("Cast", self.shown(self.op("Cast", x, to=onnx.TensorProto.DOUBLE)),
                       to=onnx.TensorProto.FLOAT)


Block = Callable[[Network, str], str]
SMOOTH: list[Block] = [
    Network.conv, Network.residual, Network.preactivated, Network.swish, Network.gelu,
    Network.excited, Network.excited_densely, Network.split, Network.sliced, Network.pyramid,
    Network.chosen]
QUANTIZED: list[Block] = [Network.conv, Network.quantized, Network.residual, Network.quantized,
                          Network.preactivated, Network.sliced, Network.quantized]
OBSTACLES: list[Block] = [Network.dense, Network.shown, Network.mixed, Network.widened]


def build(seed: int, blocks: list[Block], joins: float) -> onnx.ModelProto:
    """After that share of the blocks, an earlier tensor is added."""
    shape = ["batch" if seed % 2 else BATCH, SIDE, SIDE, CHANNELS]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    network = Network(np.random.default_rng(seed), (13, 20)[seed // 2 % 2],
                      helper.make_graph([], "network", [x], []))
    tensors = [network.conv("x")]
    for block in blocks:
        y = block(network, tensors[-1])
        if network.rng.random() < joins:
            y = network.op("Add", y, str(network.rng.choice(tensors)))
        tensors.append(y)
    pooled = network.mean(network.conv(tensors[-1]), [1, 2], 0)
    network.graph.output.append(helper.make_empty_tensor_value_info(pooled))
    return onnx.shape_inference.infer_shapes(helper.make_model(
        network.graph, opset_imports=[helper.make_opsetid("", network.opset)], ir_version=9))


def observe(model: onnx.ModelProto) -> tuple[list[np.ndarray], list[int]]:
    """The outputs, and the bytes that each Transpose moves."""
    count = len(model.graph.output)
    moved = [node.output[0] for node in model.graph.node if node.op_type == "Transpose"]
    names = [output.name for output in model.graph.output]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, set(moved) - set(names)))
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    x = np.random.default_rng(0).standard_normal((BATCH, SIDE, SIDE, CHANNELS), np.float32)
    values = ort.InferenceSession(model.SerializeToString(), options).run(names + moved, {"x": x})
    return values[:count], [value.nbytes for value in values[count:]]


def fault(model: onnx.ModelProto, work: Path, most: int | None, exact: bool) -> str | None:
    onnx.save(model, work / "in.onnx")
    subprocess.run([os.environ.get("REWRITE", "./rewrite"), work / "in.onnx", "-o",
                    work / "out.onnx", "--no-db", *["--exact"] * exact],
                   check=True, stdout=subprocess.DEVNULL)
    (wanted, before), (got, after) = observe(model), observe(onnx.load(work / "out.onnx"))
    if len(after) > (most or len(before)) or sum(after) > sum(before):
        return f"Transposes of {before} bytes became {after}"
    for a, b in zip(wanted, got, strict=True):
        if a.shape != b.shape or np.abs(a - b).max() > (0 if exact else 1e-4) * np.abs(a).max():
            return "the outputs differ"
    return None


def main() -> int:
    first, end = map(int, sys.argv[1:] or (0, 60))
    faults = {}
    with tempfile.TemporaryDirectory(prefix="channels-last-") as scratch:
        for seed in range(4):
            faults[f"residual network {seed}"] = fault(
                build(seed, SMOOTH * 2, 0.3), Path(scratch), 1, False)
            # Its last mean is not moved, since that may change rounding.
            faults[f"quantised network {seed}"] = fault(
                build(seed, QUANTIZED * 2, 0.3), Path(scratch), 2, True)
        for seed in range(first, end):
            kinds = SMOOTH + OBSTACLES + [Network.quantized] * (seed % 3)
            blocks = [kinds[i] for i in np.random.default_rng(seed).integers(len(kinds), size=6)]
            faults[f"seed {seed}"] = fault(build(seed, blocks, 0.4), Path(scratch), None, False)
    failed = [f"{name}: {reason}" for name, reason in faults.items() if reason]
    print(*failed, f"{len(faults)} networks, {len(failed)} failed", sep="\n")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
