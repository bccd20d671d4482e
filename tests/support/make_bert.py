#!/usr/bin/env python3
"""Writes the training graph of a BERT in ONNX's text, with the nodes that PyTorch exports.

The weights are inputs, so the file is small whatever the model's size. Their names are printed, as
the value for `--wrt`. The loss is the output `loss`.
"""

import argparse
import math
import struct
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bert:
    layers: int = 12
    width: int = 768
    heads: int = 12
    batch: int = 16
    tokens: int = 128
    vocabulary: int = 30522
    classes: int = 0  # With none, it predicts every token, by an output layer tied to the table.
    dropout: float = 0.0
    opset: int = 17  # Before 17, a normalisation is spelt out.
    dtype: str = "float16"


class Writer:
    def __init__(self, bert: Bert) -> None:
        self.bert = bert
        self.weights: dict[str, list[int]] = {}
        self.constants: list[str] = []
        self.nodes: list[str] = []

    def weight(self, name: str, *shape: int) -> str:
        self.weights[name] = list(shape)
        return name

    def constant(self, dtype: str, elements: str) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(f"{dtype} {name} = {{{elements}}}")
        return name

    def number(self, value: float) -> str:
        # The text gives a float16 as its bits.
        bits = struct.unpack("H", struct.pack("e", value))[0]
        return self.constant(self.bert.dtype, str(bits if self.bert.dtype == "float16" else value))

    def ints(self, *values: int) -> str:
        return self.constant(f"int64[{len(values)}]", ", ".join(map(str, values)))

    def op(self, op: str, *inputs: str) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(f"{name} = {op}({', '.join(inputs)})")
        return name

    def linear(self, name: str, x: str, rows: int, columns: int) -> str:
        product = self.op("MatMul", x, self.weight(f"{name}_w", rows, columns))
        return self.op("Add", self.weight(f"{name}_b", columns), product)

    def norm(self, name: str, x: str) -> str:
        scale, shift = (self.weight(f"{name}_{part}", self.bert.width) for part in ("g", "b"))
        if self.bert.opset >= 17:
            return self.op("LayerNormalization<axis=-1, epsilon=1e-5>", x, scale, shift)
        deviation = self.op("Sub", x, self.op("ReduceMean<axes=[-1]>", x))
        variance = self.op("ReduceMean<axes=[-1]>", self.op("Pow", deviation, self.number(2)))
        spread = self.op("Sqrt", self.op("Add", variance, self.number(1e-5)))
        return self.op("Add", self.op("Mul", self.op("Div", deviation, spread), scale), shift)

    def gelu(self, x: str) -> str:
        curve = self.op("Erf", self.op("Div", x, self.number(math.sqrt(2))))
        doubled = self.op("Mul", x, self.op("Add", curve, self.number(1)))
        return self.op("Mul", doubled, self.number(0.5))

    def drop(self, x: str) -> str:
        if not self.bert.dropout:
            return x
        ratio = self.constant("float", str(self.bert.dropout))
        return self.op("Dropout", x, ratio, self.constant("bool", "1"))

    def attention(self, name: str, x: str, mask: str) -> str:
        bert = self.bert
        size = bert.width // bert.heads
        split = self.ints(bert.batch, bert.tokens, bert.heads, size)
        q, k, v = (
            self.op(
                f"Transpose<perm={perm}>",
                self.op("Reshape", self.linear(f"{name}_{part}", x, bert.width, bert.width), split),
            )
            for part, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
        )
        scores = self.op("Div", self.op("MatMul", q, k), self.number(math.sqrt(size)))
        shares = self.drop(self.op("Softmax<axis=-1>", self.op("Add", scores, mask)))
        mixed = self.op("Transpose<perm=[0, 2, 1, 3]>", self.op("MatMul", shares, v))
        joined = self.op("Reshape", mixed, self.ints(bert.batch, bert.tokens, bert.width))
        return self.linear(f"{name}_o", joined, bert.width, bert.width)

    def layer(self, name: str, x: str, mask: str) -> str:
        width = self.bert.width
        x = self.norm(f"{name}_n1", self.op("Add", self.drop(self.attention(name, x, mask)), x))
        hidden = self.gelu(self.linear(f"{name}_up", x, width, 4 * width))
        down = self.drop(self.linear(f"{name}_down", hidden, 4 * width, width))
        return self.norm(f"{name}_n2", self.op("Add", down, x))

    def embed(self) -> str:
        bert = self.bert
        places = self.constant(f"int64[1,{bert.tokens}]", ", ".join(map(str, range(bert.tokens))))
        x = self.op("Gather", self.weight("words", bert.vocabulary, bert.width), "ids")
        x = self.op("Add", x, self.op("Gather", self.weight("kinds", 2, bert.width), "segments"))
        table = self.weight("places", 4 * bert.tokens, bert.width)
        return self.drop(self.norm("embedded", self.op("Add", x, self.op("Gather", table, places))))

    def mask(self) -> str:
        to = 10 if self.bert.dtype == "float16" else 1
        kept = self.op(f"Cast<to={to}>", self.op("Unsqueeze", "mask", self.ints(1, 2)))
        return self.op("Mul", self.op("Sub", self.number(1), kept), self.number(-10000))

    def scores(self, x: str) -> str:
        bert = self.bert
        if bert.classes:
            first = self.op("Gather<axis=1>", x, self.constant("int64", "0"))
            pooled = self.op("Tanh", self.linear("pool", first, bert.width, bert.width))
            return self.linear("classify", self.drop(pooled), bert.width, bert.classes)
        x = self.norm("head_n", self.gelu(self.linear("head", x, bert.width, bert.width)))
        product = self.op("MatMul", x, self.op("Transpose<perm=[1, 0]>", "words"))
        scores = self.op("Add", self.weight("words_b", bert.vocabulary), product)
        return self.op("Reshape", scores, self.ints(-1, bert.vocabulary))

    def text(self) -> str:
        bert = self.bert
        x, mask = self.embed(), self.mask()
        for index in range(bert.layers):
            x = self.layer(f"l{index}", x, mask)
        scores, labels = self.scores(x), self.op("Reshape", "labels", self.ints(-1))
        self.nodes.append(f"loss = SoftmaxCrossEntropyLoss<ignore_index=-100>({scores}, {labels})")
        sizes = [bert.batch, bert.tokens]
        inputs = [f"int64{sizes} {name}" for name in ("ids", "segments", "mask")]
        inputs.append(f"int64{sizes[:1] if bert.classes else sizes} labels")
        inputs += [f"{bert.dtype}{shape} {name}" for name, shape in self.weights.items()]
        return (
            f'<ir_version: 10, opset_import: ["" : {bert.opset}]>\n'
            f"bert ({', '.join(inputs)}) => ({bert.dtype} loss)\n"
            f"<{', '.join(self.constants)}> {{\n  " + "\n  ".join(self.nodes) + "\n}\n"
        )


def write(bert: Bert, path: Path) -> str:
    """Returns the value for --wrt."""
    writer = Writer(bert)
    path.write_text(writer.text())
    return ",".join(writer.weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    for name, default in vars(Bert()).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = vars(parser.parse_args())
    path = options.pop("path")
    print(write(Bert(**options), path))


if __name__ == "__main__":
    main()
