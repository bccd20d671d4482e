"""Runs the node tests of the installed onnx, which are newer than Debian's. None may be wrong."""

import json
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

LEAST_PASSED = 2000
LEFT_OUT = [
    # They expect NumPy's random draws.
    "test_bernoulli*",
    "test_training_dropout",
    "test_training_dropout_default*",
    "test_training_dropout_mask",
    # Their formula cannot reach the expected precision; ONNX's own evaluator fails them too.
    "test_logsoftmax_small_log_probability_*_expanded",
    "test_logsoftmax_small_log_probability_*_expanded_ver18",
    # They expect NumPy's rounding errors: 2e-7 for a 0, and a Softmax rounded at every step.
    "test_dft_inverse",
    "test_dft_inverse_opset19",
    "test_attention_4d_causal_fp16_expanded",
    "test_attention_4d_gqa_with_past_and_present_fp16_expanded",
    # It counts the overhang of ceil_mode as padding. onnxruntime, like us, does not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
]


def serialized(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    if declared.type.HasField("sequence_type"):
        return bytes(numpy_helper.from_list(value, declared.name).SerializeToString())
    if declared.type.HasField("optional_type"):
        return bytes(numpy_helper.from_optional(value, declared.name).SerializeToString())
    tensor = onnx.TensorProto()
    is_proto = isinstance(value, onnx.TensorProto)
    tensor.CopyFrom(value if is_proto else numpy_helper.from_array(np.asarray(value)))
    tensor.name = declared.name
    return bytes(tensor.SerializeToString())


def write_tests(root: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    for case in cases:
        assert case.model is not None and case.data_sets is not None
        data = root / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(case.model, data.parent / "model.onnx")
        (data.parent / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        graph = case.model.graph
        for kind, values, ports in zip(
            ("input", "output"), case.data_sets[0], (graph.input, graph.output), strict=True
        ):
            for i, (value, port) in enumerate(zip(values, ports, strict=False)):
                (data / f"{kind}_{i}.pb").write_bytes(serialized(value, port))


def main() -> int:
    program = os.environ.get("REWRITE", "./rewrite")
    runner = Path(os.environ.get("BUILD", "build")) / "tests/compare/conformance/node_tests"
    with tempfile.TemporaryDirectory() as root:
        write_tests(Path(root))
        command = [str(runner), program, "reference", root, *LEFT_OUT]
        run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print("\n".join(line for line in run.stdout.splitlines() if not line.startswith("refused")))
    return run.returncode or int(int(run.stdout.splitlines()[-1].split()[0]) < LEAST_PASSED)


if __name__ == "__main__":
    sys.exit(main())
