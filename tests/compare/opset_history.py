"""Holds the table in engine/onnx/opsets/history.c against ONNX's own schemas.

For each op and each opset from 7 to 29: the types that the table allows for its data, the
attributes that it has gained, and those that have become inputs.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from onnx import defs

OLDEST, NEWEST = 7, 29
SOURCE = Path("engine/onnx/opsets/history.c")
NAMES = {
    "F8": "float8e4m3fnuz",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float",
    "F64": "double",
    "BOOL": "bool",
    **{f"{s[0].upper()}{n}": f"{s}{n}" for s in ("int", "uint") for n in (8, 16, 32, 64)},
}
GROUPS = {
    "ANY": "IEEE INTS BOOL",
    "INTS": "NARROW WIDE",
    "IEEE": "F16 F32 F64",
    "NARROW": "I8 I16 U8 U16",
    "WIDE": "I32 I64 U32 U64",
    "SIGNED": "I8 I16 I32 I64",
}
# Changes that engine/onnx/opsets/legacy.c handles, and types that ONNX later took back.
ELSEWHERE = {
    ("BatchNormalization", "spatial"),
    ("Pad", "value"),
    ("Resize", "coordinate_transformation_mode"),
    ("Resize", "nearest_mode"),
    ("Erf", "TYPES"),
    ("ReduceLogSum", "TYPES"),
    ("ReduceLogSumExp", "TYPES"),
}
NOT_RESPELT = {"Constant", "Scan", "Upsample"}
Change = tuple[str, int, str]


def read_table() -> dict[str, list[Change]]:
    rows = re.findall(r'\{"(\w+)", \{(.*?)\}\},', SOURCE.read_text(), re.DOTALL)
    pattern = r'([A-Z_]+)\((\d+)(?:, "?([^")]*)"?)?\)'
    return {
        op: [(kind, int(opset), what) for kind, opset, what in re.findall(pattern, changes)]
        for op, changes in rows
    }


def dtypes(words: str) -> set[str]:
    found: set[str] = set()
    for word in re.findall(r"\w+", words):
        found |= dtypes(GROUPS[word]) if word in GROUPS else {f"tensor({NAMES[word]})"}
    return found


def faults(op: str, changes: list[Change], opset: int) -> Iterator[str]:
    schema = defs.get_schema(op, opset)
    for kind, values in (("TYPES", schema.inputs[op == "Where" :]), ("RESULTS", schema.outputs)):
        if any(k == kind for k, _, _ in changes) and (op, kind) not in ELSEWHERE:
            ours = dtypes(" ".join(w for k, since, w in changes if k == kind and since <= opset))
            if wrong := ours ^ (set(values[0].types) & dtypes(" ".join(NAMES))):
                yield f"{kind} differ in {sorted(wrong)}"
    if opset == OLDEST or op in NOT_RESPELT or not defs.has(op, opset - 1):
        return
    before, now = set(defs.get_schema(op, opset - 1).attributes), set(schema.attributes)
    for kind, names in (("GAINS", now - before), ("MOVES", before - now)):
        for name in names:
            if (kind, opset, name) not in changes and (op, name) not in ELSEWHERE:
                yield f"no {kind} for {name}"


def main() -> int:
    table = read_table()
    ops = sorted({schema.name for schema in defs.get_all_schemas() if not schema.domain})
    found = [
        f"FAIL {op} in opset {opset}: {fault}"
        for op in ops
        for opset in range(OLDEST, NEWEST + 1)
        if defs.has(op, opset)
        for fault in faults(op, table.get(op, []), opset)
    ]
    if list(table) != sorted(table):
        found.append("FAIL the table is not sorted")
    print(*found, f"{len(table)} ops, {len(found)} faults", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
