#!/usr/bin/env python3
"""Holds the default rewrite of seeded random graphs against onnxruntime.

differential/generate.py makes the graphs, and differential/judge.py says what must hold. A failing
graph is shrunk and written out. Then each protection is turned off in turn, and some graph that
passed must fail: otherwise the graphs would be too tame to show that it works.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from differential.generate import generate
from differential.judge import find_fault, reference
from differential.runtime import Refused, report, rewrite
from differential.shrink import Trial, as_text, shrink

PROTECTIONS = ("protect_constants", "protect_steps", "protect_kernels", "protect_shapes",
               "protect_open_results", "protect_quantizers")


def fault_of(trial: Trial, work: Path, *options: str) -> str | None:
    model = trial[0]
    feeds, wanted = reference(*trial)
    if not feeds:
        return None
    try:
        result, fired = rewrite(model, work, *options)
    except Refused as refusal:
        return f"exit: {refusal}"
    fault = find_fault(model, feeds, wanted, result)
    return fault and f"{' '.join(fault.split())} (fired: {', '.join(sorted(fired))})"


def save_failure(seed: int, trial: Trial, fault: str, work: Path, folder: Path) -> str:
    kind = fault.partition(":")[0]
    model, feeds = shrink(trial, lambda small: (fault_of(small, work) or "").startswith(kind))
    fault = fault_of((model, feeds), work) or fault
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"seed_{seed}.onnxtxt"
    path.write_text(f"# {fault}\n{as_text(model, feeds[0])}\n", encoding="utf-8")
    return f"{path}: {fault}"


def check(args: argparse.Namespace, work: Path) -> Iterator[str | None]:
    passed = {}
    for seed in range(args.first, args.end):
        try:
            model, feeds = generate(seed)
        except Refused:
            continue
        if not (feeds := reference(model, feeds)[0]):
            continue
        if fault := fault_of((model, feeds), work):
            yield save_failure(seed, (model, feeds), fault, work, args.failures)
        else:
            passed[seed] = model, feeds
            yield None
    for protection in PROTECTIONS if args.protections else ():
        faults = ((seed, fault_of(trial, work, "--disable", protection))
                  for seed, trial in passed.items())
        seed, fault = next(((seed, fault) for seed, fault in faults if fault), (None, ""))
        if fault and not fault.startswith("exit"):
            print(f"Without {protection}, seed {seed} fails: {fault[:100]}", flush=True)
            yield None
        else:
            yield f"without {protection}: {fault or 'no graph fails'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", nargs="?", type=int, default=0, help="the first seed")
    parser.add_argument("end", nargs="?", type=int, default=800, help="one more than the last")
    parser.add_argument("--failures", metavar="DIR", type=Path, help="default: build/failures",
                        default=Path(os.environ.get("BUILD", "build"), "failures"))
    parser.add_argument("--no-protections", dest="protections", action="store_false",
                        help="do not turn off each protection afterwards")
    with tempfile.TemporaryDirectory() as work:
        return report(check(parser.parse_args(), Path(work)))


if __name__ == "__main__":
    sys.exit(main())
