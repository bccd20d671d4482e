#!/usr/bin/env python3
"""Hold the simulator's cycles for whole layers against a file of reference cycles.

The file has the tab-separated columns family, name, cycles, options and graph. Every third row is
held out: tune the model of the machine with `--rows tuning`, which does not run those. Exits with 1
if fewer than 85% of the rows are within 25%, or if one is off by a factor of 2.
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

CLOSE, LEAST_SHARE_CLOSE, WORST_FACTOR = 0.25, 0.85, 2


def estimate(program: str, row: Row) -> int:
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder) / "model.onnxtxt").write_text(row["graph"], encoding="utf-8")
        command = [program, "--run", str(model), "--estimate", "--no-db", "--format", "json"]
        done = subprocess.run(
            command + row["options"].split(), stdout=subprocess.PIPE, text=True, check=False
        )
    cycles = json.loads(done.stdout).get("cycles") if done.stdout else None
    if cycles is None:
        sys.exit(f"{row['name']}: {program} failed")
    return int(cycles)


def count_close(ratios: list[float]) -> int:
    return sum(abs(ratio - 1) <= CLOSE for ratio in ratios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the TSV file")
    parser.add_argument("--rows", choices=["all", "tuning", "held-out"], default="all")
    parser.add_argument("--family", default="", help="only the families that start with this")
    parser.add_argument("--rewrite", default=os.environ.get("REWRITE", "./rewrite"))
    args = parser.parse_args()
    families: dict[str, list[float]] = defaultdict(list)
    parts: dict[str, list[float]] = defaultdict(list)
    with args.reference.open(encoding="utf-8") as file:
        for index, row in enumerate(csv.DictReader(file, delimiter="\t")):
            part = "held-out" if index % 3 == 2 else "tuning"
            if args.rows not in ("all", part) or not row["family"].startswith(args.family):
                continue
            ours = estimate(args.rewrite, row)
            ratio = ours / int(row["cycles"])
            for ratios in (families[row["family"]], parts[part], parts["all"]):
                ratios.append(ratio)
            print(f"{row['name']:40} {row['cycles']:>8} {ours:8} {ratio:5.2f}", flush=True)
    print("\n| Set | Rows | Within 25% | Ours / reference |\n|---|--:|--:|---|")
    for name, ratios in [*sorted(families.items()), *sorted(parts.items(), reverse=True)]:
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {len(ratios)} | {count_close(ratios)} | {spread} |")
    ratios = parts["all"]
    near = all(1 / WORST_FACTOR < ratio < WORST_FACTOR for ratio in ratios)
    return int(not (ratios and near and count_close(ratios) >= LEAST_SHARE_CLOSE * len(ratios)))


if __name__ == "__main__":
    sys.exit(main())
