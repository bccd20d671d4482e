#!/usr/bin/env python3
"""Time `rewrite` on generated models, mostly against itself, and print a Markdown table.

Whole processes take turns, and each time is a median. Every run writes a new file. The table can be
pasted into docs/performance.md. Rows whose ratio is worse than its bound are listed after it, and
make the exit status 1. Linux only.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shapes import RULES, SHAPES

TOOLS = Path(__file__).resolve().parent.parent / "support"
REWRITE = os.path.abspath(os.environ.get("REWRITE", "rewrite"))
# This runs in a process of its own, since a child's peak memory starts at its parent's.
ORT_INFERENCE = """import statistics, sys, time, timeit, numpy, onnxruntime as ort
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options)
feed = {x.name: numpy.random.randn(*x.shape).astype("float32") for x in session.get_inputs()}
for clock in (time.perf_counter, time.thread_time):
    times = timeit.repeat(lambda: session.run(None, feed), timer=clock, number=1, repeat=11)
    print(statistics.median(times))"""

Command = list[str | Path]


@dataclass
class Cost:
    seconds: float
    mebibytes: float = 0

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds - other.seconds)

    def __str__(self) -> str:
        return f"{self.seconds * 1e3:,.{int(self.seconds < 0.01)}f} ms"


def run_once(command: Command, cpu: bool = False) -> Cost:
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = status
        if status:
            log.seek(0)
            sys.exit(f"failed: {' '.join(map(str, command))}\n{log.read().decode()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime if cpu else wall, usage.ru_maxrss / 1024)


class Bench:
    def __init__(self, inputs: Path, scratch: Path, cpu: bool) -> None:
        self.inputs = inputs
        self.cpu = cpu
        self.written = scratch / "written"
        self.out = self.written / "out.onnx"
        self.database = scratch / "rules.db"
        self.misses: list[str] = []
        inputs.mkdir(parents=True, exist_ok=True)
        run_once([REWRITE, "--compile", TOOLS.parent.parent / "rules", "--db", self.database])

    def made(self, name: str, tool: str, *words: str | Path) -> Path:
        if not (self.inputs / name).exists():
            run_once([sys.executable, TOOLS / tool, *words])
        return self.inputs / name

    def model(self, name: str) -> Path:
        return self.made(f"{name}.onnx", "fill_models.py", self.inputs)

    def chain(self, nodes: int, ending: str = "onnx") -> Path:
        name = f"chain{nodes}.{ending}"
        return self.made(name, "make_chain.py", str(nodes), self.inputs / name)

    def shape(self, name: str, size: int) -> Path:
        path = self.inputs / f"{name}{size}.onnx"
        if not path.exists():
            text = path.with_suffix(".onnxtxt")
            text.write_text(SHAPES[name](size))
            run_once([REWRITE, text, "--level", "none", "--no-db", "-o", path])
        return path

    def rewriting(self, model: Path, *words: str | Path, recorded: bool = False) -> Command:
        record: Command = ["--db", self.database] if recorded else ["--no-db"]
        return [REWRITE, model, "-o", self.out, *record, *words]

    def measure(self, runs: int, *commands: Command) -> list[Cost]:
        """The first turn only warms the caches."""
        samples: list[list[Cost]] = [[] for _ in commands]
        for _ in range(runs + 1):
            for command, costs in zip(commands, samples, strict=True):
                shutil.rmtree(self.written, ignore_errors=True)
                self.written.mkdir()
                costs.append(run_once(command, self.cpu))
        return [Cost(statistics.median(cost.seconds for cost in costs[1:]),
                     max(cost.mebibytes for cost in costs)) for costs in samples]

    def row(self, work: str, ours: object, against: str, theirs: object, ratio: str, goal: str,
            met: bool) -> None:
        if not met:
            self.misses.append(f"{work}, against {against}: {ratio}, but should be {goal}")
        print(f"| {work} | {ours} | {against} | {theirs} | {ratio} |", flush=True)

    def at_most(self, work: str, ours: Cost, against: str, theirs: Cost, goal: float) -> None:
        ratio = ours.seconds / theirs.seconds
        self.row(work, ours, against, theirs, f"{ratio:.2f}", f"≤ {goal}", ratio <= goal)

    def memory(self, work: str, ours: float, against: str, theirs: float, goal: float) -> None:
        self.row(f"{work}, memory", f"{ours:,.0f} MiB", against, f"{theirs:,.0f} MiB",
                 f"{ours / theirs:.2f}", f"≤ {goal}", ours / theirs <= goal)


def resnet(bench: Bench) -> None:
    model = bench.model("resnet18")
    ours, copy = bench.measure(15, bench.rewriting(model, recorded=True), ["cp", model, bench.out])
    bench.at_most("resnet18", ours, "`cp`", copy, 4)


def large(bench: Bench) -> None:
    model = bench.made("models/three_gibibytes.onnx", "make_large.py", bench.inputs)
    ours, copy = bench.measure(3, bench.rewriting(model, recorded=True),
                               ["cp", "--sparse=never", model.with_suffix(".data"), bench.out])
    bench.at_most("3 GiB model", ours, "`cp`", copy, 1.5)
    bench.memory("3 GiB model", ours.mebibytes, "a limit", 200, 1)


def recording(bench: Bench) -> None:
    model = bench.chain(100_000)
    ours, bare = bench.measure(7, bench.rewriting(model, recorded=True), bench.rewriting(model))
    bench.at_most("100,000 nodes, recorded", ours, "`--no-db`", bare, 2)


def idle_rule(index: int) -> str:
    """A rule that shares its root with nodes of the chain, and fails on an op, a literal or a
    parameter."""
    unary = ("Sin", "Cos", "Exp", "Log", "Tanh", "Sqrt", "Neg", "Abs", "Erf", "Floor")
    outer, inner = unary[index // 5 % 10], unary[index // 50 % 10]
    pattern = (f"x * {index + 2}", f"Relu({outer}({inner}(x)) + {index})",
               f"MatMul({outer}(x), y) + {inner}(z)", f"Reshape(x, shape=[{index + 40}, 3])",
               f"Transpose(Transpose(x * {index + 2}, perm=p), perm=q)")[index % 5]
    return f"rule idle_{index} {{ {pattern} => Sin(x) }}\n"


def rules(bench: Bench) -> None:
    """The time for a chain of ten nodes, which is that of loading the rules, is taken off."""
    path = bench.inputs / "idle.rules"
    path.write_text("".join(map(idle_rule, range(1000))))
    extras: tuple[Command, Command] = (["--rules", path, "--unchecked"], [])
    more, more_start, shipped, shipped_start = bench.measure(
        15, *(bench.rewriting(bench.chain(nodes), *extra)
              for extra in extras for nodes in (100_000, 10)))
    bench.at_most("1,000 more rules", more - more_start, "shipped rules", shipped - shipped_start,
                  1.15)


def start(bench: Bench) -> None:
    model = bench.inputs / "three.onnxtxt"
    model.write_text('<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y)'
                     "{ a = Neg (x) b = Neg (a) y = Relu (b) }")
    bare, recorded, sqlite = bench.measure(
        101, bench.rewriting(model), bench.rewriting(model, recorded=True),
        ["sqlite3", ":memory:", "select 1"])
    bench.at_most("three nodes, `--no-db`", bare, "`sqlite3`", sqlite, 3)
    bench.at_most("three nodes, recorded", recorded, "`sqlite3`", sqlite, 3)


def run(bench: Bench) -> None:
    for name in ("resnet18", "vit"):
        model = bench.model(name)
        seconds = subprocess.check_output([sys.executable, "-c", ORT_INFERENCE, model]).split()
        inference = Cost(float(seconds[bench.cpu]))
        for target, goal in (("reference", 3), ("gc200", 20)):
            ours, = bench.measure(7, [REWRITE, "--run", model, "--target", target, "--no-db"])
            bench.at_most(f"{name}, `--run` on {target}", ours, "one inference", inference, goal)


def shape_row(name: str) -> Callable[[Bench], None]:
    """Four times the size takes 4 times as long if the work is linear, and 16 if quadratic."""
    def measure(bench: Bench) -> None:
        extra: Command = []
        if name in RULES:
            extra = ["--rules", bench.inputs / f"{name}.rules", "--unchecked"]
            Path(extra[1]).write_text(RULES[name])
        for words in ([], ["--inplace"]):
            models = [bench.shape(name, size) for size in (100_000, 25_000)]
            whole, quarter = bench.measure(
                3, *(bench.rewriting(path, *words, *extra) for path in models))
            bench.at_most(" ".join([f"{name}, 100,000", *(f"`{word}`" for word in words)]), whole,
                          "25,000", quarter, 8)
    return measure


ROWS: dict[str, Callable[[Bench], None]] = {
    **{row.__name__: row for row in (resnet, large, recording, rules, start, run)},
    **{name: shape_row(name) for name in SHAPES}}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help=f"default: all of {', '.join(ROWS)}; 'shapes' is all after run")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="keep generated models here")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall time")
    options = parser.parse_args()
    names = [name for row in options.rows or ROWS
             for name in (SHAPES if row == "shapes" else [row])]
    if unknown := set(names) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory(prefix="speed-") as scratch:
        bench = Bench(options.inputs or Path(scratch), Path(scratch), options.cpu)
        print("| Work | `rewrite` | Compared with | Which takes | Ratio |\n|---|--:|---|--:|--:|")
        for name in names:
            ROWS[name](bench)
    for miss in bench.misses:
        print(miss, file=sys.stderr)
    return int(bool(bench.misses))


if __name__ == "__main__":
    sys.exit(main())
