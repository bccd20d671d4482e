#!/usr/bin/env python3
"""Holds the definitions of onnxruntime's own ops, and of the retired ones, against its kernels.

Each covered node must give the kernel's results, and keep its shape at a symbolic batch size. Each
node that a definition does not cover must pass through. Arguments choose ops by name.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from differential.runtime import Refused, open_session, report, rewrite, run
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
BATCH = 7  # No other axis has this size.


@dataclass
class Case:
    op: str
    inputs: list[np.ndarray | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: str = "y"  # A letter for each, or "-" for one that is left out.
    domain: str = "com.microsoft"
    opset: int = 17
    tolerance: float = 1e-5  # As a share of the largest result.

    def __str__(self) -> str:
        shapes = [None if x is None else x.shape for x in self.inputs]
        return f"{self.op} {self.attributes} {shapes}"


def real(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


def positive(*shape: int) -> np.ndarray:
    return RANDOM.uniform(0.01, 0.03, shape).astype(np.float32)


def whole(low: int, high: int, *shape: int, dtype: Any = np.int32) -> np.ndarray:
    return RANDOM.integers(low, high, shape).astype(dtype)


def subsets(*tensors: np.ndarray) -> Iterator[list[np.ndarray | None]]:
    for chosen in itertools.product((False, True), repeat=len(tensors)):
        yield [x if given else None for x, given in zip(tensors, chosen, strict=True)]


def activations() -> Iterator[Case]:
    x = real(BATCH, 3, 8) * 3
    yield Case("Gelu", [x])
    yield Case("BiasGelu", [x, real(8)])
    yield Case("FastGelu", [x])
    yield Case("FastGelu", [x, real(8)])
    yield Case("FastGelu", [x.astype(np.float16)], tolerance=1e-3)
    yield Case("QuickGelu", [x])
    yield Case("QuickGelu", [x], {"alpha": -0.5})


def normalisations() -> Iterator[Case]:
    x, gamma = real(BATCH, 3, 8), real(8)
    yield Case("SimplifiedLayerNormalization", [x, gamma], {"epsilon": 0.1}, "ys", domain="")
    yield Case("SimplifiedLayerNormalization", [x, real(3, 8)], {"axis": 1}, domain="")
    for rest in subsets(real(8), real(8)):
        yield Case("SkipLayerNormalization", [x, real(BATCH, 3, 8), gamma, *rest], {}, "y--t")
    for op in "SkipLayerNormalization", "SkipSimplifiedLayerNormalization":
        yield Case(op, [x, real(1, 3, 8), gamma], {"epsilon": 0.1}, "ymst")
        yield Case(op, [x, real(3, 8), gamma, real(8)], {}, "y--t")
        yield Case(op, [real(BATCH, 8), real(BATCH, 8), gamma])
    ids = whole(0, 9, BATCH, 3)
    mask = (np.arange(3) < whole(0, 4, BATCH, 1)).astype(np.int32)
    for segments, *rest in subsets(whole(0, 2, BATCH, 3), mask, whole(0, 5, BATCH, 3)):
        tables = [real(9, 8), real(5, 8), None if segments is None else real(2, 8)]
        yield Case("EmbedLayerNormalization", [ids, segments, *tables, gamma, real(8), *rest],
                   {"epsilon": 0.01}, "ymt")


def products() -> Iterator[Case]:
    names = "transA", "transB", "transBatchA", "transBatchB"
    for flags in itertools.product((0, 1), repeat=4):
        yield Case("FusedMatMul", [real(3, 3, 3, 3), real(3, 3, 3, 3)],
                   {**dict(zip(names, flags, strict=True)), "alpha": 0.5})
    yield Case("FusedMatMul", [real(BATCH, 2, 4), real(5, 4)], {"transB": 1})
    yield Case("FusedMatMul", [real(4), real(4, 5)], {"transA": 1})
    yield Case("FusedMatMul", [real(BATCH, 4), real(4)], {"transB": 1})
    x, w = real(BATCH, 4, 5, 5), real(6, 2, 3, 3)
    window = {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]}
    for rest in subsets(real(6), real(BATCH, 6, 3, 3)):
        yield Case("FusedConv", [x, w, *rest], {**window, "activation": "Relu"})
    yield Case("FusedConv", [x, w], {"group": 2, "auto_pad": "SAME_UPPER"})
    for name, numbers in (("Sigmoid", []), ("Tanh", []), ("LeakyRelu", [0.2]),
                          ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])):
        yield Case("FusedConv", [x, w], {**window, "activation": name,
                                         **({"activation_params": numbers} if numbers else {})})


def packed_product(bits: int, k: int, zero: str = "", bias: bool = False, **more: int) -> Case:
    n, blocks = 5, -(-k // 32)
    zero_point = {"bytes": whole(0, 256, n, -(-blocks * bits // 8), dtype=np.uint8),
                  "floats": real(n, blocks) + 3}.get(zero)
    inputs = [real(BATCH, 2, k), whole(0, 256, n, blocks, 4 * bits, dtype=np.uint8),
              positive(n, blocks), zero_point, None, real(n) if bias else None]
    return Case("MatMulNBits", inputs, {"K": k, "N": n, "bits": bits, "block_size": 32, **more})


def quantised() -> Iterator[Case]:
    for bits, k, zero in itertools.product((2, 4, 8), (64, 80), ("", "bytes")):
        yield packed_product(bits, k, zero, bias=k == 80)
    yield packed_product(4, 96, "floats")
    for k, zero in (64, ""), (80, "bytes"):
        # A processor may lack the kernel that rounds, so the tolerance is that rounding's.
        case = packed_product(4, k, zero, accuracy_level=4)
        case.tolerance = 2e-2
        yield case
    # Weights of 7 bits, since some processors saturate a sum of two products of bytes.
    for dtype, low, columns in (np.uint8, 0, ()), (np.int8, -64, (5,)):
        b, scale = whole(low, low + 128, 8, 5, dtype=dtype), positive(*columns)
        zero_point = whole(low, low + 128, *columns, dtype=dtype)
        for rest in subsets(zero_point, real(5)):
            yield Case("DynamicQuantizeMatMul", [real(BATCH, 2, 8), b, scale, *rest])
        a = whole(0, 256, BATCH, 8, dtype=np.uint8)
        for rest in subsets(whole(0, 256, 1, dtype=np.uint8), zero_point, real(5)):
            yield Case("MatMulIntegerToFloat", [a, b, positive(1), scale, *rest])
    for direction, columns in ("forward", ()), ("reverse", (16,)), ("bidirectional", ()):
        d = 1 + (direction == "bidirectional")
        weights = [whole(-64, 64, d, rows, 16, dtype=np.int8) for rows in (3, 4)]
        scales = [positive(d, *columns), np.zeros((d, *columns), np.int8)] * 2
        state = real(d, BATCH, 4)
        optional: list[np.ndarray | None] = [real(d, 32), None, state, state, real(d, 12)]
        for given in False, True:
            rest = [x if given else None for x in optional]
            yield Case("DynamicQuantizeLSTM", [real(5, BATCH, 3), *weights, *rest, *scales],
                       {"hidden_size": 4, "direction": direction}, "yhc", tolerance=1e-4)


def masks(queries: int, keys: int) -> list[np.ndarray | None]:
    return [None, whole(0, keys + 1, BATCH), whole(0, 2, BATCH, keys),
            whole(0, 2, BATCH, queries, keys)]


def attention() -> Iterator[Case]:
    q, k, v = (real(BATCH, 3, 8) for _ in range(3))
    for causal, past in itertools.product((0, 1), (0, 2)):
        # A mild filter, beside which float32 keeps the scores of a fully masked row.
        attributes = {"num_heads": 2, "unidirectional": causal, "mask_filter_value": -9.0}
        cache = real(2, BATCH, 2, past, 4) if past else None
        for i, mask in enumerate(masks(3, 3 + past)):
            bias = real(1, 2, 3, 3 + past) if i % 2 else None
            yield Case("MultiHeadAttention",
                       [q, k, v, real(24), mask, bias, *([] if cache is None else cache)],
                       attributes, "ykv" if past else "y")
            yield Case("Attention", [q, real(8, 24) / 3, real(24), mask, cache,
                                     None if past else bias], attributes, "yp" if past else "y")
    yield Case("MultiHeadAttention", [q, k, v], {"num_heads": 2}, "ykv")
    yield Case("MultiHeadAttention", [q, real(BATCH, 5, 8), real(BATCH, 5, 6)],
               {"num_heads": 2, "scale": 0.3})
    yield Case("MultiHeadAttention", [q, real(BATCH, 2, 5, 4), real(BATCH, 2, 5, 4)],
               {"num_heads": 2})
    yield Case("MultiHeadAttention", [q, k, v, None, whole(0, 2, BATCH, 3) | (np.arange(3) == 0)],
               {"num_heads": 2})
    yield Case("Attention", [q, real(8, 12), real(12)],
               {"num_heads": 2, "qkv_hidden_sizes": [2, 2, 8]})
    tables = [real(9, 2), real(9, 2)]
    for interleaved, places in itertools.product(
            (0, 1), (whole(0, 9, BATCH, 3, dtype=np.int64), np.array([4]))):
        for x, more in ((q, {}), (real(BATCH, 2, 3, 4), {}),
                        (real(BATCH, 3, 12), {"num_heads": 2, "rotary_embedding_dim": 4})):
            yield Case("RotaryEmbedding", [x, places, *tables],
                       {"interleaved": interleaved, **more})


def grouped(new: int, room: int | None, lengths: Any, packed: bool = False, bias: bool = False,
            **more: Any) -> Case:
    """`room` is the length of the cache, and `lengths` are the samples' after this step."""
    totals = np.resize(np.int32(lengths), BATCH)
    tokens: list[np.ndarray | None] = [real(BATCH, new, 16 * heads) for heads in (4, 2, 2)]
    cache = [None if room is None else real(BATCH, 2, room, 16) for _ in "kv"]
    tables = [real(12, 8) if more.get("do_rotary") else None for _ in "cs"]
    inputs = [*([real(BATCH, new, 128), None, None] if packed else tokens), *cache, totals - 1,
              np.array(totals.max()), *tables, None,
              real(BATCH, 1, new, int(totals.max())) if bias else None]
    return Case("GroupQueryAttention", inputs, {"num_heads": 4, "kv_num_heads": 2, **more}, "ykv")


