#!/usr/bin/env python3
"""Hold the simulator's cycles against a file of reference cycles.

Each row becomes a one-node model, which `rewrite --run --estimate` plans and prices like any other.
The file has the columns kind, name, target, op, dtype, shape, tiles and cycles. Exits with 1 if a
row, or the mean error of the Mk2 GEMMs, is outside its band.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

Row = dict[str, str]

HEADER = '<ir_version: 10, opset_import: ["" : 18]>'
TARGETS = {"ipu1": "gc2", "ipu2": "gc200", "bow": "bow"}
TILES = {"gc2": 1216, "gc200": 1472, "bow": 1472}
REDUCTIONS = {
    "reduce_add": "ReduceSum",
    "reduce_max": "ReduceMax",
    "reduce_square_add": "ReduceSumSquare",
}
# The least and the most that ours may be, as a multiple of the reference. Other sets have no band.
BANDS = {"Mk2 GEMM": (0.85, 1.15), "hardware": (0.9, 1.1), "reduction": (0.5, 2.0)}
MEAN_GEMM_ERROR = 0.06


def model_text(row: Row) -> str | None:
    """None for a row that covers a whole training step, which no one node stands for."""
    size = dict(pair.split("=") for pair in row["shape"].split(";"))
    dtype = {"f16": "float16", "f32": "float"}[row["dtype"]]
    m, k, n = (size.get(name) for name in "mkn")
    tiles = TILES[TARGETS[row["target"]]]
    if row["op"] == "gemm":
        inputs, body = {"a": f"{m},{k}", "b": f"{k},{n}", "c": f"{m},{n}"}, "y = Gemm(a, b, c)"
    elif row["op"] == "tile_matmul":
        inputs, body = {"a": f"{tiles},{m},{k}", "b": f"{tiles},{k},{n}"}, "y = MatMul(a, b)"
    elif row["op"] == "tile_add":
        inputs, body = {"a": f"{tiles},{n}", "b": f"{tiles},{n}"}, "y = Add(a, b)"
    elif row["op"] in REDUCTIONS:
        # The reference reduces an input that is already mapped linearly, as the result of Neg is.
        inputs = {"a": size["shape"].replace("x", ",")}
        body = (
            f"axes = Constant<value_ints = [{size['axes'].replace('+', ',')}]>()\n"
            f"x = Neg(a)\ny = {REDUCTIONS[row['op']]}(x, axes)"
        )
    else:
        return None
    declared = ", ".join(f"{dtype}[{dims}] {name}" for name, dims in inputs.items())
    return f"{HEADER}\ng ({declared}) => ({dtype}[] y) {{\n{body}\n}}\n"


def cycles(program: str, text: str, row: Row) -> int:
    half = row["op"] == "tile_matmul" and row["partials"] == "f16"
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder) / "model.onnxtxt").write_text(text, encoding="utf-8")
        done = subprocess.run(
            [
                program,
                "--run",
                str(model),
                "--estimate",
                "--no-db",
                "--format",
                "json",
                "--level",
                "minimal",
                "--target",
                TARGETS[row["target"]],
                "--partials",
                "float16" if half else "float32",
            ],
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
    if not done.stdout:
        sys.exit(f"{row['name']}: {program} failed")
    return int(json.loads(done.stdout)["cycles"])


def set_of(row: Row) -> str:
    if row["kind"] == "hardware":
        return "hardware"
    if row["op"] in REDUCTIONS:
        return "reduction"
    return "Mk1 GEMM" if row["target"] == "ipu1" else "Mk2 GEMM"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the CSV file")
    parser.add_argument("--rewrite", default=os.environ.get("REWRITE", "./rewrite"))
    args = parser.parse_args()
    ratios: dict[str, list[float]] = defaultdict(list)
    failed = False
    with args.reference.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if (text := model_text(row)) is None:
                continue
            ours = cycles(args.rewrite, text, row)
            if row["op"] in REDUCTIONS:
                ours -= cycles(args.rewrite, text[: text.index("x = Neg")] + "y = Neg(a)\n}\n", row)
            ratios[name := set_of(row)].append(ratio := ours / int(row["cycles"]))
            low, high = BANDS.get(name, (0, float("inf")))
            failed |= (outside := not low <= ratio <= high)
            print(
                f"{name:10} {row['name']:36} {row['cycles']:>7} {ours:7} {ratio:5.2f}"
                f"{'  outside its band' if outside else ''}",
                flush=True,
            )
    print("\n| Set | Rows | Ours / reference | Mean error |\n|---|---|---|---|")
    for name, found in ratios.items():
        error = sum(abs(ratio - 1) for ratio in found) / len(found)
        failed |= name == "Mk2 GEMM" and error >= MEAN_GEMM_ERROR
        print(f"| {name} | {len(found)} | {min(found):.2f} to {max(found):.2f} | {error:.1%} |")
    return int(failed or not ratios)


if __name__ == "__main__":
    sys.exit(main())
