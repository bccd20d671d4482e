"""Edits models in small ways, and holds what `--prove` says of each mutant against onnxruntime.

A mutant may be `proved` only if onnxruntime gives it exactly the outputs of the model that it was
made from, or if the two differ by less than 1e-9 when ONNX's reference runs them in float64.
"""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import check_rewrite
import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array
from onnx.reference import ReferenceEvaluator

T = TypeVar("T")
Random = np.random.Generator
Mutation = Callable[[onnx.ModelProto, Random], str | None]  # Says what it did, if anything.

PROGRAM = os.environ.get("REWRITE", "./rewrite")
SIMILAR_OPS = [
    {"Add", "Sub", "Mul", "Div", "Max", "Min"}, {"And", "Or", "Xor"},
    {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"},
    {"Relu", "Abs", "Neg", "Sigmoid", "Tanh", "Erf", "Sqrt", "Exp", "Floor", "Ceil", "Identity"},
    {"Softmax", "LogSoftmax"}, {"ReduceMean", "ReduceMax", "ReduceMin"},
    {"GlobalAveragePool", "GlobalMaxPool"}, {"Conv", "ConvTranspose"},
]


def prove(first: Path, second: Path) -> dict[str, Any]:
    """The JSON report. It has no `proof` if a model is invalid."""
    done = subprocess.run([PROGRAM, "--diff", first, second, "--prove", "--no-db", "--format",
                           "json"], capture_output=True, text=True, check=False, timeout=900)
    report: dict[str, Any] = json.loads(done.stdout)
    wanted = {"proved": 0, "refuted": 1, "unknown": 1, "": 2}[report.get("proof", "")]
    assert done.returncode == wanted, f"status {done.returncode} for {first} and {second}"
    for rule in filter(None, (piece["rule"] for piece in report.get("pieces", ()))):
        second.with_suffix(".rules").write_text(rule)
        listed = subprocess.run([PROGRAM, "--list", "--no-db", "--only", rule.split()[1], "--rules",
                                 second.with_suffix(".rules")], capture_output=True, text=True,
                                check=False)
        assert listed.returncode == 0, f"a piece does not compile:\n{rule}{listed.stderr}"
    return report


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def nodes_of(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for graph in graphs_of(model.graph) for node in graph.node]


def tensors_of(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [*(t for graph in graphs_of(model.graph) for t in graph.initializer),
            *(a.t for node in nodes_of(model) for a in node.attribute if a.HasField("t"))]


def pick(items: list[T], random: Random) -> T | None:
    return items[random.integers(len(items))] if items else None


def change_element(model: onnx.ModelProto, random: Random, large: bool) -> str | None:
    """Moves a float by 1/10,000 of itself, adds an epsilon to 0, or changes an integer by 1.

    An element far below its tensor's mean moves by that share of the mean: it may be what is left
    of a sum that cancels, and a share of itself would then be within the sum's rounding error.
    """
    tensors = tensors_of(model)
    tensor = pick([t for t in tensors if 0 < (size := np.prod(t.dims)) and (size > 1) == large],
                  random)
    if tensor is None:
        return None
    values = to_array(tensor).copy()
    old = values.flat[at := random.integers(values.size)]
    if values.dtype.kind == "f":
        step = max(1e-4, 32 * float(np.finfo(values.dtype).eps))
        usual = np.abs(values[np.isfinite(values)], dtype=float).sum() / values.size
        moved = float(old) + step * (max(abs(float(old)), usual) or step)
        with np.errstate(over="ignore"):
            values.flat[at] = moved if np.isfinite(old) else 0
    elif values.dtype.kind in "iub":
        values.flat[at] = old ^ True
    tensor.CopyFrom(from_array(values, tensor.name))
    return f"'{tensor.name}'[{at}]: {old} to {values.flat[at]}"


def change_attribute(model: onnx.ModelProto, random: Random) -> str | None:
    found = pick([(node, a) for node in nodes_of(model) for a in node.attribute
                  if a.type in (a.INT, a.FLOAT) or a.ints], random)
    if found is None:
        return None
    node, attribute = found
    if attribute.type == attribute.INT:
        attribute.i += -1 if attribute.i else 1
    elif attribute.type == attribute.FLOAT:
        attribute.f = attribute.f * 1.0001 if random.integers(2) else 0
    else:
        i, j = random.integers(len(attribute.ints), size=2)
        attribute.ints[i], attribute.ints[j] = attribute.ints[j] + (i == j), attribute.ints[i]
    return f"{attribute.name} of '{node.output[0]}'"


def change_op(model: onnx.ModelProto, random: Random) -> str | None:
    found = pick([(node, op) for node in nodes_of(model) for group in SIMILAR_OPS
                  if node.op_type in group for op in sorted(group - {node.op_type})], random)
    if found is None:
        return None
    found[0].op_type = found[1]
    return f"'{found[0].output[0]}' to {found[1]}"


def change_edge(model: onnx.ModelProto, random: Random) -> str | None:
    """Swaps two inputs of a node, or makes it read what one of them was made from."""
    nodes = nodes_of(model)
    producers = {name: node for node in nodes for name in node.output}
    found = pick([(node, i) for node in nodes for i in range(len(node.input))], random)
    if found is None:
        return None
    node, i = found
    if (source := producers.get(node.input[i])) and source.input and random.integers(3):
        node.input[i] = source.input[random.integers(len(source.input))]
    else:
        j = (i + 1) % len(node.input)
        node.input[i], node.input[j] = node.input[j], node.input[i]
    return f"input {i} of '{node.output[0]}'"


MUTATIONS: dict[str, Mutation] = {
    "weight": lambda model, random: change_element(model, random, large=True),
    "constant": lambda model, random: change_element(model, random, large=False),
    "attribute": change_attribute, "op": change_op, "edge": change_edge,
}


def in_float64(path: Path, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    def widened(array: np.ndarray) -> np.ndarray:
        return array.astype(np.float64) if array.dtype == np.float32 else array

    model = check_rewrite.load(path)
    for tensor in tensors_of(model):
        tensor.CopyFrom(from_array(widened(to_array(tensor)), tensor.name))
    return list(ReferenceEvaluator(model).run(None, {k: widened(v) for k, v in feed.items()}))


def same_outputs(model: Path, mutant: Path) -> bool | None:
    """None if onnxruntime cannot run even the model."""
    feeds = list(check_rewrite.make_feeds(check_rewrite.load(model), override=False))
    for scale in (0, 10):
        feeds.append({name: np.array(value * scale, value.dtype) if value.dtype.kind == "f"
                      else value for name, value in feeds[0].items()})
    try:
        wanted = check_rewrite.evaluate(model, feeds, "model")
    except check_rewrite.Failure:
        return None
    try:
        got = check_rewrite.evaluate(mutant, feeds, "mutant")
    except check_rewrite.Failure:
        return False
    if all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
           for one, other in zip(wanted, got, strict=True)
           for a, b in zip(one, other, strict=True)):
        return True
    # A changed number may cancel over the reals, and still change how the rest is rounded.
    return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=1e-9) for feed in feeds
               for a, b in zip(in_float64(model, feed), in_float64(mutant, feed), strict=True))