def grouped_attention() -> Iterator[Case]:
    variations: list[dict[str, Any]] = [
        {}, {"packed": True}, {"bias": True}, {"do_rotary": 1}, {"local_window_size": 2},
        {"do_rotary": 1, "rotary_interleaved": 1, "packed": True}, {"softcap": 2.0, "scale": 0.5}]
    for more in variations:
        yield grouped(3, None, [3], **more)
        yield grouped(3, 0, [3], **more)
        yield grouped(1, 4, [5, 2, 4], **more)
        yield grouped(1, 9, [5, 2, 4], **more)
    yield grouped(3, 0, [3, 2, 1])


def retired() -> Iterator[Case]:
    x = real(BATCH, 2, 4, 5)
    both = {"alpha": 0.7, "beta": -1.5}
    nodes: list[tuple[str, dict[str, Any]]] = [
        ("Affine", both), ("ScaledTanh", both), ("ParametricSoftplus", both),
        ("Scale", {"scale": 3.0}), ("ThresholdedRelu", {"alpha": 0.2}),
        ("ImageScaler", {"scale": 2.0, "bias": [1.0, -1.0]}), ("Crop", {"border": [1, 2, 1, 0]}),
        ("Crop", {"border": [2, 1, 0, 0], "scale": [2, 3]})]
    for op, attributes in nodes:
        yield Case(op, [x], attributes, domain="", opset=9)
    regions = np.array([[0, 0, 4, 3], [1.2, -3, 9, 2.5], [2, 2, 2, 2], [3, 1, 1, 3]], np.float32)
    for opset, mode, ratio in itertools.product((10, 16), ("avg", "max"), (0, 2)):
        yield Case("RoiAlign", [x, regions, np.array([0, 6, 2, 1])],
                   {"mode": mode, "sampling_ratio": ratio, "output_height": 2, "output_width": 3,
                    "spatial_scale": 0.8}, domain="", opset=opset)


