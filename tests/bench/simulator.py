#!/usr/bin/env python3
"""What the rules gain on the simulated gc200."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMPARED = ("resnet18", "bert", "llama")


def run(program: str, model: Path, *options: str) -> dict[str, int]:
    command = [program, "--run", str(model), "--no-db", "--format", "json", *options]
    report: dict[str, int] = json.loads(subprocess.check_output(command))
    return report


def print_gains(program: str, folder: Path) -> None:
    print(
        "| Model | Cycles, without | with | Fullest tile, without | with | Copies, without | with |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in COMPARED:
        reports = [
            run(program, folder / f"{name}.onnx", "--estimate", "--level", level)
            for level in ("minimal", "default")
        ]
        cells = [
            f"{report[key]:,}"
            for key in ("cycles", "peak_tile_bytes", "copies")
            for report in reports
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewrite", default=os.environ.get("REWRITE", "./rewrite"))
    program = parser.parse_args().rewrite
    tests = Path(__file__).resolve().parent.parent
    with tempfile.TemporaryDirectory() as folder:
        skeletons = [str(tests / f"graphs/models/{name}.skeleton.xz") for name in COMPARED]
        subprocess.run(
            [sys.executable, str(tests / "support/fill_models.py"), folder, *skeletons],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        print_gains(program, Path(folder))


if __name__ == "__main__":
    main()
