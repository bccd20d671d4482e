#!/usr/bin/env python3
"""Turn the weightless models in tests/graphs/models into runnable ONNX files.

usage: fill_models.py OUTDIR [SKELETON...]

A skeleton is a PyTorch export, unoptimised, whose large weights were dropped. Each such
tensor keeps its mean and deviation in its doc string and is refilled from a fixed seed.
Needs numpy and onnx.
"""

import lzma
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx

MARK = "normal "


def fill(model: onnx.ModelProto) -> onnx.ModelProto:
    for tensor in model.graph.initializer:
        if tensor.doc_string.startswith(MARK):
            mean, deviation = map(float, tensor.doc_string.split()[1:])
            rng = np.random.RandomState(zlib.crc32(tensor.name.encode()))
            values = rng.normal(mean, deviation, tuple(tensor.dims))
            tensor.raw_data = values.astype("<f4").tobytes()
            tensor.ClearField("doc_string")
    return model


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    outdir = Path(sys.argv[1])
    outdir.mkdir(parents=True, exist_ok=True)
    shipped = Path(__file__).resolve().parent.parent / "graphs/models"
    for path in map(Path, sys.argv[2:] or sorted(shipped.glob("*.skeleton.xz"))):
        model = fill(onnx.load_from_string(lzma.decompress(path.read_bytes())))
        target = outdir / path.name.replace(".skeleton.xz", ".onnx")
        onnx.save(model, target)
        print(f"{target}: {len(model.graph.node)} nodes")


if __name__ == "__main__":
    main()
