#!/usr/bin/env python3
"""Holds the `accept` items of rules/runtimes/ against the installed onnxruntime.

They must accept a node of each op, opset and type if and only if onnxruntime loads it, and one of
its own ops if and only if it runs. They must name just the ops of other domains that it has. And
for each limit of a kernel, a user's rule that oversteps it must be held back, must spoil the model
once the protection is off, and must fire on a graph just within the limit.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
import runtime_ops
from differential.runtime import Refused, open_session, report, rewrite, run
from onnx import TensorProto, defs, helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as registry
from runtime_ops import BATCH, Case, real, whole

PROGRAM = os.environ.get("REWRITE", "./rewrite")
# The nodes of the first ones need more than types to be loaded. The others are not defined, so they
# are accepted by name, whatever their types.
NOT_PROBED = {"CausalConvWithState", "Constant", "If", "LinearAttention", "Loop", "Scan", "Scatter",
              "Upsample", "DeformConv", "Det", "MaxRoiPool", "OptionalGetElement"}
# So are the nodes that a definition does not cover, and the Resize of opset 10 to a computed size.
NOT_COVERED = {("QuantizeLinear", "int32"), ("QLinearMatMul", "float8e4m3fnuz"),
               ("TensorScatter", "float8e4m3fnuz"), ("MatMulNBits", "float64"),
               ("MatMulIntegerToFloat", "float64"), ("MelWeightMatrix", "bfloat16"),
               ("MelWeightMatrix", "double"),
               *((op, dtype) for op in ("DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
                 for dtype in ("float16", "float64"))}
# The function that defines an op loads in some opsets only, so these are tried in every one.
ERRATIC = {"Clip", "Elu", "HannWindow", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "PRelu",
           "MeanVarianceNormalization", "ReduceLogSumExp", "Relu", "Selu", "Softplus", "Softsign",
           "Swish", "ThresholdedRelu"}
OPSETS = range(7, 30)
TYPES = ("float16", "bfloat16", "float", "double", "bool", "float8e4m3fnuz",
         *(f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)))
FLOATS = ("float16", "bfloat16", "float", "double")
RESULT = -1
# What a node needs in order to be loaded at all.
ATTRIBUTES = {"axis": 0, "axes": [0], "blocksize": 2, "direction": "LEFT", "ends": [1],
              "equation": "i->i", "k": 1, "kernel_shape": [1], "num_groups": 1, "pads": [0, 0],
              "pooled_shape": [1, 1], "scales": [1.0], "shape": [1], "size": 1, "starts": [0],
              "to": TensorProto.FLOAT}
RESULT_ATTRIBUTES = ("to", "dtype", "output_datatype")
EXTRAS = {"Split": {"num_outputs": 1}, "Mod": {"fmod": 1},
          **dict.fromkeys(("RNN", "GRU", "LSTM"), {"hidden_size": 1})}
# A node over x, a type of x that is beyond the kernel, and one that is not. N is run as 0.
LIMITS = [
    ("Softsign(x)", "double[2]", "float16[2]"),
    ("Pow(Cast(x, to=float32), x)", "int8[2]", "int64[2]"),
    ("Attention(x, x, x)", "float[N,1,2,2]", "float[1,1,2,2]"),
    ("Attention(x, x, x, scale=1)", "float16[1,1,2,2]", "float[1,1,2,2]"),
    ("Attention(x, x, x, ReduceMax(x, axes=[2]))", "float[1,1,2,2]", "float[1,1,1,1]"),
    ("GroupNormalization(x, tensor([1], float32), tensor([1], float32), num_groups=1)",
     "float[N,1,2]", "float[1,1,2]"),
    ("GlobalMaxPool(x)", "float[1,N,2]", "float[N,1,2]"),
    ("Conv(x, Reshape(tensor(1, float32), shape=[1, 1, 1]))", "float[1,1,N]", "float[N,1,1]"),
    ("LayerNormalization(x, tensor([1], float32))", "float[2,N]", "float[N,2]"),
    ("RMSNormalization(x, tensor([1], float32))", "double[2]", "float[2]"),
    ("MaxPool(x, kernel_shape=shape(x)[2:])", "float[1,1,1,1,1,1]", "float[1,1,1,1,1]"),
    ("MaxPool(x, kernel_shape=shape(x)[2:], pads=[2, 0])", "float[1,1,2]", "float[1,1,3]"),
    ("Pad(x, pads=[1, 1] * rank(x))", "float[]", "float[1]"),
    ('Pad(x, pads=[2, 0], mode="reflect")', "float[2]", "float[3]"),
    ('Pad(x, pads=[0, 1, 0, 0], mode="wrap")', "float[N,2]", "float[1,2]"),
    ('ScatterElements(x, tensor([0], int64), x, reduction="add")', "float16[1]", "float[1]"),
    ("ReduceSum(x)", "int32[2]", "float[2]"),
]


def number(name: str) -> int:
    return int(getattr(TensorProto, name.upper()))


def allowed(formal: defs.OpSchema.FormalParameter) -> list[str]:
    return [name for name in TYPES if f"tensor({name})" in formal.types]


def formal_at(schema: defs.OpSchema, place: int) -> defs.OpSchema.FormalParameter:
    return schema.outputs[0] if place == RESULT else schema.inputs[place]


def probe(schema: defs.OpSchema, opset: int, place: int, dtype: str) -> onnx.ModelProto:
    """A node of the op with this type at this place, and usual ones elsewhere."""
    chosen = formal_at(schema, place).type_str
    usual = [dtype] * (place == 0 and dtype in FLOATS) + ["float", "int64", "uint8"]
    usual = ["int64"] if schema.name == "OneHot" else usual
    inputs = [
        helper.make_tensor_value_info(f"x{i}", number(dtype if formal.type_str == chosen else next(
            name for name in usual + allowed(formal) if name in allowed(formal))), None)
        for i, formal in enumerate(schema.inputs[:schema.min_input])]
    if schema.name == "Resize" and opset >= 13:  # Its scales became optional.
        inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "rs"]
    attributes = {name: ATTRIBUTES[name] for name, a in schema.attributes.items() if a.required}
    attributes |= {k: v for k, v in EXTRAS.get(schema.name, {}).items() if k in schema.attributes}
    if place == RESULT:
        attributes |= {k: number(dtype) for k in RESULT_ATTRIBUTES if k in schema.attributes}
    outputs = [f"y{i}" for i in range(max(1, schema.min_output))]
    node = helper.make_node(schema.name, [value.name for value in inputs], outputs, **attributes)
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=y) for y in outputs])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def loads(model: onnx.ModelProto) -> bool:
    try:
        open_session(model)
    except Refused:
        return False
    return True


def accepted(models: list[onnx.ModelProto], work: Path) -> list[bool | None]:
    """Whether the items accept each model's one node, or None if it is not valid."""
    whole_model = onnx.ModelProto(ir_version=10, opset_import=models[0].opset_import)
    for i, model in enumerate(models):
        graph = onnx.compose.add_prefix_graph(model.graph, f"n{i}_")
        graph.node[0].name = str(i)
        whole_model.graph.MergeFrom(graph)
    (path := work / "probes.onnx").write_bytes(whole_model.SerializeToString())
    done = subprocess.run([PROGRAM, path, "--no-db", "--level", "none", "--runtime", "onnxruntime",
                           "--opset", str(models[0].opset_import[0].version), "--format", "json"],
                          capture_output=True, text=True, check=False)
    if done.returncode > 1:
        return [None] if len(models) == 1 else [accepted([one], work)[0] for one in models]
    left = {entry["node"] for entry in json.loads(done.stdout).get("unaccepted", [])}
    return [str(i) not in left for i in range(len(models))]


