#!/usr/bin/env python3
"""Compare `rewrite` with other ONNX optimisers, side by side, and print Markdown tables.

The best peer leaves the fewest nodes, of those that write valid ONNX with the model's outputs.
Times are CPU time of one inference in onnxruntime on one thread: the median ratio of runs in turn.
Exits with 1 if a result of ours is wrong, has more nodes than the best peer's, or grew by over 1%.
"""

import argparse
import importlib.metadata
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

TOOLS = Path(__file__).resolve().parent.parent / "support"
sys.path.insert(0, str(TOOLS))
import check_rewrite  # noqa: E402

Feed = dict[str, np.ndarray]
TRANSFORMERS = {"bert", "bert_dynamic", "bert_dynamo", "gpt2", "gpt2_dynamo", "llama",
                "llama_dynamo", "vit"}
SYMBOLIC_SIZES = (2, 37)  # For a first axis, and for any other.
LEVELS = (ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
# Each runs in a process of its own, and turns the file `source` into the file `target`.
PEERS = {
    "onnxslim": "import onnx, onnxslim; onnx.save(onnxslim.slim(onnx.load(source)), target)",
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(onnx.load(source))[0], target)",
    "onnxoptimizer": "import onnx, onnxoptimizer as o; "
                     "onnx.save(o.optimize(onnx.load(source)), target)",
    "onnxscript": "import onnx_ir as ir, onnxscript.optimizer as o; "
                  "ir.save(o.optimize(ir.load(source)), target)",
    "onnxruntime": "import onnxruntime as r; o = r.SessionOptions(); "
                   "o.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC; "
                   "o.optimized_model_filepath = target; r.InferenceSession(source, o)",
}


@dataclass
class Result:
    path: Path
    nodes: int = 0
    fault: str = ""

    def __str__(self) -> str:
        return f"{self.nodes or ''} {self.fault}".strip()


def count_nodes(path: Path) -> int:
    return len(list(check_rewrite.op_types(check_rewrite.load(path).graph)))


def make_feed(model: onnx.ModelProto) -> Feed:
    fixed = onnx.ModelProto()
    fixed.graph.input.extend(check_rewrite.inputs(model, optional=False))
    for value in fixed.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value"):
                dim.dim_value = SYMBOLIC_SIZES[axis > 0]
    return next(check_rewrite.make_feeds(fixed, override=False))


class Subject:
    """A model, with the inputs and outputs that its optimised forms are held to."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path, self.timeout = path, timeout
        self.model = check_rewrite.load(path)
        self.is_valid = not check_rewrite.complaint(path)
        self.feed = make_feed(self.model)
        self.outputs = check_rewrite.evaluate(path, [self.feed], "original")[0]

    def optimise(self, command: list[str], target: Path) -> Result:
        """Runs the command unless its result is there already."""
        try:
            if not target.exists():
                subprocess.run(command, capture_output=True, timeout=self.timeout, check=True)
        except subprocess.TimeoutExpired:
            return Result(target, fault="timeout")
        except subprocess.CalledProcessError:
            return Result(target, fault="failed")
        result = Result(target, count_nodes(target))
        try:
            outputs = check_rewrite.evaluate(target, [self.feed], "result")[0]
            check_rewrite.compare(self.model, self.outputs, outputs)
        except check_rewrite.Failure:
            result.fault = "wrong"
        if not result.fault and self.is_valid and check_rewrite.complaint(target):
            result.fault = "invalid"
        return result

    def by_peer(self, peer: str, work: Path) -> Result:
        target = work / f"{self.path.stem}.{peer}.onnx"
        script = f"import sys; source, target = sys.argv[1:]; {PEERS[peer]}"
        return self.optimise([sys.executable, "-c", script, str(self.path), str(target)], target)

    def by_rewrite(self, work: Path, *options: str) -> Result:
        target = work / f"{self.path.stem}.rewrite{''.join(options)}.onnx"
        target.unlink(missing_ok=True)
        program = os.environ.get("REWRITE", "./rewrite")
        return self.optimise([program, str(self.path), "-o", str(target), "--no-db", *options],
                             target)


def time_ratios(paths: list[Path], feed: Feed, level: ort.GraphOptimizationLevel,
                seconds: float) -> list[str]:
    """The first model's milliseconds, then each other's time as a multiple of that."""
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sessions = [ort.InferenceSession(path, options) for path in paths]
    samples: list[list[float]] = [[] for _ in paths]
    deadline = time.thread_time() + seconds
    while len(samples[0]) < 15 or time.thread_time() < deadline:
        for session, times in zip(sessions, samples, strict=True):
            start = time.thread_time()
            session.run(None, feed)
            times.append(time.thread_time() - start)
    ratios = [statistics.median(a / b for a, b in zip(times, samples[0], strict=True))
              for times in samples[1:]]
    return [f"{statistics.median(samples[0]) * 1e3:.2f}", *(f"{ratio:.2f}" for ratio in ratios)]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def compare(paths: list[Path], work: Path, args: argparse.Namespace) -> bool:
    print(", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS))
    header("Nodes", "Before", *PEERS, "rewrite", "`--opset 23`", "File size")
    passed, shares, races = True, [], []
    for path in paths:
        subject = Subject(path, args.timeout)
        before = Result(path, count_nodes(path))
        peers = [subject.by_peer(peer, work) for peer in PEERS]
        ours = [subject.by_rewrite(work), subject.by_rewrite(work, "--opset", "23")]
        best = min((r for r in [*peers, before] if not r.fault), key=lambda r: r.nodes)
        if any(result.fault for result in ours):
            row(path.stem, before, *peers, *ours, "")
            passed = False
            continue
        growth = max(result.path.stat().st_size for result in ours) / path.stat().st_size - 1
        row(path.stem, before, *peers, *ours, f"{growth:+.1%}")
        passed &= ours[0].nodes <= best.nodes and growth <= 0.01
        races.append((path.stem, [result.path for result in [best, *ours]], subject.feed))
        if path.stem in TRANSFORMERS:
            shares.append([result.nodes / best.nodes for result in ours])
    if shares:
        own, newest = (math.prod(c) ** (1 / len(c)) for c in zip(*shares, strict=True))
        print(f"\nOurs / best peer, geometric mean over {len(shares)} transformers: "
              f"{own:.3f}, and {newest:.3f} with --opset 23")
    if args.seconds > 0:
        header("Time", "Best peer, optimisations off (ms)", "rewrite", "`--opset 23`",
               "Best peer, defaults (ms)", "rewrite", "`--opset 23`")
        for name, files, feed in races:
            off, default = (time_ratios(files, feed, level, args.seconds) for level in LEVELS)
            row(name, *off, *default)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", metavar="MODEL", nargs="*", type=Path,
                        help="default: those of tests/graphs/models")
    parser.add_argument("--keep", metavar="DIR", type=Path,
                        help="keep the results here, and use the peers' that are there")
    parser.add_argument("--seconds", type=float, default=3, help="for each timing; 0 for none")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one optimiser")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="peers-") as scratch:
        paths, work = args.models, args.keep or Path(scratch)
        if not paths:
            subprocess.run([sys.executable, TOOLS / "fill_models.py", scratch], check=True,
                           stdout=subprocess.DEVNULL)
            paths = sorted(Path(scratch).glob("*.onnx"))
        work.mkdir(parents=True, exist_ok=True)
        return int(not compare(paths, work, args))


if __name__ == "__main__":
    sys.exit(main())