@dataclass
class Tally:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # By mutation and outcome.
    wrong: list[str] = field(default_factory=list)

    def mutate(self, original: Path, result: Path, rounds: int, random: Random) -> None:
        """Makes up to `rounds` mutants of each kind from a result that is proved."""
        mutant, seen = result.with_suffix(".mutant.onnx"), set()
        unchanged = check_rewrite.load(result)
        for kind, mutation in list(MUTATIONS.items()) * rounds:
            model = onnx.ModelProto()
            model.CopyFrom(unchanged)
            what = mutation(model, random)
            if what is None or what in seen or model == unchanged:
                continue
            seen.add(what)
            onnx.save(model, mutant)
            outcome = prove(original, mutant).get("proof", "invalid")
            if outcome == "proved":
                outcome = {True: "harmless", False: "wrong", None: "not run"}[
                    same_outputs(result, mutant)]
            if outcome == "wrong":
                self.wrong.append(f"{result.name}: {kind} {what}")
            self.counts[kind, outcome] += 1

    def show(self) -> None:
        outcomes = ("invalid", "refuted", "unknown", "harmless", "not run", "wrong")
        print("\n| Mutation | Invalid | `refuted` | `unknown` | `proved`, same outputs "
              "| `proved`, not run | `proved`, other outputs |\n" + "|---" * 7 + "|")
        for kind in MUTATIONS:
            print(f"| {kind} | " + " | ".join(str(self.counts[kind, o]) for o in outcomes) + " |")
        for line in self.wrong:
            print("proved, but its outputs differ:", line)
