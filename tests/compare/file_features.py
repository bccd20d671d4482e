"""Holds the parts of a file that text cannot say against onnx and onnxruntime.

Each model is built with onnx.helper around a Neg(Neg(x)) for the rules to remove, and is given to
check_rewrite.py; then the part in question must be there as it was.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

REWRITE = os.environ.get("REWRITE", "./rewrite")
Part = Callable[[onnx.ModelProto], object]


def vector(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [4])


def weight(name: str, count: int = 4) -> onnx.TensorProto:
    return numpy_helper.from_array(np.arange(count, dtype=np.float32) + 1, name)


def around(*nodes: onnx.NodeProto, opset: int = 18, ir_version: int = 10) -> onnx.ModelProto:
    """The nodes compute y from t."""
    no_op = [helper.make_node("Neg", ["x"], ["n"]), helper.make_node("Neg", ["n"], ["t"])]
    graph = helper.make_graph([*no_op, *nodes], "g", [vector("x")], [vector("y")])
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=imports, ir_version=ir_version)


def sparse_initializer() -> tuple[onnx.ModelProto, Part]:
    model = around(helper.make_node("Add", ["t", "w"], ["y"]))
    indices = numpy_helper.from_array(np.array([1, 3]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(weight("w", 2), indices, [4]))
    return model, lambda m: list(m.graph.sparse_initializer)


def annotated_scale() -> tuple[onnx.ModelProto, Part]:
    model = around(helper.make_node("Sin", ["t"], ["y"]))
    model.graph.initializer.append(weight("scale", 1))
    annotation = model.graph.quantization_annotation.add(tensor_name="y")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    return model, lambda m: [*m.graph.quantization_annotation, *m.graph.initializer]


def documented_node() -> tuple[onnx.ModelProto, Part]:
    node = helper.make_node("Mul", ["t", "w"], ["y"], "product", "Scales.")
    node.metadata_props.add(key="source", value="model.py:3")
    model = around(node)
    model.graph.initializer.append(weight("w"))
    model.graph.initializer[0].doc_string = "Learnt."
    return model, lambda m: [
        (m.graph.node[-1].name, m.graph.node[-1].doc_string),
        *m.graph.node[-1].metadata_props,
        *m.graph.initializer,
    ]


def constants_in_old_branches() -> tuple[onnx.ModelProto, Part]:
    def branch(name: str, last: onnx.NodeProto) -> onnx.GraphProto:
        constant = helper.make_node("Constant", [], [f"{name}_k"], value=weight(""))
        return helper.make_graph([constant, last], name, [], [vector(name)])

    then = branch("a", helper.make_node("Add", ["t", "a_k"], ["a"]))
    otherwise = branch("b", helper.make_node("Neg", ["b_k"], ["b"]))
    node = helper.make_node("If", ["c"], ["y"], then_branch=then, else_branch=otherwise)
    model = around(node, opset=8, ir_version=3)
    model.graph.input.append(helper.make_tensor_value_info("c", TensorProto.BOOL, []))
    return model, lambda m: (m.ir_version, list(m.opset_import))


def main() -> int:
    makers = sparse_initializer, annotated_scale, documented_node, constants_in_old_branches
    failed = 0
    with tempfile.TemporaryDirectory() as work:
        for make in makers:
            model, part = make()
            source, result = Path(work, f"{make.__name__}.onnx"), Path(work, "result")
            onnx.save(model, source)
            subprocess.run(
                [REWRITE, source, "-o", result, "--no-db"], check=True, stdout=subprocess.DEVNULL
            )
            if part(onnx.load_model_from_string(result.read_bytes())) != part(model):
                print(f"FAIL {make.__name__}: it was not kept")
                failed += 1
        checker = [sys.executable, "tests/support/check_rewrite.py", "--rewrite", REWRITE, work]
        failed += subprocess.run(checker, check=False).returncode
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
