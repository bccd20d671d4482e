#!/usr/bin/env python3
"""What it takes to fit a step of training on simulated gc200s, and what the rules gain there."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAKE_BERT = Path(__file__).resolve().parent.parent / "support/make_bert.py"


@dataclass
class Step:
    name: str
    arguments: list[str]
    fitting: list[str]  # The options with which it must fit.


def bert(name: str, folder: Path, sizes: str, fitting: str) -> Step:
    path = folder / f"{name}.onnxtxt"
    command = [sys.executable, str(MAKE_BERT), str(path), *sizes.split()]
    weights = subprocess.check_output(command, text=True).strip()
    return Step(name, [str(path), "--wrt", weights, "--sgd", "0.01"], fitting.split())


def chain(folder: Path, layers: int = 48, batch: int = 8192, width: int = 512) -> Step:
    path = folder / "chain.onnxtxt"
    weights = [f"w{i}" for i in range(layers)]
    inputs = "".join(f", float16[{width},{width}] {name}" for name in weights)
    nodes = "".join(f"p{i} = MatMul(t{i}, w{i}) t{i + 1} = Tanh(p{i})\n" for i in range(layers))
    path.write_text(
        '<ir_version: 10, opset_import: ["" : 18]>\n'
        f"chain (float16[{batch},{width}] t0{inputs}) => (float16 loss) {{\n"
        f"{nodes}loss = ReduceMean <keepdims = 0> (t{layers})\n}}\n"
    )
    return Step("Chain", [str(path), "--wrt", ",".join(weights)], ["--recompute"])


def estimate(program: str, step: Step, options: list[str]) -> dict[str, Any]:
    command = [program, "--run", "--estimate", "--no-db", "--format", "json", "--grad", "loss"]
    start = time.monotonic()
    done = subprocess.run(command + step.arguments + options, capture_output=True, check=False)
    if done.returncode not in (0, 1):  # An overflow has a report too.
        sys.exit(done.stderr.decode())
    report: dict[str, Any] = json.loads(done.stdout)
    return report | {"seconds": time.monotonic() - start}


def print_row(step: Step, options: list[str], report: dict[str, Any]) -> None:
    words = f"`{' '.join(options)}`" if options else "None"
    fits = "Yes" if report["fits"] else "No"
    cycles, peak = report["cycles"], report["peak_tile_bytes"]
    print(f"| {step.name} | {words} | {cycles:,} | {peak:,} | {fits} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewrite", default=os.environ.get("REWRITE", "./rewrite"))
    program = parser.parse_args().rewrite
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        deep = chain(folder)
        base = bert("BERT-base", folder, "", "--recompute")
        large = bert(
            "BERT-large", folder, "--layers 24 --width 1024 --heads 16", "--ipus 4 --recompute"
        )
        print("| Step | Options | Cycles | Fullest tile | Fits |\n|---|---|--:|--:|---|")
        for options in ([], deep.fitting, ["--serialize-batch", "8"]):
            print_row(deep, options, estimate(program, deep, options))
        fitted = [(step, estimate(program, step, step.fitting)) for step in (base, large)]
        for step, report in fitted:
            print_row(step, step.fitting, report)
        print(
            "\n| Step | Cycles, without | with | Fullest tile, without | with "
            "| Copies, without | with |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|")
        for step, report in fitted:
            both = (estimate(program, step, [*step.fitting, "--level", "minimal"]), report)
            keys = ("cycles", "peak_tile_bytes", "copies")
            cells = [f"{one[key]:,}" for key in keys for one in both]
            print(f"| {step.name} | {' | '.join(cells)} |", flush=True)
    print()
    for step, report in fitted:
        print(f"{step.name} was estimated in {report['seconds']:.1f} s.")
    if not all(report["fits"] for _, report in fitted):
        sys.exit("a step does not fit")


if __name__ == "__main__":
    main()
