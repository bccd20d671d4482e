"""One exception for each RewriteStatus."""

from typing import NamedTuple


class Message(NamedTuple):
    """An error or a warning. `line` and `column` count from 1, and are 0 for a whole file."""

    text: str
    file: str | None = None
    line: int = 0
    column: int = 0
    detail: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        head = f"{place}: {self.text}" if place else self.text
        return f"{head}\n{self.detail}".rstrip("\n")


class RewriteWarning(UserWarning):
    """What the command would print as a warning."""


class RewriteError(Exception):
    """A call has failed.

    `messages` has every error. `message`, `file`, `line`, `column` and `detail` are the first's.
    """

    def __init__(self, first: Message, *others: Message) -> None:
        super().__init__(first, *others)
        self.messages = [first, *others]
        self.message, self.file, self.line, self.column, self.detail = first

    def __str__(self) -> str:
        return "\n".join(map(str, self.messages))


class RuleFailsError(RewriteError):
    """A rule is refuted, or its verdict is weaker than `require` asks."""


class LoopError(RewriteError):
    """The rules never stop firing."""


class DiffersError(RewriteError):
    """The rewritten model's outputs are not the original's."""


class UnprovedError(RewriteError):
    """The rewritten model is neither proved equal to the original nor seen to differ."""


class Unaccepted(NamedTuple):
    """A node that a runtime does not accept, and why it could not be lowered."""

    node: str
    op: str
    reason: str


class UnacceptedError(RewriteError):
    """The `runtime` does not accept some nodes, which `nodes` lists."""

    nodes: tuple[Unaccepted, ...] = ()


class UsageError(RewriteError, ValueError):
    """An option or an argument is wrong."""


class RuleSourceError(RewriteError):
    """Rules cannot be read or do not compile."""


class ModelError(RewriteError):
    """A model cannot be read, is invalid or is not supported."""


class DatabaseError(RewriteError):
    """The database cannot be read or changed."""


class CheckerError(RewriteError):
    """The checker has failed, as it does if Z3 cannot be loaded."""


class RunError(RewriteError):
    """A model cannot be executed on its inputs."""


class WriteError(RewriteError):
    """A model or another file cannot be written."""


class OutOfMemoryError(RewriteError, MemoryError):
    """Memory ran out. The call has given back all that it took."""


BY_STATUS: dict[int, type[RewriteError]] = {
    1: RuleFailsError, 2: LoopError, 3: DiffersError, 5: UnprovedError, 16: UsageError,
    17: RuleSourceError, 18: ModelError, 19: DatabaseError, 20: CheckerError, 21: RunError,
    22: WriteError, 23: OutOfMemoryError,
}
