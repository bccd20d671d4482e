"""Runs the node tests of the installed onnx, which are newer than Debian's. None may be wrong."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

# These expect NumPy's random draws.
LEFT_OUT = [
    "test_bernoulli*",
    "test_training_dropout",
    "test_training_dropout_default*",
    "test_training_dropout_mask",
]


def serialized(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, declared.name).SerializeToString()
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, declared.name).SerializeToString()
    tensor = onnx.TensorProto()
    is_proto = isinstance(value, onnx.TensorProto)
    tensor.CopyFrom(value if is_proto else numpy_helper.from_array(np.asarray(value)))
    tensor.name = declared.name
    return tensor.SerializeToString()


def write_tests(root: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    for case in cases:
        assert case.model is not None and case.data_sets is not None
        data = root / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(case.model, data.parent / "model.onnx")
        graph = case.model.graph
        for kind, values, ports in zip(
            ("input", "output"), case.data_sets[0], (graph.input, graph.output), strict=True
        ):
            for i, (value, port) in enumerate(zip(values, ports, strict=False)):
                (data / f"{kind}_{i}.pb").write_bytes(serialized(value, port))


def main() -> int:
    program = os.environ.get("REWRITE", "./rewrite")
    runner = Path(os.environ.get("BUILD", "build")) / "tests/conformance/node_tests"
    with tempfile.TemporaryDirectory() as root:
        write_tests(Path(root))
        command = [str(runner), program, "reference", root, *LEFT_OUT]
        run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print("\n".join(line for line in run.stdout.splitlines() if not line.startswith("refused")))
    return run.returncode


if __name__ == "__main__":
    sys.exit(main())
