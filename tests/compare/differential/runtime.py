"""Runs the program and onnxruntime."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

Feed = dict[str, np.ndarray]


class Refused(Exception):
    """onnxruntime or the program does not take a model."""


def open_session(model: onnx.ModelProto, optimised: bool = False) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"],
                                    enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise Refused(f"onnxruntime does not load it: {error}") from None


def run(session: ort.InferenceSession, feed: Feed) -> list[np.ndarray]:
    try:
        return [np.array(output) for output in session.run(None, feed)]
    except Exception as error:
        raise Refused(f"onnxruntime does not run it: {error}") from None


def rewrite(model: onnx.ModelProto, work: Path, *options: str) -> tuple[onnx.ModelProto, set[str]]:
    """The result, and the names of what fired."""
    source, result = work / "in.onnx", work / "out.onnx"
    source.write_bytes(model.SerializeToString())
    done = subprocess.run([os.environ.get("REWRITE", "./rewrite"), source, "-o", result, "--no-db",
                           "--format", "json", *options], capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"the program exits with {done.returncode}: {done.stderr or done.stdout}")
    return onnx.load(result), set(json.loads(done.stdout)["fired"])


def report(faults: Iterable[str | None]) -> int:
    """Prints the outcomes of checks, of which None is a pass, and returns the exit status."""
    passed = failed = 0
    for fault in faults:
        if fault:
            print(f"FAIL {' '.join(fault.split())[:400]}", flush=True)
        passed, failed = passed + (not fault), failed + bool(fault)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)
