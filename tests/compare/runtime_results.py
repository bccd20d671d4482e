#!/usr/bin/env python3
"""Holds --runtime onnxruntime to its word: each result loads with default session options.

A model that onnxruntime loads must not be refused, and a random graph must keep its outputs. The
models are those of tests/graphs/deploy, a sample of ONNX's node tests, or the arguments.
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
from differential.generate import generate
from differential.judge import find_fault, reference
from differential.runtime import Feed, Refused, open_session, report, rewrite

NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
OPTIONS = "--runtime", "onnxruntime"
# Naming the runtime asks for these, whatever they do with empty or infinite inputs.
ASKED_FOR = "Attention", "GroupNormalization"
SEEDS = range(60)


def refusal_of(model: onnx.ModelProto) -> str | None:
    try:
        open_session(model, optimised=True)
    except Refused as refusal:
        return str(refusal)
    return None


def check_file(path: Path, work: Path) -> str | None:
    is_text = path.suffix == ".onnxtxt"
    model = onnx.parser.parse_model(path.read_text("utf-8")) if is_text else onnx.load(path)
    try:
        fault = refusal_of(rewrite(model, work, *OPTIONS)[0])
        fault = None if fault and "construct locale" in fault else fault  # The machine lacks it.
    except Refused as refusal:
        is_right = "exits with 1" in str(refusal) and refusal_of(model)
        fault = None if is_right else str(refusal)
    return fault and f"{path}: {fault}"


def is_ordinary(feed: Feed) -> bool:
    return all(x.size and np.isfinite(x).all() for x in feed.values())


def check_random(seeds: range, work: Path) -> Iterator[str | None]:
    for seed in seeds:
        try:
            model, feeds = generate(seed)
        except Refused:
            continue
        feeds, wanted = reference(model, feeds)
        if not feeds or refusal_of(model):
            continue
        try:
            result = rewrite(model, work, *OPTIONS)[0]
            text = onnx.printer.to_text(result)
            if any(f"{op} <" in text or f"{op} (" in text for op in ASKED_FOR):
                feeds, wanted = reference(model, list(filter(is_ordinary, feeds)))
            fault = refusal_of(result) or find_fault(model, feeds, wanted, result)
        except Refused as refusal:
            fault = str(refusal)
        yield fault and f"seed {seed}: {fault}"


def main() -> int:
    given = [Path(name) for name in sys.argv[1:]]
    paths = given or [*sorted(Path("tests/graphs/deploy").glob("*.onnxtxt")),
                      *sorted(NODE_TESTS.glob("*/model.onnx"))[::4]]
    with tempfile.TemporaryDirectory() as name:
        return report(chain((check_file(path, Path(name)) for path in paths),
                            check_random(range(0) if given else SEEDS, Path(name))))


if __name__ == "__main__":
    sys.exit(main())
