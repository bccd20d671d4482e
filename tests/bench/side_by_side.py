#!/usr/bin/env python3
"""Time `rewrite` beside onnxruntime, cp, onnxsim, onnxslim and mlir-opt, and print Markdown tables.

No peer is charged for starting Python. Every run writes a new file, and each time is a median
after a run that warms the caches. Figures that miss their bound are listed at the end, and make
the exit status 1. The Python package must be importable. Linux only.
"""

import argparse
import contextlib
import io
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path

from speed import TOOLS, Bench, Cost

LARGE_BYTES, MEMORY_MIB = 50e6, 64
# A peer that takes longer than this in one call gets no second one.
PATIENCE_SECONDS = 1


class Table:
    """Prints each row as it comes. The title is that of a section of docs/performance.md."""

    def __init__(self, title: str, *columns: str) -> None:
        self.title = title
        self.text = f"| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}\n"
        print(f"\n## {title}\n\n{self.text}", end="")

    def add(self, *values: object) -> None:
        row = "".join(f"| {value} " if value != "" else "| " for value in values) + "|\n"
        self.text += row
        print(row, end="", flush=True)

    def write_into(self, page: Path) -> None:
        """Takes the place of the first table in its section."""
        text, count = re.subn(rf"(?m)^(## {re.escape(self.title)}\n(?:(?!\||## ).*\n)*)(?:\|.*\n)+",
                              lambda match: match[1] + self.text, page.read_text())
        if count != 1:
            sys.exit(f"{page} has no table under '{self.title}'")
        page.write_text(text)


def require(bench: Bench, what: str, figure: float, least: float = 0, most: float = 1e9) -> str:
    if not least <= figure <= most:
        bench.misses.append(f"{what}: {figure:.2f}, but should be "
                            + (f"at least {least}" if least else f"at most {most}"))
    return f"{figure:.1f}" if least else f"{figure:.2f}"


def time_call(bench: Bench, prepare: Callable[[], Callable[[], object]], patient: bool) -> Cost:
    """Neither making the call's argument nor freeing its result is timed."""
    clock = time.process_time if bench.cpu else time.perf_counter
    samples: list[float] = []
    while len(samples) < 4 and (patient or not samples or samples[0] < PATIENCE_SECONDS):
        call = prepare()
        start = clock()
        result = call()
        samples.append(clock() - start)
        del result, call
    return Cost(statistics.median(samples[1:] or samples))


def basic_level(bench: Bench, model: Path) -> Callable[[], object]:
    import onnxruntime as ort

    bench.out.unlink(missing_ok=True)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.optimized_model_filepath = str(bench.out)
    return partial(ort.InferenceSession, model, options, providers=["CPUExecutionProvider"])


def files(bench: Bench, models: list[Path]) -> list[Table]:
    copying = Table("Against `cp`", "Model", "MB", "`rewrite`", "`cp`", "Ratio", "`cp` and `sync`",
                    "Ratio", "Memory")
    ours = {}
    for model in models:
        ours[model], copy, synced = bench.measure(
            7, bench.rewriting(model, recorded=True), ["cp", model, bench.out],
            ["sh", "-c", 'cp "$0" "$1" && exec sync "$1"', model, bench.out])
        cost, size = ours[model], model.stat().st_size
        if size > LARGE_BYTES:
            require(bench, f"{model.stem}, MiB", cost.mebibytes, most=MEMORY_MIB)
            copying.add(
                model.stem, f"{size / 1e6:.0f}", cost, copy,
                require(bench, f"{model.stem} over cp", cost.seconds / copy.seconds, most=1.5),
                synced, f"{cost.seconds / synced.seconds:.2f}", f"{cost.mebibytes:.0f} MiB")

    # This comes second, since a child's peak memory starts at its parent's.
    table = Table("Against onnxruntime", "Model", "`rewrite`", "onnxruntime", "Times faster")
    ratios = []
    for model in models:
        theirs = time_call(bench, partial(basic_level, bench, model), patient=True)
        ratios.append(theirs.seconds / ours[model].seconds)
        table.add(model.stem, ours[model], theirs,
                  require(bench, f"onnxruntime over {model.stem}", ratios[-1], least=3))
    mean = statistics.geometric_mean(ratios)
    table.add("geometric mean", "", "", require(bench, "onnxruntime, in the mean", mean, least=8))
    return [copying, table]


