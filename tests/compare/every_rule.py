#!/usr/bin/env python3
"""Holds that each default rule's result loads and runs in onnxruntime, over types and opsets.

The graphs of tests/graphs/cases are retyped and respelt. For each type and opset, all that
onnxruntime runs are put side by side in one model, which is rewritten. It must still run, with the
same shapes and no new NaN. In the end, every default rule for standard ops must have fired.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from differential.judge import find_fault, reference
from differential.motifs import instance, make_model, read_motifs, sample
from differential.runtime import Feed, Refused, report, rewrite
from onnx import TensorProto, defs, helper

# The opsets in which onnxruntime's kernels change, or rules gain an op to write.
OPSETS = {
    "FLOAT": (7, 9, 11, 13, 17, 18, 21, 23), "FLOAT16": (7, 11, 14, 20, 23),
    "DOUBLE": (7, 11, 14, 18, 20, 23), "BFLOAT16": (13, 20, 23), "INT32": (9, 12, 23),
    "INT64": (11, 23), "INT8": (12, 23), "UINT8": (13, 23), "INT16": (14, 23), "UINT16": (23,),
    "UINT32": (23,), "UINT64": (23,), "BOOL": (12, 23),
}
Part = tuple[onnx.GraphProto, list[Feed]]


def hide_bfloat16(graph: onnx.GraphProto) -> None:
    """NumPy has no bfloat16, so such inputs and outputs go through Casts from and to float32."""
    for value in [*graph.input, *graph.output]:
        if value.type.tensor_type.elem_type == TensorProto.BFLOAT16:
            inner, is_input = value.name, value in graph.input
            value.name, value.type.tensor_type.elem_type = f"{inner}_wide", TensorProto.FLOAT
            if is_input:
                graph.node.insert(0, helper.make_node("Cast", [value.name], [inner],
                                                      to=TensorProto.BFLOAT16))
            else:
                graph.node.append(helper.make_node("Cast", [inner], [value.name],
                                                   to=TensorProto.FLOAT))


def runnable(dtype: int, opset: int) -> Iterator[Part]:
    """The graphs that run, each with two feeds. In the second, sizes are 0 if it runs so."""
    rng = np.random.default_rng(0)
    for number, motif in enumerate(read_motifs()):
        if "stay" in motif.name:  # A near miss.
            continue
        if graph := instance(motif, dtype, opset, f"{motif.name}{number}_"):
            hide_bfloat16(graph)
            feeds = [{v.name: sample(v, size, rng) for v in graph.input} for size in (2, 0)]
            if feeds := reference(make_model(graph, opset), feeds)[0]:
                for value in [*graph.input, *graph.output]:
                    for dim in value.type.tensor_type.shape.dim:
                        if dim.dim_param:
                            dim.dim_param += str(number)
                yield graph, [feeds[0], feeds[-1]]


def check_together(parts: list[Part], opset: int, work: Path, fired: set[str],
                   *options: str) -> Iterator[str]:
    """Yields the faults, which it narrows down by halving."""
    graph, feeds = onnx.GraphProto(name="g"), [{}, {}]
    for part, own in parts:
        graph.MergeFrom(part)
        feeds = [whole | feed for whole, feed in zip(feeds, own, strict=True)]
    model = make_model(graph, opset)
    feeds, wanted = reference(model, feeds)
    try:
        result, names = rewrite(model, work, *options)
        fired |= names
        fault = "the graphs do not run together" if len(feeds) < 2 else find_fault(
            model, feeds, wanted, result, judge_rounding=False)
    except Refused as refusal:
        fault = str(refusal)
    if fault and len(parts) > 1:
        halves = parts[:len(parts) // 2], parts[len(parts) // 2:]
        narrowed = [found for half in halves
                    for found in check_together(half, opset, work, fired, *options)]
        yield from narrowed or [fault]
    elif fault:
        yield f"{graph.output[0].name}: {fault}"


def default_rules() -> set[str]:
    """Those that simplify or fuse standard ops."""
    text = "\n".join(file.read_text(encoding="utf-8") for folder in ("simplify", "fuse")
                     for file in Path("rules", folder).glob("*.rules"))
    rules = re.findall(r"^rule (\w+)([^{]*)\{(.*?)(?:where|=>)", text, re.MULTILINE | re.DOTALL)
    return {name for name, flags, pattern in rules if not re.search(r"\boff\b", flags)
            and all(map(defs.has, re.findall(r"\b([A-Z]\w+)\(", pattern)))}


def check(work: Path) -> Iterator[str | None]:
    fired: set[str] = set()
    for name, opsets in OPSETS.items():
        for opset in opsets:
            parts = list(runnable(getattr(TensorProto, name), opset))
            faults = list(check_together(parts, opset, work, fired))
            yield from (f"{name.lower()}, opset {opset}, {fault}" for fault in faults)
            yield from [None] * (len(parts) - len(faults))
    # Attention replaces a guard against NaN only on request, and then takes no empty tensor.
    guarded = [(graph, [feeds[0], feeds[0]]) for graph, feeds in runnable(TensorProto.FLOAT, 21)
               if any(node.op_type == "IsNaN" for node in graph.node)]
    yield from check_together(guarded, 21, work, fired, "--opset", "23")
    if idle := default_rules() - fired:
        yield f"these rules never fired: {' '.join(sorted(idle))}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(report(check(Path(folder))))
