#!/usr/bin/env python3
"""What the rules gain on the simulated gc200, and how long simulating takes beside onnxruntime."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort

COMPARED = ("resnet18", "bert", "llama")
TIMED = ("resnet18", "vit")
REPEATS = 5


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


def simulating_seconds(program: str, model: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(program, model)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def inference_seconds(session: ort.InferenceSession) -> float:
    feed = {port.name: np.ones(port.shape, np.float32) for port in session.get_inputs()}
    start = time.process_time()
    session.run(None, feed)
    return time.process_time() - start


def print_times(program: str, folder: Path) -> None:
    print("\n| Model | `rewrite --run` | One inference in onnxruntime | Ratio |\n|---|--:|--:|--:|")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    for name in TIMED:
        session = ort.InferenceSession(model := folder / f"{name}.onnx", options)
        theirs = min(inference_seconds(session) for _ in range(REPEATS))
        ours = min(simulating_seconds(program, model) for _ in range(REPEATS))
        print(f"| {name} | {ours:.2f} s | {theirs:.3f} s | {ours / theirs:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewrite", default=os.environ.get("REWRITE", "./rewrite"))
    program = parser.parse_args().rewrite
    tests = Path(__file__).resolve().parent.parent
    with tempfile.TemporaryDirectory() as folder:
        skeletons = [str(tests / f"models/{name}.skeleton.xz") for name in {*COMPARED, *TIMED}]
        subprocess.run(
            [sys.executable, str(tests / "tools/fill_models.py"), folder, *skeletons],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        print_gains(program, Path(folder))
        print_times(program, Path(folder))


if __name__ == "__main__":
    main()
