"""What the operations return. Each `report` is what the command prints under `--format json`.

Attributes are described in the classes' docstrings, since help() shows no others.
"""

from __future__ import annotations

import os
import pathlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ._errors import Message, ModelError

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from onnx import ModelProto

    from ._call import Path


class SavedModel:
    """The files that a call has written. A later one may put another model in their place."""

    def __init__(self, path: Path, data_file: str | None) -> None:
        self.files = [pathlib.Path(os.fsdecode(p)).absolute() for p in (path, data_file) if p]
        self.written = self.stamps()

    def stamps(self) -> list[tuple[int, int, int]]:
        try:
            return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(os.stat, self.files)]
        except OSError:
            return []

    def load(self) -> ModelProto:
        import onnx

        path, ending = str(self.files[0]), self.files[0].suffix.lower()
        if ending == ".dot":
            raise ModelError(Message("the model was written only as a drawing", path))
        if self.stamps() != self.written:
            raise ModelError(Message("the model has been replaced or removed since it was written",
                                     path))
        return onnx.load(path, "onnxtxt" if ending == ".onnxtxt" else "protobuf")


@dataclass
class Rewritten:
    """A rewritten model. It does not depend on the original or on its files.

    Attributes:
        fired: How often each rule fired, the most frequent first.
        nodes_before, nodes_after: The numbers of nodes, without Constants.
        proof: With `prove=True`, "proved". Any other outcome is an exception.
        data_file: With `output=`, the file that holds the external data, if there is any.
        trace: With `trace=True`, the lines that describe each firing.
        report: The command's JSON report, without `graph`.
    """

    fired: dict[str, int]
    nodes_before: int
    nodes_after: int
    proof: str | None
    data_file: str | None
    trace: list[str] = field(repr=False)
    report: dict[str, Any] = field(repr=False)
    _model: ModelProto | bytes | SavedModel = field(repr=False)

    @property
    def model(self) -> ModelProto:
        """The model, with all its weights inside.

        With `output=`, it is read on first use. If the file has changed, that raises ModelError.
        """
        from ._protos import decode

        if isinstance(self._model, bytes):
            self._model = decode(memoryview(self._model))
        elif isinstance(self._model, SavedModel):
            self._model = self._model.load()
        return self._model

    def to_bytes(self) -> bytes:
        """The model as binary ONNX. If that is over 2 GB, no other library can read it."""
        if isinstance(self._model, bytes):
            return self._model
        from ._protos import encode

        return encode(self.model)


@dataclass(frozen=True)
class Verdict:
    """What the checker found out about one rule. Printing it gives the place and the reason.

    Attributes:
        name, file, line: The rule, and where it is.
        verdict: One of "proved", "bounded", "tested", "refuted" and "vacuous".
        passed: Whether the verdict is as strong as `require` asks, and the rule's tests pass. This
            is also the object's truth value.
        detail: One line that says what was proved, within which bounds, or what is wrong.
        explanation: The counterexample, or "".
        repair: For a refuted rule, the text of a rule that passes in its place, if one was found.
        report: The rule's part of the command's JSON report.
    """

    name: str
    verdict: str
    passed: bool
    file: str
    line: int
    detail: str
    explanation: str = field(repr=False)
    repair: str | None = field(repr=False)
    report: dict[str, Any] = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        head = f"{self.file}:{self.line}: {self.name} is {self.verdict}: {self.detail}"
        return f"{head}\n{self.explanation}{self.report['test_failures']}".rstrip("\n")


@dataclass(frozen=True)
class Comparison:
    """Whether two models agree. It is true if the command would exit with 0.

    Attributes:
        same: Whether they agree on the inputs that were tried, or for `prove`, are proved equal.
        proof: After `prove`, one of "proved", "refuted" and "unknown".
        detail: Where they first differ or why there is no proof, or "".
        report: The command's JSON report.
    """

    same: bool
    proof: str | None
    detail: str
    report: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.same


@dataclass(frozen=True)
class Explanation:
    """Where a rule matches a model. Each item has a `node` and an `op`, and may have a `reason`.

    Attributes:
        firings: How often the rule fires in a whole rewrite, or None if that fails.
        matches: Where it applies to the model as it was given.
        refused: The matches that the engine would not apply.
        misses: The places where it comes nearest to matching.
        report: The command's JSON report.
    """

    firings: int | None
    matches: list[dict[str, Any]]
    refused: list[dict[str, Any]]
    misses: list[dict[str, Any]]
    report: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Execution:
    """A model's outputs, and what they cost.

    Attributes:
        outputs: Arrays by name, in the model's order. Sequences, strings and complex numbers are
            left out, with a warning.
        cycles: The simulated cycles, or None on the reference evaluator.
        fits: Whether the model fits in the chip's memory.
        fired: How often each rule fired, the most frequent first.
        data_file: With `output=`, the file that holds the external data, if there is any.
        trace: With `trace=True`, the lines that describe each firing.
        report: The command's JSON report.
    """

    outputs: dict[str, NDArray[Any]]
    cycles: int | None
    fits: bool
    fired: dict[str, int]
    data_file: str | None
    trace: list[str] = field(repr=False)
    report: dict[str, Any] = field(repr=False)
