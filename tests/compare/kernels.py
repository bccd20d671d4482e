#!/usr/bin/env python3
"""Holds engine/passes/protect/kernels.c against the installed onnxruntime.

The table of types must say of each op, opset and type whether onnxruntime loads such a node. And
for each limit of a kernel, a user's rule that oversteps it must be held back, must spoil the model
once the protection is off, and must fire on a graph just within the limit.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
from differential.runtime import Refused, open_session, report, rewrite, run
from onnx import TensorProto, defs, helper
from onnx.reference import ReferenceEvaluator

SOURCE = Path("engine/passes/protect/kernels.c")
HISTORY = Path("engine/onnx/opsets/history.c")
NEVER_WRITTEN = {"CausalConvWithState", "Constant", "If", "LinearAttention", "Loop", "Scan",
                 "Scatter", "Upsample"}
OPSETS = range(7, 29)
TYPES = {"F16": "float16", "BF16": "bfloat16", "F32": "float", "F64": "double", "BOOL": "bool",
         "F8": "float8e4m3fnuz",
         **{f"{s[0].upper()}{n}": f"{s}{n}" for s in ("int", "uint") for n in (8, 16, 32, 64)}}
FLOATS = ("float16", "bfloat16", "float", "double")
RESULT = -1
PLACES = {"FIRST": 0, "SECOND": 1, "RESULT": RESULT}
Row = tuple[int, int, set[str], set[str]]
# Floats that must have the first operand's type, which is a limit, and types that rules cannot
# choose.
COUPLED = {("Attention", 2), ("BatchNormalization", 1), ("BatchNormalization", 3),
           ("GridSample", 1), ("RMSNormalization", 1), ("MelWeightMatrix", 3), ("QLinearMatMul", 3)}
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
    ("ReduceSum(x)", "int32[2]", "float[2]"),
]


def number(name: str) -> int:
    return int(getattr(TensorProto, name.upper()))


def allowed(formal: defs.OpSchema.FormalParameter) -> list[str]:
    return [name for name in TYPES.values() if f"tensor({name})" in formal.types]


def formal_at(schema: defs.OpSchema, place: int) -> defs.OpSchema.FormalParameter:
    return schema.outputs[0] if place == RESULT else schema.inputs[place]


def loads(schema: defs.OpSchema, opset: int, place: int, dtype: str) -> bool:
    """Whether onnxruntime takes the op with this type at this place, and usual ones elsewhere."""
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
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    try:
        open_session(model)
    except Refused:
        return False
    return True


def read_table() -> tuple[list[Row], set[str]]:
    """The rows, and the erratic ops."""
    text = SOURCE.read_text(encoding="utf-8")
    sets = {name: {dtype} for name, dtype in TYPES.items()} | {"NONE": set()}

    def evaluate(expression: str) -> set[str]:
        union, _, without = expression.partition(" & ~")
        return set().union(*(sets[name] for name in union.split(" | "))) - sets.get(without, set())

    def words(literals: str) -> set[str]:
        return set(re.findall(r"\w+", literals))

    for name, expression in re.findall(r"(\w+) = (\w+(?: \| \w+)+),", text):
        sets[name] = evaluate(expression)
    rows = [(PLACES[place], int(since), evaluate(dtypes), words(ops))
            for place, since, dtypes, ops in re.findall(
                r'\{(FIRST|SECOND|RESULT), (\d+), ([^,]+),\s+("[^}]+")\}', text)]
    return rows, words(text.partition("erratic_ops[] =")[2].partition(";")[0])


def places(schema: defs.OpSchema, listed: set[int]) -> Iterator[int]:
    """The listed places, and one for each other type that a node can choose."""
    seen = {formal_at(schema, place).type_str for place in listed}
    yield from listed
    chooses_result = any(name in schema.attributes for name in RESULT_ATTRIBUTES)
    for place in [*range(schema.min_input), *[RESULT] * chooses_result]:
        if (variable := formal_at(schema, place).type_str) not in seen:
            seen.add(variable)
            yield place


def check_types() -> Iterator[str | None]:
    rows, erratic = read_table()
    known = set(re.findall(r'^    \{"(\w+)"', HISTORY.read_text(encoding="utf-8"), re.MULTILINE))
    for op in sorted(known.union(*(ops for *_, ops in rows)) - NEVER_WRITTEN):
        own = [row for row in rows if op in row[3]]
        for opset in (opset for opset in OPSETS if defs.has(op, opset)):
            schema = defs.get_schema(op, opset)
            changes = {OPSETS[0], OPSETS[-1], schema.since_version, *(row[1] for row in own)}
            if opset not in changes or schema.deprecated:
                continue
            table = {place: dtypes for place, since, dtypes, _ in own if since <= opset}
            if set() in table.values():  # Then no other place matters.
                table = {place: set() for place in places(schema, set(table))}
            for place in places(schema, set(table)):
                if (op, place) in COUPLED:
                    continue
                for dtype in allowed(formal_at(schema, place)):
                    claimed = dtype in table.get(place, {dtype})
                    if claimed or op not in erratic:
                        agrees = loads(schema, opset, place, dtype) == claimed
                        yield None if agrees else (f"{op} in opset {opset} with {dtype} at {place} "
                                                   f"{'does not load' if claimed else 'loads'}")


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


def check_limits() -> Iterator[str | None]:
    with tempfile.TemporaryDirectory() as name:
        for node, beyond, within in LIMITS:
            found = [outcome(node, beyond, Path(name)),
                     outcome(node, beyond, Path(name), "--disable", "protect_kernels"),
                     outcome(node, within, Path(name))]
            yield None if found == ["held back", "spoiled", "runs"] else f"{node}: {found}"


if __name__ == "__main__":
    sys.exit(report(chain(check_types(), check_limits())))
