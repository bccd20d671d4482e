"""Checks rewrite rules, and applies them to ONNX models.

    result = onnx_rewrite.rewrite(onnx.load("m.onnx"), rules=["my.rules"], opset=23)
    result.model, result.fired

A model is a ModelProto, bytes or a path. Rules are a path, a text, or a list of those. Any other
keyword is a long option of the `rewrite` command, with underscores for its dashes, and is refused
where the command refuses it. A call touches no database unless it is given `db=`.

Each call releases the GIL, may be interrupted with Ctrl-C, and shares nothing with another.
"""

from typing import TYPE_CHECKING

from ._errors import (
    CheckerError,
    DatabaseError,
    DiffersError,
    LoopError,
    Message,
    ModelError,
    OutOfMemoryError,
    RewriteError,
    RewriteWarning,
    RuleFailsError,
    RuleSourceError,
    RunError,
    Unaccepted,
    UnacceptedError,
    UnprovedError,
    UsageError,
    WriteError,
)
from ._operations import check, diff, explain, prove, rewrite, run
from ._results import Comparison, Execution, Explanation, Rewritten, Verdict

__all__ = [
    "check", "diff", "explain", "prove", "rewrite", "run",
    "Comparison", "Execution", "Explanation", "Rewritten", "Verdict",
    "CheckerError", "DatabaseError", "DiffersError", "LoopError", "Message", "ModelError",
    "OutOfMemoryError", "RewriteError", "RewriteWarning", "RuleFailsError", "RuleSourceError",
    "RunError", "Unaccepted", "UnacceptedError", "UnprovedError", "UsageError", "WriteError",
]

__version__: str

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a string.
    def __getattr__(name: str) -> str:
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._library import library

        return library().rewrite_version().decode()
