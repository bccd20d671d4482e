#!/usr/bin/env python3
"""Holds fused attention against the layers that exporters write, in onnxruntime.

Each layer has symbolic sizes, and must be fused. It is run with default session options on batches
that are padded on either side or masked altogether, and on empty caches.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from differential.runtime import Feed, Refused, open_session, report, rewrite, run
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
HEADS, WIDTH = 4, 4
SIZE = HEADS * WIDTH
LOWEST = np.finfo(np.float32).min
# Rows of two of these are where clamping a mask, or leaving it as it is, gives other weights.
EXTREMES = np.array([-np.inf, LOWEST, np.nextafter(LOWEST, np.float32(0)), -2e38, -2.0**127, -1e38,
                     -1e30, -20, 0, 1], np.float32)

# Each makes `masked` of `scores`.
MASKS = {
    "product": "f = Cast<to = 1>(seen) h = Sub(one, f) m = Mul(h, lowest) masked = Add(scores, m)",
    "lowest": "m = Where(seen, zero, lowest) masked = Add(scores, m)",
    "infinite": "m = Where(seen, zero, never) masked = Add(scores, m)",
    "filled": "h = Not(seen) masked = Where(h, lowest, scores)",
    "given": "masked = Add(scores, bias)",
}


@dataclass(frozen=True)
class Layer:
    mask: str
    guarded: bool
    cache_heads: int  # 0 for no cache.

    def heads_of(self, name: str) -> str:
        """Nodes that make the heads of a projection, and for a decoder all the heads so far."""
        nodes = (f"{name}3 = MatMul(x, w{name}) {name}4 = Reshape({name}3, split) "
                 f"{name}_new = Transpose<perm = [0, 2, 1, 3]>({name}4) ")
        if name == "q" or not self.cache_heads:
            return f"{nodes} {name} = Identity({name}_new)"
        return (f"{nodes} {name}_all = Concat<axis = 2>({name}_old, {name}_new) "
                f"{name}5 = Unsqueeze({name}_all, two) {name}6 = Expand({name}5, repeats) "
                f"{name} = Reshape({name}6, repeated)")

    def model(self) -> onnx.ModelProto:
        heads, total = self.cache_heads or HEADS, '"past + new"' if self.cache_heads else "new"
        caches = "kv" if self.cache_heads else ""
        old = "".join(f", float[batch,{heads},past,{WIDTH}] {name}_old" for name in caches)
        new = "".join(f", float[batch,{heads},{total},{WIDTH}] {name}_all" for name in caches)
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["" : 18]>
            layer (float[batch,new,{SIZE}] x, bool[batch,1,1,{total}] seen,
                   float[batch,1,new,{total}] bias{old}) => (float[batch,new,{SIZE}] y{new})
            <float zero = {{0}}, float one = {{1}}, float root = {{2}}, float never = {{-inf}},
             float lowest = {{{LOWEST}}}, int64[1] two = {{2}}, int64[1] heads = {{{HEADS}}},
             int64[1] width = {{{WIDTH}}}, int64[5] repeats = {{1, 1, {HEADS // heads}, 1, 1}},
             int64[4] split = {{0, 0, -1, {WIDTH}}}, int64[3] join = {{0, 0, -1}}>
            {{
                b = Shape<end = 1>(x) t = Shape<start = 3>(seen)
                repeated = Concat<axis = 0>(b, heads, t, width)
                {" ".join(self.heads_of(name) for name in "qkv")}
                small = Div(q, root) turned = Transpose<perm = [0, 1, 3, 2]>(k)
                scores = MatMul(small, turned) {MASKS[self.mask]} p = Softmax(masked)
                {"n = IsNaN(p) g = Where(n, zero, p)" if self.guarded else "g = Identity(p)"}
                o = MatMul(g, v) o4 = Transpose<perm = [0, 2, 1, 3]>(o) o3 = Reshape(o4, join)
                shifted = Add(o3, gain) both = Add(shifted, x) y = LayerNormalization(both, gain)
            }}""")
        shapes = {"wq": (SIZE, SIZE), "wk": (SIZE, heads * WIDTH), "wv": (SIZE, heads * WIDTH),
                  "gain": (SIZE,)}
        model.graph.initializer.extend(numpy_helper.from_array(normal(*shape) / 3, name)
                                       for name, shape in shapes.items())
        return model

    def feeds(self) -> Iterator[Feed]:
        pairs = np.array(list(itertools.product(EXTREMES, repeat=2)))
        for past, new in [(0, 5), (6, 1), (3, 4)] if self.cache_heads else [(0, 5), (0, 1)]:
            seen = np.ones((len(pairs), 1, 1, past + new), bool)
            seen[1, ..., :2] = seen[2, ..., -2:] = seen[3] = False
            bias = pairs[:, np.arange(past + new) % 2][:, None, None].repeat(new, axis=2)
            yield {"x": normal(len(pairs), new, SIZE), "seen": seen, "bias": bias,
                   **{f"{name}_old": normal(len(pairs), self.cache_heads, past, WIDTH)
                      for name in "kv" if self.cache_heads}}


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def fault_of(layer: Layer, options: list[str], work: Path) -> str | None:
    model = layer.model()
    result, _ = rewrite(model, work, *options)
    fused = [node for node in result.graph.node if node.op_type == "Attention"]
    if len(fused) != 1:
        return "it is not fused"
    if "--runtime" in options:
        if len(fused[0].output) != len(model.graph.output):
            return f"Attention gives {fused[0].output}"
        if not any(attribute.name == "q_num_heads" for attribute in fused[0].attribute):
            return "the heads are split outside Attention"
    before, after = (open_session(each, optimised=True) for each in (model, result))
    for feed in layer.feeds():
        for wanted, found in zip(run(before, feed), run(after, feed), strict=True):
            if wanted.shape != found.shape or not np.allclose(wanted, found, 1e-4, 1e-4, True):
                return f"an output differs for a bias of shape {feed['bias'].shape}"
    return None


def faults(work: Path) -> Iterator[str | None]:
    runtime = ["--runtime", "onnxruntime"]
    trials = [(Layer("filled", False, 0), runtime)]
    for mask, guarded, heads in itertools.product(MASKS, (False, True), (0, 2, HEADS)):
        if mask != "filled":
            trials.append((Layer(mask, guarded, heads), runtime))
    for guarded, opset in itertools.product((False, True), ("23", "24", "28")):
        layer = Layer("given", guarded, 2)
        trials += [(layer, [*more, "--opset", opset]) for more in ([], runtime)]
    for layer, options in trials:
        try:
            fault = fault_of(layer, options, work)
        except Refused as refusal:
            fault = str(refusal)
        yield fault and f"{layer} with {' '.join(options)}: {fault}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="attention-") as folder:
        sys.exit(report(faults(Path(folder))))
