"""What the operations return. Each `report` is what the command prints under `--format json`."""

from __future__ import annotations

import pathlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from onnx import ModelProto


@dataclass
class Rewritten:
    """A rewritten model. It does not depend on the original or on its files."""

    fired: dict[str, int]
    """How often each rule fired, the most frequent first."""
    nodes_before: int
    nodes_after: int
    proof: str | None
    """With `prove=True`, "proved". Any other outcome is an exception."""
    data_file: str | None
    """With `output=`, the file that holds the external data, if there is any."""
    trace: list[str] = field(repr=False)
    """With `trace=True`, the lines that describe each firing."""
    report: dict[str, Any] = field(repr=False)
    _model: ModelProto | bytes | pathlib.Path = field(repr=False)

    @property
    def model(self) -> ModelProto:
        """The model, with all its weights inside. With `output=`, it is read on first use."""
        import onnx

        from ._protos import decode

        if isinstance(self._model, bytes):
            self._model = decode(memoryview(self._model))
        elif isinstance(self._model, pathlib.Path):
            self._model = onnx.load(self._model)
        return self._model

    def to_bytes(self) -> bytes:
        """The model as binary ONNX. If that is over 2 GB, no other library can read it."""
        if isinstance(self._model, bytes):
            return self._model
        from ._protos import encode

        return encode(self.model)


@dataclass(frozen=True)
class Verdict:
    """What the checker found out about one rule. Printing it gives the place and the reason."""

    name: str
    verdict: str
    """One of "proved", "bounded", "tested", "refuted" and "vacuous"."""
    passed: bool
    """Whether the verdict is as strong as `require` asks, and the rule's tests pass."""
    file: str
    line: int
    detail: str
    """One line: what was proved, within which bounds, or what is wrong."""
    explanation: str = field(repr=False)
    """The counterexample, or ""."""
    repair: str | None = field(repr=False)
    """For a refuted rule, the text of a rule that passes in its place, if one was found."""
    report: dict[str, Any] = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        head = f"{self.file}:{self.line}: {self.name} is {self.verdict}: {self.detail}"
        return f"{head}\n{self.explanation}{self.report['test_failures']}".rstrip("\n")


@dataclass(frozen=True)
class Comparison:
    """Whether two models agree. It is true if the command would exit with 0."""

    same: bool
    """Whether they agree on the inputs that were tried, or for `prove`, are proved equal."""
    proof: str | None
    """After `prove`, one of "proved", "refuted" and "unknown"."""
    detail: str
    """Where they first differ or why there is no proof, or ""."""
    report: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.same


@dataclass(frozen=True)
class Explanation:
    """Where a rule matches a model. Each item has a `node` and an `op`, and may have a `reason`."""

    firings: int | None
    """How often the rule fires in a whole rewrite, or None if that fails."""
    matches: list[dict[str, Any]]
    refused: list[dict[str, Any]]
    """The matches that the driver would not apply."""
    misses: list[dict[str, Any]]
    report: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Execution:
    """A model's outputs, and what they cost."""

    outputs: dict[str, NDArray[Any]]
    """By name, in the model's order. Sequences are left out."""
    cycles: int | None
    """None on the reference evaluator."""
    fits: bool
    """Whether the model fits in the chip's memory."""
    fired: dict[str, int]
    data_file: str | None
    """With `output=`, the file that holds the external data, if there is any."""
    trace: list[str] = field(repr=False)
    report: dict[str, Any] = field(repr=False)
