"""One function for each mode of the command."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ._call import Call, Inputs, Model, Path, Rules, c_string, listed
from ._errors import Message, Unaccepted, UnacceptedError, UsageError
from ._results import Comparison, Execution, Explanation, Rewritten, SavedModel, Verdict

if TYPE_CHECKING:
    from onnx import ModelProto


def rewrite(model: Model, *, rules: Rules | None = None, output: Path | None = None,
            inputs: Inputs | None = None, base_dir: Path | None = None,
            **options: object) -> Rewritten:
    """Rewrites a model until no rule fires. The model that is passed in is left as it was.

    Args:
        model: A ModelProto, its bytes, or the path of a file.
        rules: Your own rules, as a path, a text or a list of those. They are checked first.
        output: Writes the result to this file, and external data beside it, without loading the
            weights. An old file is replaced whole or not at all.
        inputs: The arrays on which `verify=True` compares the two models.
        base_dir: Where the external data of a ModelProto or of bytes lies, if it was not loaded.
        options: The command's long options, such as `opset=23` or `shape={"x": [1, 3]}`.

    Raises:
        RuleFailsError: One of your rules is wrong. The message has the counterexample.
        UnacceptedError: Nodes are left that the `runtime` does not accept.
        RewriteError: Its subclasses tell all other failures apart.
    """
    with Call() as call:
        call.configure(rules, inputs, {**options, "output": output})
        report = call.perform("apply", *call.models(base_dir, model))
        if "unaccepted" in report:
            error = UnacceptedError(*call.errors)
            error.nodes = tuple(Unaccepted(**left) for left in report["unaccepted"])
            raise error
        data_file = call.data_file()
        weights: list[bytes] = []
        made: ModelProto | bytes | SavedModel
        if output is not None:
            made = SavedModel(output, data_file)
        elif isinstance(model, (str, os.PathLike, bytes, bytearray, memoryview)):
            made = bytes(call.encoded())
        else:
            from ._protos import decode

            data, weights = call.encoded_apart()
            made = decode(data)
    # Each weight is dropped once protobuf has its copy, so that the next can use its memory.
    while weights and not isinstance(made, (bytes, SavedModel)):
        if weight := weights.pop():
            made.graph.initializer[len(weights)].raw_data = weight
    return Rewritten(report["fired"], report["nodes_before"], report["nodes_after"],
                     report.get("proof"), data_file, call.trace, report, made)


def check(rules: Rules | None = None, **options: object) -> list[Verdict]:
    """Proves or refutes each rule. A rule that fails gets a verdict, and raises nothing.

    Args:
        rules: A file, a folder, a text or a list of those. By default, the shipped rules and
            those of `db`.
        options: The command's long options, such as `require="proved"`.

    Raises:
        RuleSourceError: The rules cannot be read or do not compile.
    """
    sources = listed(rules)
    if rules is not None and not sources:  # The engine would check the shipped ones instead.
        raise UsageError(Message("the list of rules is empty"))
    with Call() as call:
        call.configure(sources, None, options)
        return [Verdict(rule["name"], rule["verdict"], rule["passed"], rule["file"], rule["line"],
                        rule["detail"], rule["explanation"], rule.get("repair"), rule)
                for rule in call.perform("check")["rules"]]


def compare(call: Call, a: Model, b: Model, base_dir: Path | None) -> Comparison:
    report = call.perform("compare", *call.models(base_dir, a, b))
    proof = report.get("proof")
    return Comparison(proof == "proved" if proof else report["same"], proof,
                      "\n".join(map(str, call.errors)), report)


def diff(a: Model, b: Model, *, inputs: Inputs | None = None, rules: Rules | None = None,
         base_dir: Path | None = None, **options: object) -> Comparison:
    """Runs two models on the same inputs, and says whether they agree but for rounding.

    The inputs are random unless they are given. `rules` may define ops that the models use.
    """
    with Call() as call:
        call.configure(rules, inputs, options)
        return compare(call, a, b, base_dir)


def prove(a: Model, b: Model, *, inputs: Inputs | None = None, rules: Rules | None = None,
          base_dir: Path | None = None, **options: object) -> Comparison:
    """Like `diff`, but the result is true only if the models are proved equal for all inputs."""
    with Call() as call:
        call.configure(rules, inputs, {**options, "prove": True})
        return compare(call, a, b, base_dir)


def explain(rule: str, model: Model, *, rules: Rules | None = None, base_dir: Path | None = None,
            **options: object) -> Explanation:
    """Finds where the rule of this name matches a model, and why it does not match elsewhere."""
    with Call() as call:
        call.configure(rules, None, options)
        report = call.perform("explain", c_string(rule), *call.models(base_dir, model))
        call.warnings += call.errors
        return Explanation(report["firings"], report["matches"], report["refused"],
                           report["misses"], report)


def run(model: Model, inputs: Inputs | None = None, *, rules: Rules | None = None,
        output: Path | None = None, base_dir: Path | None = None, **options: object) -> Execution:
    """Rewrites a model and executes it, on a simulated chip or with `target="reference"`.

    A model that does not fit the chip gives a warning, and `fits` is false.

    Args:
        inputs: NumPy arrays, in a dict by name or in a list in the model's order, or the path of
            a folder of tensor files. By default they are random.
        output: With `optimizer`, `sgd` or `carry`, writes the model with its trained weights to
            this file.
    """
    with Call() as call:
        call.configure(rules, inputs, {**options, "output": output})
        report = call.perform("run", *call.models(base_dir, model))
        call.warnings += call.errors
        return Execution(call.outputs(), report["cycles"], report["fits"], report["fired"],
                         call.data_file(), call.trace, report)