def places(schema: defs.OpSchema) -> Iterator[int]:
    """One for each type that a node can choose."""
    seen = set()
    chooses_result = any(name in schema.attributes for name in RESULT_ATTRIBUTES)
    for place in [*range(schema.min_input), *[RESULT] * chooses_result]:
        if (variable := formal_at(schema, place).type_str) not in seen:
            seen.add(variable)
            yield place


def check_types(work: Path) -> Iterator[str | None]:
    standard = {schema.name for schema in defs.get_all_schemas() if not schema.domain}
    for op in sorted(standard - NOT_PROBED):
        for opset in (opset for opset in OPSETS if defs.has(op, opset)):
            schema = defs.get_schema(op, opset)
            changes = OPSETS if op in ERRATIC else (OPSETS[0], *OPSETS[-2:], schema.since_version)
            if opset not in changes or schema.deprecated or (op, opset) == ("Resize", 10):
                continue
            uses = [(place, dtype) for place in places(schema)
                    for dtype in allowed(formal_at(schema, place))
                    if (op, dtype) not in NOT_COVERED][:1 if opset == OPSETS[-1] else None]
            required = {name for name, a in schema.attributes.items() if a.required}
            if not uses or required - set(ATTRIBUTES) or not all(
                    map(allowed, schema.inputs[:schema.min_input])):
                continue
            models = [probe(schema, opset, *use) for use in uses]
            for (place, dtype), model, claim in zip(uses, models, accepted(models, work),
                                                    strict=True):
                if claim is not None:
                    yield None if loads(model) == claim else (
                        f"{op} in opset {opset} with {dtype} at {place} "
                        f"{'does not load' if claim else 'loads'}")