def uncovered() -> Iterator[Case]:
    q = real(BATCH, 3, 8)
    ordered = packed_product(4, 64)
    ordered.inputs[4] = whole(0, 2, 64)
    yield ordered
    yield packed_product(4, 64, weight_prepacked=1)
    yield Case("Attention", [q, real(8, 24), real(24)], {"num_heads": 2, "do_rotary": 1})
    yield Case("Attention", [q, real(8, 24), real(24), whole(0, 3, 2 * BATCH)], {"num_heads": 2})
    yield Case("MultiHeadAttention", [real(BATCH, 3, 2, 3, 4)], {"num_heads": 2})
    yield Case("MultiHeadAttention", [q, q, q], {"num_heads": 2}, "ykvs")
    yield grouped(3, 0, [3], smooth_softmax=1)
    yield grouped(3, 0, [3], causal=0)
    yield grouped(3, 0, [3], kv_cache_bit_width=4)
    yield Case("FusedConv", [real(1, 1, 2), real(1, 1, 1)], {"activation": "HardSwish"})


def model_of(case: Case, symbolic: bool = False) -> onnx.ModelProto:
    names = ["" if x is None else f"x{i}" for i, x in enumerate(case.inputs)]
    while not names[-1]:
        names.pop()
    results = [letter.strip("-") for letter in case.outputs]
    nodes = [helper.make_node(case.op, names, results, domain=case.domain, **case.attributes)]
    inputs = [helper.make_tensor_value_info(
        f"x{i}", helper.np_dtype_to_tensor_dtype(x.dtype),
        ["batch" if symbolic and size == BATCH else size for size in x.shape])
        for i, x in enumerate(case.inputs) if x is not None]
    if symbolic:  # The rank is folded only if the shape is known.
        nodes += [helper.make_node("Shape", ["y"], ["sizes"]),
                  helper.make_node("Shape", ["sizes"], ["rank"])]
        results = ["y", "rank"]
    outputs = [onnx.ValueInfoProto(name=name) for name in results if name]
    imports = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(helper.make_graph(nodes, "g", inputs, outputs), ir_version=10,
                             opset_imports=imports)


