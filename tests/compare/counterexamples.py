"""Replays the counterexamples to the corpus's wrong rules in onnxruntime.

Each must show its flaw there too: the two models give different results, or the second is refused.
Left out are those that onnxruntime cannot run at all, for want of an op or a dtype, and those that
have no second model because the rule gives no replacement. It may also round otherwise: it computes
float16 in float32, and merges a Cast with the next even with its optimisations off.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

Array = np.ndarray[Any, Any]
PROGRAM = os.environ.get("REWRITE", "./rewrite")
LEAST_SHOWN = 50


def run(model: Path, feeds: dict[str, Array]) -> list[Array] | None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(str(model), options)
        # A BatchNormalization in training writes over its inputs.
        return list(session.run(None, {name: data.copy() for name, data in feeds.items()}))
    except Exception:  # Its exceptions have no common class.
        return None


def same(a: Array, b: Array) -> bool:
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    if a.dtype.kind != "f":
        return bool((a == b).all())
    return bool((((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))).all())


def replay(folder: Path) -> str:
    tensors = [onnx.load_tensor(str(path)) for path in folder.glob("input_*.pb")]
    feeds = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    before = run(folder / "before.onnx", feeds)
    if before is None:
        return "cannot run"
    if not (folder / "after.onnx").exists():
        return "no replacement"
    after = run(folder / "after.onnx", feeds)
    if after is None or not all(map(same, before, after)):
        return "shown"
    narrow = any(data.dtype == np.float16 for data in feeds.values())
    casts = [node.op_type for node in onnx.load(folder / "before.onnx").graph.node].count("Cast")
    return "rounded otherwise" if narrow or casts > 1 else "hidden"


def main() -> int:
    with tempfile.TemporaryDirectory() as found:
        names = ",".join(
            line.split()[1]
            for path in sorted(Path("tests/verdicts/corpus").glob("*.rules"))
            for line in path.read_text().splitlines()
            if line.startswith("rule ") and line.split()[1].endswith("_wrong")
        )
        command = [PROGRAM, "--check", "tests/verdicts/corpus", "--no-db", "--only", names]
        subprocess.run([*command, "--counterexamples", found], capture_output=True, check=False)
        outcomes = {folder.name: replay(folder) for folder in sorted(Path(found).iterdir())}
    for name, outcome in outcomes.items():
        if outcome != "shown":
            print(f"{name}: {outcome}")
    counts = Counter(outcomes.values())
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return 0 if counts["hidden"] == 0 and counts["shown"] >= LEAST_SHOWN else 1


if __name__ == "__main__":
    sys.exit(main())
