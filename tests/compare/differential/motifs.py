"""The graphs of tests/graphs/cases, which between them fire every rule, in any type and opset."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, defs, helper
from onnx.numpy_helper import from_array, to_array

CASES = Path("tests/graphs/cases")
UNFIT = r"--inplace|^(rule|op) |\w\.[A-Z]\w+ *[<(]|Random|Bernoulli|branch =|body ="


@dataclass(frozen=True)
class Motif:
    file: str
    name: str
    opset: int
    text: str


@cache
def read_motifs() -> list[Motif]:
    """The cases of standard ops, without subgraphs or chance, that run with the shipped rules."""
    motifs = []
    for file in sorted(CASES.glob("*.cases")):
        for case in re.split(r"^case ", file.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
            title, _, body = case.partition("\n")
            if re.search(UNFIT, case, re.MULTILINE):
                continue
            opset = re.search(r"^opset (\d+)", body, re.MULTILINE)
            text = re.sub(r"^(opset |=>|has |warns |#).*", "", body, flags=re.MULTILINE)
            motifs.append(Motif(file.stem, title.split()[0], int(opset[1]) if opset else 18, text))
    return motifs


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from graphs_in(attribute.g)


def make_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    domains = {node.domain for inner in graphs_in(graph) for node in inner.node} - {""}
    imports = [helper.make_opsetid(name, 1 if name else opset) for name in ["", *sorted(domains)]]
    return helper.make_model(graph, ir_version=10, opset_imports=imports)


@cache
def retyped(motif: Motif, dtype: int) -> onnx.GraphProto:
    """With `dtype` for float32, or else for int32. Constants are rounded once, from their text."""
    text = motif.text
    if not re.search(r"\bfloat\b", text):
        text = re.sub(r"\bint32\b", "float", text)
    graph = onnx.parser.parse_graph("g " + re.sub(r"\bfloat\b", "double", text))
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(a.t for a in attributes if a.HasField("t"))]:
        if tensor.data_type == TensorProto.DOUBLE:
            with np.errstate(all="ignore"):
                data = to_array(tensor).astype(helper.tensor_dtype_to_np_dtype(dtype))
            tensor.CopyFrom(from_array(data, tensor.name))
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == TensorProto.DOUBLE:
            value.type.tensor_type.elem_type = dtype
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = dtype
    return graph


def respell(node: onnx.NodeProto, constants: dict[str, TensorProto], old: int, new: int) -> None:
    """Moves the constant inputs that are attributes in the new opset."""
    source, target = defs.get_schema(node.op_type, old), defs.get_schema(node.op_type, new)
    for formal, name in reversed(list(zip(source.inputs, node.input, strict=False))):
        attribute = target.attributes.get(formal.name.removeprefix("constant_"))
        if attribute and name in constants:
            data = to_array(constants[name])
            is_list = attribute.type == AttributeProto.INTS
            node.attribute.append(helper.make_attribute(
                attribute.name, data.tolist() if is_list else float(data.item()),
                attr_type=AttributeProto.INTS if is_list else None))
            del node.input[-1]
    for attribute in list(node.attribute):
        if attribute.name == "num_outputs" and attribute.name not in target.attributes:
            node.attribute.remove(attribute)


def instance(motif: Motif, dtype: int, opset: int, prefix: str) -> onnx.GraphProto | None:
    """A copy whose names start with the prefix, or None if the opset lacks one of its ops.

    It may be invalid, which onnxruntime will say.
    """
    graph = onnx.GraphProto()
    graph.CopyFrom(retyped(motif, dtype))
    if not all(defs.has(node.op_type, opset) for node in graph.node):
        return None
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        respell(node, constants, motif.opset, opset)
        node.input[:] = [name and prefix + name for name in node.input]
        node.output[:] = [name and prefix + name for name in node.output]
    for named in [*graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        named.name = prefix + named.name
    return graph


def sample(value: onnx.ValueInfoProto, symbol: int, rng: np.random.Generator) -> np.ndarray:
    """Contents for an input, with `symbol` for each size that is not a number."""
    tensor = value.type.tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else symbol for dim in tensor.shape.dim]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    data = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
    return np.array(data, dtype)
