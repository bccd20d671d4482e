#!/usr/bin/env python3
"""Run what the rules for onnxruntime's convolutions write on its real kernels.

Each graph is large enough for the rules' `when` clauses. Its rules must fire, and the result must
load with default session options and give the original's outputs, on short inputs too.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime as ort
from onnx.numpy_helper import from_array

RNG = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape).astype(np.float32)


def integers(dtype: str, *shape: int) -> np.ndarray:
    return RNG.integers(256, size=shape).astype(dtype)


QUANTIZED = "q, s, z = DynamicQuantizeLinear(x) c = ConvInteger<pads = [1, 1]>(q, w, z, v) " \
            "y = Cast<to = 1>(c)"
# The rules that must fire, the input's shape without its last axis, the nodes and their constants.
GRAPHS: list[tuple[str, list[int], str, dict[str, np.ndarray]]] = [
    ("conv_of_one_row sink_squeeze_activation", [2, 32],
     "c = Conv<pads = [5, 2], dilations = [3], strides = [2]>(x, w, b) y = LeakyRelu(c)",
     {"w": normal(16, 32, 3), "b": normal(16)}),
    ("affine_on_blocks repeat_on_blocks", [2, 16, 3],
     'c = Conv(x, w) h = HardSwish(c) m = Mul(h, a) t = Add(m, b) y = Resize(t, "", s)',
     {"w": normal(24, 16, 1, 1), "a": normal(1), "b": normal(24, 1, 1),
      "s": np.array([1, 1, 2, 8], np.float32)}),
    ("gate_plus_one", [2, 4, 3],
     "p = GlobalAveragePool(x) g = HardSigmoid(p) m = Mul(g, x) y = Add(m, x)", {}),
    ("instance_norm instance_norm_affine scaled_square", [1, 4],
     "m = ReduceMean<axes = [2]>(x) d = Sub(x, m) q = Mul(d, d) v = ReduceMean<axes = [2]>(q) "
     "a = Add(v, e) r = Sqrt(a) n = Div(d, r) s = Mul(n, m) t = Add(s, v) p = Pow(t, two) "
     "y = Mul(p, x)", {"e": np.array(1e-5, np.float32), "two": np.array(2, np.float32)}),
    ("unsigned_conv_weights", [2, 8], QUANTIZED,
     {"w": integers("int8", 4, 8, 3), "v": integers("int8")}),
    ("conv_integer_as_product", [2, 1024], QUANTIZED,
     {"w": integers("uint8", 1024, 1024, 3), "v": integers("uint8")}),
]


def main() -> int:
    failures = 0
    for rules, shape, nodes, constants in GRAPHS:
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : 17]> g (float[{str(shape)[1:-1]}, n] x) => '
            f"(float[{', '.join('?' * (len(shape) + 1))}] y) {{ {nodes} }}")
        model.graph.initializer.extend(from_array(data, name) for name, data in constants.items())
        with tempfile.TemporaryDirectory(prefix="convolutions-") as scratch:
            paths = [Path(scratch, "in.onnx"), Path(scratch, "out.onnx")]
            onnx.save(model, paths[0])
            report = subprocess.check_output(
                [os.environ.get("REWRITE", "./rewrite"), paths[0], "-o", paths[1], "--no-db",
                 "--runtime", "onnxruntime", "--format", "json"])
            sessions = [ort.InferenceSession(path) for path in paths]
        faults = [f"{rule} did not fire" for rule in rules.split()
                  if rule not in json.loads(report)["fired"]]
        for length in (1, 2, 37):
            feed = {"x": normal(*shape, length)}
            wanted, got = (session.run(None, feed)[0] for session in sessions)
            allowed = 0 if nodes == QUANTIZED else 1e-5 * np.abs(wanted).max()
            if wanted.shape != got.shape or not np.abs(wanted - got).max() <= allowed:
                faults.append(f"the outputs differ at length {length}")
        if faults:
            print(f"{rules}: {'; '.join(faults)}")
            failures += 1
    print(f"{len(GRAPHS)} graphs, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