def python(bench: Bench, models: list[Path]) -> list[Table]:
    import onnx
    import onnx_rewrite
    import onnxsim
    import onnxslim

    def time_on(path: Path, optimise: Callable[[onnx.ModelProto], object],
                patient: bool = False) -> Cost | None:
        try:
            with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return time_call(bench, lambda: partial(optimise, onnx.load(path)), patient)
        except Exception as error:
            if patient:
                raise
            print(f"{path.stem}: a peer failed: {str(error)[:200]}", file=sys.stderr)
            return None

    table = Table("From Python", "Model", "A deep copy", "`rewrite`", "onnxsim", "onnxslim",
                  "Times faster")
    ratios = []
    for path in sorted(models, key=os.path.getsize):  # The smallest warms the peers up.
        copied = time_on(path, deepcopy, patient=True)
        ours = time_on(path, lambda model: onnx_rewrite.rewrite(model).model, patient=True)
        peers = [time_on(path, peer) for peer in (onnxsim.simplify, onnxslim.slim)]
        if ours and any(peers):
            ratios.append(min(peer.seconds for peer in peers if peer) / ours.seconds)
            table.add(path.stem, copied, ours, *(peer or "fails" for peer in peers),
                      require(bench, f"the faster peer over {path.stem}", ratios[-1], least=10))
    table.add("geometric mean", "", "", "", "", f"{statistics.geometric_mean(ratios):.1f}")
    return [table]


def chains(bench: Bench, _: list[Path]) -> list[Table]:
    """Each program has its runs in a row: a virtual machine may take back pages that lie idle."""
    mlir = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
    if not mlir:
        bench.misses.append("mlir-opt is missing: run `make setup-bench`")
        return []
    table = Table("Long graphs", "Work", "Time", "Memory", "Over the first")
    short, = bench.measure(9, bench.rewriting(bench.chain(100_000)))
    long, = bench.measure(3, bench.rewriting(bench.chain(1_000_000)))
    theirs, = bench.measure(3, [mlir, "--canonicalize", "--emit-bytecode",
                                bench.chain(100_000, "mlir"), "-o", bench.out])
    for work, cost, ratio in (
        ("`rewrite`, 100,000 nodes", short, ""),
        ("`mlir-opt`, 100,000 nodes", theirs,
         require(bench, "mlir-opt over rewrite", theirs.seconds / short.seconds, least=8)),
        ("`rewrite`, 1,000,000 nodes", long,
         require(bench, "ten times the nodes", long.seconds / short.seconds, most=12)),
    ):
        table.add(work, cost, f"{cost.mebibytes:,.0f} MiB", ratio)
    return [table]


# Those that measure memory come before any that imports a peer.
PARTS = {part.__name__: part for part in (chains, files, python)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", metavar="WORD", nargs="*",
                        help=f"a trained model or one of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--folder", type=Path, default=os.environ.get("MODELS", "build/models"),
                        help="where the models are, or are put (default: $MODELS, else "
                             "build/models)")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall time")
    parser.add_argument("--write", type=Path, metavar="PAGE",
                        help="put the tables into this page, such as docs/performance.md")
    options = parser.parse_args()
    parts = [name for name in PARTS if name in options.words] or list(PARTS)
    models = []
    if parts != ["chains"]:
        names = [word for word in options.words if word not in PARTS]
        models = list(map(Path, subprocess.check_output(
            [sys.executable, TOOLS / "trained_models.py", options.folder, *names],
            text=True).splitlines()))
    with tempfile.TemporaryDirectory(prefix="side-by-side-") as scratch:
        bench = Bench(options.folder, Path(scratch), options.cpu)
        for name in parts:
            for table in PARTS[name](bench, [model for model in models if model.is_file()]):
                if options.write:
                    table.write_into(options.write)
    for miss in bench.misses:
        print(miss, file=sys.stderr)
    return int(bool(bench.misses))


if __name__ == "__main__":
    sys.exit(main())
