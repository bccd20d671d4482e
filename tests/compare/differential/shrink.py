"""Makes a failing graph smaller, and writes it so that it fails on its own inputs."""

from collections.abc import Callable, Iterator

import onnx
from onnx import helper
from onnx.numpy_helper import from_array, to_array

from .judge import reference
from .motifs import graphs_in
from .runtime import Feed

Trial = tuple[onnx.ModelProto, list[Feed]]


def with_outputs(model: onnx.ModelProto, feeds: list[Feed], outputs: list[str],
                 cut: onnx.ValueInfoProto | None = None) -> Trial:
    """What the outputs need of the graph, in which `cut` becomes an input."""
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if (needed - {cut and cut.name}).intersection(node.output):
            nodes.insert(0, node)
            needed.update(name for graph in graphs_in(onnx.GraphProto(node=[node]))
                          for inner in graph.node for name in inner.input)
    old, small = model.graph, onnx.ModelProto()
    small.CopyFrom(model)
    small.graph.CopyFrom(helper.make_graph(
        nodes, "g", [value for value in [*old.input, *filter(None, [cut])] if value.name in needed],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [tensor for tensor in old.initializer if tensor.name in needed],
        value_info=[value for value in old.value_info if value.name in needed]))
    return small, [{name: data for name, data in feed.items() if name in needed} for feed in feeds]


def smaller(model: onnx.ModelProto, feeds: list[Feed]) -> Iterator[Trial]:
    """With one feed, with an earlier value as the only output, or with a value as an input."""
    if len(feeds) > 1:
        yield from ((model, [feed]) for feed in feeds)
        return
    outputs = [value.name for value in model.graph.output]
    for name in (name for node in model.graph.node for name in node.output):
        if [name] != outputs and (name in outputs or not name.startswith("exact")):
            yield with_outputs(model, feeds, [name])
    for node in reversed(model.graph.node):
        if len(node.output) == 1 and (name := node.output[0]) not in outputs:
            for [data] in reference(*with_outputs(model, feeds, [name]))[1]:
                cut = helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
                yield with_outputs(model, [{**feeds[0], name: data}], outputs, cut)


def shrink(trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
    while found := next(filter(fails, smaller(*trial)), None):
        trial = found
    return trial


def as_text(model: onnx.ModelProto, feed: Feed) -> str:
    """The inputs get the feed as their defaults, and the outputs their types."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value, data in zip(copy.graph.output, reference(model, [feed])[1][0], strict=True):
        value.CopyFrom(helper.make_tensor_value_info(
            value.name, helper.np_dtype_to_tensor_dtype(data.dtype), [None] * data.ndim))
    copy.graph.initializer.extend(from_array(data, name) for name, data in feed.items())
    for tensor in copy.graph.initializer:  # The printer shows no raw bytes.
        data = to_array(tensor)
        tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, data.shape, data.ravel()))
    return onnx.printer.to_text(copy)