def check_names() -> Iterator[str | None]:
    listing = subprocess.run([PROGRAM, "--list", "--only", "onnxruntime", "--no-db", "--format",
                              "json"], capture_output=True, text=True, check=True).stdout
    named = {name for name in json.loads(listing)["runtimes"][0]["ops"] if "." in name}
    kernels = {f"{kernel.domain}.{kernel.op_name}" for kernel in registry.get_all_opkernel_def()
               if kernel.domain and kernel.provider == "CPUExecutionProvider"}
    for name in sorted(kernels | named):
        is_named = name in named or f"{name.rpartition('.')[0]}.*" in named
        yield None if "*" in name or is_named == (name in kernels) else (
            f"{name} {'has no kernel' if is_named else 'is not named'}")


def edge_cases() -> Iterator[Case]:
    """Nodes that the definitions cover, at the ends of what the kernels take."""
    yield Case("QuickGelu", [real()])
    yield Case("FastGelu", [real(8)])
    for rank in 3, 5, 6:
        yield Case("FusedConv", [real(*[2] * rank), real(*[2] * rank)], {"activation": "Relu"})
    yield Case("SimplifiedLayerNormalization", [real(2, 8), real(8).astype(np.float16)], domain="")
    yield Case("SkipLayerNormalization", [real(1, 3, 8), real(2, 3, 8), real(8)])
    for size, rotary in (4, 0), (8, 0), (8, 1), (16, 1):
        tables = [real(4, size // 2)] * 2 * rotary
        yield Case("GroupQueryAttention",
                   [*[real(1, 2, size)] * 3, None, None, whole(1, 2, 1), whole(2, 3), *tables],
                   {"num_heads": 1, "kv_num_heads": 1, "do_rotary": rotary}, "ykv")
    yield Case("Attention", [real(1, 3, 8), real(8, 24)], {"num_heads": 2})
    yield Case("MultiHeadAttention", [real(1, 3, 8), real(1, 2, 5, 4), real(1, 2, 5, 6)],
               {"num_heads": 2})
    for a, b in (np.int8, np.int8), (np.int8, np.uint8), (np.uint8, np.int8):
        yield Case("MatMulIntegerToFloat",
                   [whole(0, 9, BATCH, 4, dtype=a), whole(0, 9, 4, 4, dtype=b), real(1), real(1)])


def check_own_ops(work: Path) -> Iterator[str | None]:
    cases = chain(runtime_ops.activations(), runtime_ops.normalisations(), runtime_ops.products(),
                  runtime_ops.quantised(), runtime_ops.attention(),
                  runtime_ops.grouped_attention())
    chosen = list(edge_cases())
    for case in {case.op: case for case in cases}.values():
        chosen += [dataclasses.replace(case, inputs=[
            x.astype(dtype) if x is not None and x.dtype == np.float32 else x for x in case.inputs])
            for dtype in (np.float32, np.float16, np.float64)
            if (case.op, np.dtype(dtype).name) not in NOT_COVERED]
    models = [runtime_ops.model_of(case) for case in chosen]
    for case, model, claim in zip(chosen, models, accepted(models, work), strict=True):
        try:
            run(open_session(model), runtime_ops.feed_of(case))
            fault = None if claim else "it runs"
        except Refused as refusal:
            fault = str(refusal)[-200:] if claim else None
        dtypes = {x.dtype.name for x in case.inputs if x is not None}
        yield fault and f"{case} of {dtypes}: {fault}"


def outcome(node: str, operand: str, work: Path, *options: str) -> str:
    """What becomes of a model when a rule writes the node, over an x of that type."""
    dtype, sizes = operand.rstrip("]").split("[")
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 23]> g ({operand.replace("[]", "")} x) => (y) '
        "{ y = Abs(x) }")
    (rules := work / "limit.rules").write_text(
        f"rule limit {{ Abs(x) => x - Cast(ReduceMax({node}, keepdims=0), to=dtype(x)) }}")
    result, fired = rewrite(model, work, "--rules", str(rules), "--unchecked", "--only", "limit",
                            *options)
    if "limit" not in fired:
        return "held back"
    shape = [int(size.replace("N", "0")) for size in sizes.split(",") if size]
    numpy_type = helper.tensor_dtype_to_np_dtype(number(dtype))
    feed = {"x": np.full(shape, {"int32": 2**30, "float16": 200}.get(dtype, 2), numpy_type)}
    try:
        got = run(open_session(result), feed)[0]
    except Refused:
        return "spoiled"
    wanted = ReferenceEvaluator(result).run(None, feed)[0] if dtype == "int32" else got
    return "runs" if np.array_equal(got, wanted) else "spoiled"  # A NaN is equal to nothing.


def check_limits(work: Path) -> Iterator[str | None]:
    for node, beyond, within in LIMITS:
        found = [outcome(node, beyond, work),
                 outcome(node, beyond, work, "--disable", "protect_kernels"),
                 outcome(node, within, work)]
        yield None if found == ["held back", "spoiled", "runs"] else f"{node}: {found}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(report(chain(check_names(), *(check(Path(folder)) for check in (
            check_types, check_own_ops, check_limits)))))