def evaluate(model: onnx.ModelProto, feed: dict[str, np.ndarray], work: Path) -> list[np.ndarray]:
    folder = Path(tempfile.mkdtemp(dir=work))
    onnx.save(model, folder / "m.onnx")
    for name, tensor in feed.items():
        np.save(folder / name, tensor)
    done = subprocess.run([os.environ.get("REWRITE", "./rewrite"), "--run", folder / "m.onnx",
                           "--target", "reference", "--inputs", folder, "--outputs", folder,
                           "--no-db"], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Refused(done.stderr)
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"output_{i}.pb"))
            for i in range(len(model.graph.output))]


def feed_of(case: Case) -> dict[str, np.ndarray]:
    return {f"x{i}": x for i, x in enumerate(case.inputs) if x is not None}


def check_covered(case: Case, work: Path) -> str | None:
    model, feed = model_of(case), feed_of(case)
    try:
        wanted, got = run(open_session(model), feed), evaluate(model, feed, work)
        left = [node.op_type for node in rewrite(model_of(case, True), work)[0].graph.node]
    except Refused as refusal:
        return f"{case}: {refusal}"
    for i, (a, b) in enumerate(zip(wanted, got, strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"{case}: output {i} is {b.dtype}{b.shape}, not {a.dtype}{a.shape}"
        if not (error := np.abs(a - b).max()) <= case.tolerance * np.abs(a).max():
            return f"{case}: output {i} is off by {error}"
    return None if left == [case.op] else f"{case}: at a symbolic size, {left} are left"


def check_uncovered(case: Case, work: Path) -> str | None:
    model = model_of(case)
    if list(rewrite(model, work)[0].graph.node) != list(model.graph.node):
        return f"{case}: it was changed"
    try:
        evaluate(model, feed_of(case), work)
    except Refused as refusal:
        return None if "cannot be evaluated" in str(refusal) else f"{case}: {refusal}"
    return f"{case}: it was run"


def main() -> int:
    covered = itertools.chain(activations(), normalisations(), products(), quantised(),
                              attention(), grouped_attention(), retired())
    jobs = [(check_covered, case) for case in covered]
    jobs += [(check_uncovered, case) for case in uncovered()]
    with tempfile.TemporaryDirectory() as work:
        return report(check(case, Path(work)) for check, case in jobs
                      if len(sys.argv) == 1 or case.op in sys.argv)


if __name__ == "__main__":
    sys.exit(main())
