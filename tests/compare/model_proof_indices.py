#!/usr/bin/env python3
"""Holds the index arithmetic of `--prove` against onnxruntime, on random chains of linear ops.

usage: model_proof_indices.py [COUNT]

  tables   A chain of views, windows and sums over `s * C` is `s` times a table, which onnxruntime
           computes. That must be proved, and must not be once one entry has changed.
  layouts  Two chains of reshapes and transposes at symbolic sizes are proved only if they agree.
"""

import math
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.numpy_helper import from_array

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "support"))
from check_rewrite import Failure, evaluate  # noqa: E402
from model_mutants import Random, prove  # noqa: E402

ONE = {"s": np.ones((), np.float32)}


class Chain:
    """Each node reads the one before it."""

    def __init__(self, name: str, shape: list[str | int]) -> None:
        self.input = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        self.last = name
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def name(self, operand: Any) -> str:
        if not isinstance(operand, str):
            self.constants.append(from_array(np.array(operand), f"c{len(self.constants)}"))
        return operand if isinstance(operand, str) else self.constants[-1].name

    def node(self, op: str, *operands: Any, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, [self.name(x) for x in operands],
                                           [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def then(self, op: str, *operands: Any, **attributes: Any) -> "Chain":
        self.last = self.node(op, self.last, *operands, **attributes)
        return self

    def save(self, path: Path) -> Path:
        output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph([*self.nodes, helper.make_node("Identity", [self.last], ["y"])],
                                  "g", [self.input], [output], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)],
                                    ir_version=9), path)
        return path


def add_step(chain: Chain, shape: tuple[int, ...], random: Random) -> None:
    """Keeps the rank at 3. The node may well be invalid."""
    def some(low: int, high: int, count: int) -> list[int]:
        return list(map(int, random.integers(low, high + 1, count)))

    def weights(*dims: int) -> np.ndarray:
        return random.integers(1, 4, dims).astype(np.float32)

    axis, size = int(random.integers(3)), math.prod(shape)
    first = int(random.choice([d for d in range(1, size + 1) if size % d == 0]))
    second = int(random.choice([d for d in range(1, size + 1) if size // first % d == 0]))
    group = int(random.choice([1, shape[1]]))
    window = {"strides": some(1, 2, 1), "dilations": some(1, 2, 1), "pads": some(0, 1, 2)}
    steps = [
        lambda: chain.then("Reshape", [first, second, -1]),
        lambda: chain.then("Transpose", perm=list(map(int, random.permutation(3)))),
        lambda: chain.then("Slice", some(-4, 2, 1), some(-5, 6, 1), [axis],
                           [int(random.choice([1, 2, -1, -2]))]),
        lambda: chain.then("Concat", chain.node("Neg", chain.last), axis=axis),
        lambda: chain.then("Pad", some(-1, 2, 6)),
        lambda: chain.then("Tile", some(1, 2, 3)),
        lambda: chain.then("Gather", some(-shape[axis], shape[axis] - 1, 3), axis=axis),
        lambda: chain.then("ReduceSum", [axis]),
        lambda: chain.then("Mul", weights(shape[1], 1)),
        lambda: chain.then("MatMul", weights(shape[0], shape[2], 2)),
        lambda: chain.then("Conv", weights(2 * group, shape[1] // group, 2), group=group, **window),
        lambda: chain.then("ConvTranspose", weights(shape[1], 2, 3), group=group, **window),
        lambda: chain.then("AveragePool", kernel_shape=[2], count_include_pad=1, **window),
    ]
    steps[random.integers(len(steps))]()


def table(random: Random, work: Path) -> str:
    chain = Chain("s", []).then("Mul", random.permutation(24).reshape(2, 3, 4).astype("f") + 1)
    result = np.ones((2, 3, 4), np.float32)
    for _ in range(random.integers(1, 5)):
        add_step(chain, result.shape, random)
        try:
            result = evaluate(chain.save(work / "a.onnx"), [ONE], "chain")[0][0]
        except Failure:
            return "skipped"
        if not 0 < result.size < 2000 or not result.any():
            return "skipped"
    right = prove(work / "a.onnx", Chain("s", []).then("Mul", result).save(work / "b.onnx"))
    result.flat[random.integers(result.size)] += np.abs(result).max() / 100
    wrong = prove(work / "a.onnx", Chain("s", []).then("Mul", result).save(work / "b.onnx"))
    verdict: str = right.get("proof", "skipped")
    return "WRONG" if wrong.get("proof") == "proved" or verdict == "refuted" else verdict


def layout(random: Random, work: Path) -> str:
    """A shape is a list of groups of the input's axes, whose sizes are multiplied."""
    paths = []
    for name in "ab":
        chain = Chain("x", ["N", 2, "L", 2])
        sizes = [chain.node("Shape", "x", start=axis, end=axis + 1) for axis in range(4)]
        for step in reversed(range(random.integers(1, 4))):
            order = random.permutation(4) if step and random.integers(3) == 0 else np.arange(4)
            groups = np.array_split(order, random.integers(1, 5) if step else 4)
            entries = [sizes[group[0]] for group in groups]
            for i, group in enumerate(groups):
                for axis in group[1:]:
                    entries[i] = chain.node("Mul", entries[i], sizes[axis])
            chain.then("Reshape", chain.node("Concat", *entries, axis=0), allowzero=1)
            if step and random.integers(2):
                chain.then("Transpose", perm=list(map(int, random.permutation(len(groups)))))
        paths.append(chain.save(work / f"{name}.onnx"))
    feeds = [{"x": np.arange(n * length * 4, dtype=np.float32).reshape(n, 2, length, 2)}
             for n, length in ((3, 5), (2, 2), (1, 4), (6, 1))]
    outputs = [evaluate(path, feeds, "chain") for path in paths]
    same = all(np.array_equal(a[0], b[0]) for a, b in zip(*outputs, strict=True))
    verdict: str = prove(*paths)["proof"]
    return "WRONG" if verdict == ("refuted" if same else "proved") else verdict


def main() -> int:
    passed = True
    with tempfile.TemporaryDirectory(prefix="proof-indices-") as scratch:
        for kind in (table, layout):
            outcomes = [kind(np.random.default_rng(seed), Path(scratch))
                        for seed in range(int(sys.argv[1]) if sys.argv[1:] else 300)]
            counts = Counter(outcomes)
            print(f"{kind.__name__}s: {dict(sorted(counts.items()))}")
            for outcome in ("WRONG", "unknown"):
                if seeds := [seed for seed, found in enumerate(outcomes) if found == outcome]:
                    print(f"  {outcome}: seeds {seeds}")
            passed &= not counts["WRONG"] and counts["unknown"] <= counts["proved"] // 10
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
