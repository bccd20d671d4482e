"""Graphs whose shapes would make a careless pass quadratic, as ONNX text of any size."""

from collections.abc import Callable, Iterable


def model(nodes: Iterable[str], inputs: str = "float[4] x", outputs: str = "float[?] y",
          constants: Iterable[str] = ()) -> str:
    listed = ", ".join(constants)
    return "\n".join(['<ir_version: 8, opset_import: ["" : 17]>', f"g ({inputs}) => ({outputs})",
                      f"<{listed}>" if listed else "", "{", *nodes, "}", ""])


def joined(count: int, op: str = "Concat <axis = 0>") -> str:
    return f"y = {op} ({', '.join(f'r{i}' for i in range(count))})"


def summed(count: int, op: str = "Add") -> list[str]:
    """Combines r0, r1 and so on, two at a time."""
    names = ["r0", *(f"s{i}" for i in range(1, count - 1)), "y"]
    return [f"{names[i]} = {op} ({names[i - 1]}, r{i})" for i in range(1, count)]


def readers(count: int) -> str:
    """One value, which is replaced, with readers that all differ."""
    return model(["t = Identity (x)",
                  *(f"r{i} = LeakyRelu <alpha = {i + 2}.0> (t)" for i in range(count)),
                  *summed(count)])


def equal_readers(count: int) -> str:
    """Readers that merge into one."""
    return model([*(f"r{i} = Sin (x)" for i in range(count)), joined(count, "Sum")])


def concat(count: int) -> str:
    """Every operand is replaced."""
    return model([*(f"t{i} = LeakyRelu <alpha = {i + 2}.0> (x)\nr{i} = Identity (t{i})"
                    for i in range(count)), joined(count)])


def nested_concats(count: int) -> str:
    """A list that is appended to, which the rules flatten."""
    names = ["x", *(f"s{i}" for i in range(1, count)), "y"]
    return model(f"r{i} = LeakyRelu <alpha = {i + 2}.0> (x)\n"
                 f"{names[i + 1]} = Concat <axis = 0> ({names[i]}, r{i})" for i in range(count))


def split(count: int) -> str:
    """A node with many outputs, whose readers all change."""
    return model([f"{', '.join(f'p{i}' for i in range(count))} = Split (x)",
                  *(f"t{i} = Identity (p{i})\nr{i} = Sin (t{i})" for i in range(count)),
                  joined(count)], inputs=f"float[{count}] x")


def outputs(count: int) -> str:
    return model((f"t{i} = Identity (x)\nr{i} = LeakyRelu <alpha = {i + 2}.0> (t{i})"
                  for i in range(count)),
                 outputs=", ".join(f"float[4] r{i}" for i in range(count)))


def constants(count: int) -> str:
    """Each is folded into another."""
    return model([*(f"n{i} = Neg (c{i})\nr{i} = Pow (x, n{i})" for i in range(count)),
                  *summed(count)],
                 constants=(f"float[4] c{i} = {{1, 2, 3, {i}}}" for i in range(count)))


def siblings(count: int) -> str:
    """Products of one input, for the rules that match several at once."""
    return model([*(f"r{i} = MatMul (x, w{i})" for i in range(count)), *summed(count, "Pow")],
                 inputs="float[1, 2] x", outputs="float[1, 2] y",
                 constants=(f"float[2, 2] w{i} = {{1, 2, 3, {i}}}" for i in range(count)))


def unmatched_siblings(count: int) -> str:
    """The same with weights that are inputs, so that every group of siblings fails."""
    return model([*(f"r{i} = MatMul (x, w{i})" for i in range(count)), *summed(count, "Pow")],
                 inputs=", ".join(["float[1, 2] x", *(f"float[2, 2] w{i}" for i in range(count))]),
                 outputs="float[1, 2] y")


def deep_siblings(count: int) -> str:
    """Pairs for its rule in RULES, whose other operands depend on all that came before."""
    return model((f"s{i} = Sin (v{i})\nc{i} = Cos (v{i})\na{i} = Div (x{i}, s{i})\n"
                  f"b{i} = Mod <fmod = 1> (x{i}, c{i})\nv{i + 1} = Pow (a{i}, b{i})"
                  for i in range(count // 5)),
                 inputs=", ".join(["float[4] v0", *(f"float[4] x{i}" for i in range(count // 5))]),
                 outputs=f"float[4] v{count // 5}")


def nesting(count: int) -> str:
    """A chain of Ifs, each `depth` deep, whose innermost branch reads the main graph."""
    depth = 50

    def nest(n: int, level: int) -> str:
        if level == depth:
            return f"t{n} = Identity (v{n}_0)\nv{n + 1}_{level} = Sin (t{n})"
        inner, other = f"v{n + 1}_{level + 1}", f"e{n}_{level}"
        return (f"v{n + 1}_{level} = If (c) <then_branch = a () => (float[4] {inner}) "
                f"{{ {nest(n, level + 1)} }}, else_branch = b () => (float[4] {other}) "
                f"{{ {other} = Cos (v{n}_0) }}>")

    length = count // (2 * depth)
    return model((nest(n, 0) for n in range(length)), inputs="float[4] v0_0, bool c",
                 outputs=f"float[4] v{length}_0")


def elementwise(count: int) -> str:
    """A residual chain, nearly all of which can work in place."""
    return model((f"a{i} = Sin (v{i})\nb{i} = Tanh (a{i})\nv{i + 1} = Add (v{i}, b{i})"
                  for i in range(count // 3)), inputs="float[4] v0",
                 outputs=f"float[4] v{count // 3}")


SHAPES: dict[str, Callable[[int], str]] = {
    shape.__name__: shape
    for shape in (readers, equal_readers, concat, nested_concats, split, outputs, constants,
                  siblings, unmatched_siblings, deep_siblings, nesting, elementwise)}
# What a shape needs beside the shipped rules.
RULES = {"deep_siblings": """rule pair [real] {
    [x / s, Mod(x, c, fmod=1)] => [x * Reciprocal(s), Mod(x, c, fmod=1)] }"""}
