"""Lowers models for runtimes that lack ops, and runs the results in onnxruntime.

The shared models go through examples/basic.rules. Each `legalize` rule then gets a node that only
it can lower, and must leave that node alone for a runtime that accepts it.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort

PROGRAM = os.environ.get("REWRITE", "./rewrite")
BASIC_RULES = "examples/basic.rules"
BASIC_OPS = {
    "Add", "Mul", "Div", "Max", "Exp", "Sqrt", "Erf", "Tanh", "Less", "Equal", "Where", "Cast",
    "Reshape", "Transpose", "Slice", "Concat", "Gather", "MatMul", "ReduceSum", "ReduceMax", "Conv",
    "Shape", "Range",
}
CASES = Path(__file__).with_name("legalize.txt")
EDGES = [0.0, -0.0, 1e-20, -1e-7, 1e-3, 0.06, -0.07, 0.5, -1.5, 2.5, 30, -30, 88, -100, 1e30, -1e30,
         np.inf, -np.inf, np.nan]

Feeds = dict[str, Any]


def run(model: onnx.ModelProto, feeds: Feeds) -> list[Any]:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return list(ort.InferenceSession(model.SerializeToString(), options).run(None, feeds))


def lower(source: Path, folder: Path, *options: str) -> tuple[onnx.ModelProto, dict[str, int]]:
    result = folder / "lowered.onnx"
    command = [PROGRAM, str(source), "-o", str(result), "--no-db", "--format", "json", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return onnx.load(result), json.loads(done.stdout)["fired"]


def feeds_for(model: onnx.ModelProto, size: int, integers: tuple[int, int]) -> Feeds:
    random = np.random.default_rng(size)
    weights = {tensor.name for tensor in model.graph.initializer}
    feeds: Feeds = {}
    for port in (port for port in model.graph.input if port.name not in weights):
        tensor = port.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [dim.dim_value or size for dim in tensor.shape.dim]
        if port.name == "edges":
            feeds[port.name] = np.array(EDGES, dtype)
        elif port.name == "sizes":
            feeds[port.name] = np.full(shape, size, dtype)
        elif dtype.kind == "f":
            feeds[port.name] = np.asarray(random.normal(size=shape), dtype)
        else:
            low, high = (0, 2) if dtype.kind == "b" else integers
            feeds[port.name] = np.asarray(random.integers(low, high, shape), dtype)
    return feeds


def check_model(path: Path, folder: Path) -> None:
    model = onnx.load(path)
    lowered, _ = lower(path, folder, "--rules", BASIC_RULES, "--runtime", "basic")
    ops = {node.op_type for node in lowered.graph.node}
    assert ops <= BASIC_OPS and not lowered.functions, ops - BASIC_OPS
    is_dynamic = any(dim.dim_param for port in model.graph.input
                     for dim in port.type.tensor_type.shape.dim)
    for size in (1, 3) if is_dynamic else (1,):
        feeds = feeds_for(model, size, (0, 2))
        for got, wanted in zip(run(lowered, feeds), run(model, feeds), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max(),
                                       strict=True)


def model_of(inputs: str, call: str) -> onnx.ModelProto:
    """One node. A list or a number among its operands is a constant."""
    head, operands = call.rstrip(")").rsplit("(", 1)
    constants: list[str] = []

    def name(literal: re.Match[str]) -> str:
        text = literal.group()
        kind = ("float" if "." in text else "int64") + (
            f"[{text.count(',') + 1}]" if "[" in text else "")
        constants.append(f"{kind} c{len(constants)} = {{{text.strip('[]')}}}")
        return f"c{len(constants) - 1}"

    operands = re.sub(r"\[[^]]*\]|-?[\d.]+", name, operands)
    if inputs.startswith("float16"):  # The text format has these by their bits.
        constants = [f"float16 c0 = {{{np.float16(number).view(np.uint16)}}}"
                     for number in re.findall(r"\{(.*)\}", "".join(constants))]
    inputs = inputs.replace("edges", f"float[{len(EDGES)}] edges")
    return onnx.shape_inference.infer_shapes(onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 19]>\n'
        f"g ({inputs}) => (y) <{', '.join(constants)}> {{ y = {head}({operands}) }}"))


def check_rule(rules: str, inputs: str, call: str, accepted: str, folder: Path) -> None:
    model = model_of(inputs, call)
    source, runtime = folder / "node.onnx", folder / "runtime.rules"
    onnx.save(model, source)
    options = ["--rules", str(runtime), "--runtime", "r", "--only", rules,
               "--disable", "op_expansion"]
    runtime.write_text('accept r { "ai.onnx.*" }')
    assert not lower(source, folder, *options)[1], "it fires where the node is accepted"
    op = model.graph.node[0].op_type
    runtime.write_text(f'accept r {{ "ai.onnx.*" }}\n'
                       f"accept r {{ {op}{accepted or '(*_, **_) where opset() == 0'} }}")
    lowered, fired = lower(source, folder, *options)
    assert set(rules.split(",")) <= set(fired), fired
    feeds = feeds_for(model, 3, (-3, 3))
    if op == "Mod":
        feeds["b"] = feeds["b"] | 1
    (got,) = run(lowered, feeds)
    # onnxruntime has no Where of bools.
    lacks_kernel = got.dtype == bool and op == "Where"
    wanted = np.where(*feeds.values()) if lacks_kernel else run(model, feeds)[0]
    # At the edges, even the smallest results must keep their digits.
    rounding = 2e-3 if wanted.dtype == np.float16 else 2e-6
    if "edges" in feeds:
        wanted = exactly(op, feeds["edges"], wanted)
    np.testing.assert_allclose(got, wanted, rtol=rounding, strict=True,
                               atol=1e-37 if "edges" in feeds else 5 * rounding)


def exactly(op: str, x: Any, otherwise: Any) -> Any:
    """onnxruntime's own kernels for these lose small results."""
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        results = {"Sigmoid": 1 / (1 + np.exp(-wide)), "Tanh": np.tanh(wide),
                   "Softplus": np.logaddexp(wide, 0),
                   "Elu": np.where(wide < 0, np.expm1(wide), wide)}
        return results.get(op, otherwise).astype(otherwise.dtype)


def cases() -> Iterator[list[str]]:
    for line in CASES.read_text().splitlines():
        if line and not line.startswith("#"):
            yield ([part.strip() for part in line.split("|")] + [""])[:4]


def main() -> int:
    shipped = {name for path in Path("rules/lower").glob("*.rules")
               for name in re.findall(r"^rule (\w+) \[[^]]*legalize", path.read_text(), re.M)}
    failures = [f"{name}: it has no case"
                for name in shipped - {name for case in cases() for name in case[0].split(",")}]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, "tests/support/fill_models.py", folder / "models"],
                       stdout=subprocess.DEVNULL, check=True)
        models = [*sorted((folder / "models").glob("*.onnx")), Path("examples/tiny_bert.onnx")]
        jobs: list[Any] = [(check_model, path) for path in models]
        for check, *arguments in jobs + [(check_rule, *case) for case in cases()]:
            try:
                check(*arguments, folder)
            except AssertionError as error:
                failures.append(f"{arguments[0]}: {error}")
    print(*failures, f"{len(models)} models, {len(shipped)} rules, {len(failures)} failed",
          sep="\n")
    return int(bool(failures) or len(models) < 2)


if __name__ == "__main__":
    sys.exit(main())
