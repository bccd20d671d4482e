"""One call: a Rewrite, its options, its result, and the memory that they point to.

onnx and NumPy take long to import, so the modules that use them are imported when needed.
"""

from __future__ import annotations

import ctypes
import json
import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _library as c
from ._errors import BY_STATUS, Message, RewriteError, RewriteWarning, UsageError

if TYPE_CHECKING:
    from numpy import generic
    from numpy.typing import ArrayLike, NDArray
    from onnx import ModelProto

Path: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "ModelProto | bytes | bytearray | memoryview | Path"
Rules: TypeAlias = "Path | Iterable[Path]"
Inputs: TypeAlias = "Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any] | generic | Path"

STACK_BYTES = 16 << 20
STACK_SIZE_LOCK = threading.Lock()  # The size is a setting of the process.
# A child that inherited the lock from another thread would wait for it for ever.
os.register_at_fork(before=STACK_SIZE_LOCK.acquire, after_in_parent=STACK_SIZE_LOCK.release,
                    after_in_child=STACK_SIZE_LOCK.release)

# To leave one of these out selects everything, so an empty list must not do that.
NARROWING = ("only", "keep", "wrt")


def c_string(text: Path | bytes) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise UsageError(Message(f"{text!r} holds a NUL character"))
    return encoded


def spell(value: object) -> str:
    """A value as the command line has it."""
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, Iterable):
        return ",".join(map(spell, value))
    return "?" if value is None else str(value)


def occurrences(name: str, value: object) -> list[str | None]:
    """What follows the option each time that the command line would have it."""
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return [None] if value else []
    if isinstance(value, Mapping):
        return [f"{key}={spell(item)}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        words: list[str | None] = [spell(item) for item in value]
        if not words and name in NARROWING:
            raise UsageError(Message(f"{name}= is empty; name something, or leave it out"))
        return words
    return [spell(value)]


def listed(rules: Rules | None) -> list[Path]:
    if isinstance(rules, (bytes, bytearray)):
        raise TypeError("rules are a path, a str or a list of those, not bytes")
    return [rules] if isinstance(rules, (str, os.PathLike)) else list(rules or ())


def start_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="onnx_rewrite")
    with STACK_SIZE_LOCK:
        usual = threading.stack_size(STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
    return thread


class Call:
    """A context manager. Leaving it cancels the work, waits for it, and frees everything."""

    def __init__(self) -> None:
        self.library = c.library()
        self.handle = self.library.rewrite_new()
        if not self.handle:
            raise MemoryError
        self.result = ctypes.c_void_p()
        self.busy = threading.Lock()
        self.errors: list[Message] = []
        self.warnings: list[Message] = []
        self.trace: list[str] = []
        self.lent: dict[tuple[int | None, int], bytes] = {}  # Weights, by address and length.
        listener = c.Listener(self.hear)
        self.kept: list[object] = [listener]
        self.library.rewrite_listen(self.handle, listener, None)
        self.library.rewrite_be_strict(self.handle)

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        self.library.rewrite_cancel(self.handle)
        with self.busy:
            handle, self.handle = self.handle, None
            self.library.rewrite_free_result(self.result)
            self.library.rewrite_free(handle)
            self.kept.clear()
            self.lent.clear()
        for warning in self.warnings:
            warnings.warn(str(warning), RewriteWarning, stacklevel=3)

    def hear(self, _: object, pointer: Any) -> None:
        heard, place = pointer.contents, pointer.contents.place
        text = heard.text.decode(errors="replace")
        if heard.level == c.TRACE:
            self.trace.append(text)
        elif heard.level in (c.ERROR, c.WARNING):
            (self.errors if heard.level == c.ERROR else self.warnings).append(Message(
                text, place.file and place.file.decode(errors="replace"), place.line, place.column,
                heard.detail.decode(errors="replace")))
        else:
            logging.getLogger("onnx_rewrite").info("%s", text)

    def check(self, status: int) -> None:
        if status:
            errors = self.errors or [Message(f"the call failed with status {status}")]
            raise BY_STATUS.get(status, RewriteError)(*errors)

    # ---- Arguments

    def configure(self, rules: Rules | None, inputs: Inputs | None,
                  options: Mapping[str, object]) -> None:
        if isinstance(inputs, (str, os.PathLike)):
            options = {**options, "inputs": inputs}
        elif inputs is not None:
            self.set_inputs(inputs)
        for name, value in options.items():
            for word in occurrences(name, value):
                self.check(self.library.rewrite_set(self.handle, c_string(name.replace("_", "-")),
                                                    None if word is None else c_string(word)))
        sources = listed(rules)
        for number, each in enumerate(sources, 1):
            # Every rule has a brace.
            if isinstance(each, str) and ("{" in each or "\n" in each) and not os.path.exists(each):
                name = "<rules>" if len(sources) == 1 else f"<rules {number}>"
                source = self.in_memory(name, each.encode(errors="surrogatepass"), None)
            else:
                source = c.Source(c_string(each))
            self.check(self.library.rewrite_add_rules(self.handle, source))

    def set_inputs(self, inputs: Any) -> None:
        from ._arrays import to_tensor

        if isinstance(inputs, Mapping):
            pairs = [to_tensor(c_string(str(name).encode(errors="surrogateescape")), value)
                     for name, value in inputs.items()]
        else:
            values = [inputs] if hasattr(inputs, "__array__") else inputs
            pairs = [to_tensor(None, value) for value in values]
        tensors = (c.Tensor * len(pairs))(*(tensor for tensor, _ in pairs))
        self.kept += [pairs, tensors]
        self.library.rewrite_set_inputs(self.handle, tensors, len(pairs))

    def in_memory(self, name: str, data: bytes, folder: Path | None) -> c.Source:
        self.kept.append(data)
        return c.Source(c_string(name), c.address_of(data), len(data),
                        None if folder is None else c_string(folder) or b".")

    def models(self, base_dir: Path | None, *models: Model) -> list[c.Source]:
        if base_dir is not None and all(isinstance(each, (str, os.PathLike)) for each in models):
            raise UsageError(Message("base_dir= is for a model in memory; the external data of a "
                                     "file is in that file's folder"))
        names = ["<model>"] if len(models) == 1 else ["<first model>", "<second model>"]
        return [self.model(each, base_dir, name) for each, name in zip(models, names, strict=True)]

    def model(self, model: Model, base_dir: Path | None, name: str) -> c.Source:
        if isinstance(model, (str, os.PathLike)):
            return c.Source(c_string(model))
        if isinstance(model, (bytes, bytearray, memoryview)):
            return self.in_memory(name, bytes(model), base_dir)
        import onnx

        from ._protos import encode_apart

        if not isinstance(model, onnx.ModelProto):
            raise TypeError(f"a model is a ModelProto, bytes or a path, not {type(model).__name__}")
        data, weights = encode_apart(model)
        places = [(c.address_of(each), len(each)) if each else (None, 0) for each in weights]
        self.lent.update(zip(places, weights, strict=True))
        source = self.in_memory(name, data, base_dir)
        source.weights = (c.Bytes * len(places))(*(c.Bytes(*place) for place in places))
        source.weight_count = len(places)
        self.kept.append(source)
        return source

    # ---- Work

    def wait_for(self, name: str, *arguments: object) -> int:
        """Python handles signals only between its own instructions, so the work gets a thread."""
        statuses: list[int] = []

        def work() -> None:
            with self.busy:
                if self.handle:
                    statuses.append(getattr(self.library, f"rewrite_{name}")(*arguments))

        self.errors.clear()
        start_thread(work).join()
        return statuses[0]

    def perform(self, operation: str, *arguments: object) -> dict[str, Any]:
        """Returns the report. A finding that leaves a result is no exception."""
        status = self.wait_for(operation, self.handle, *arguments, ctypes.byref(self.result))
        if not self.result:
            self.check(status)
        return dict(json.loads(self.library.rewrite_json(self.result)))

    # ---- Results

    def data_file(self) -> str | None:
        data_file = self.library.rewrite_data_file(self.result)
        return os.fsdecode(data_file) if data_file else None

    def encoded(self) -> memoryview:
        address, length = ctypes.c_void_p(), ctypes.c_size_t()
        self.check(self.wait_for("save_memory", self.result, c.WHOLE, ctypes.byref(address),
                                 ctypes.byref(length)))
        return c.view(address.value, length.value)

    def encoded_apart(self) -> tuple[memoryview, list[bytes]]:
        """As _protos.encode_apart. A weight that no rule has changed is the one that was lent."""
        model = c.Source()
        self.check(self.wait_for("save_apart", self.result, ctypes.byref(model)))
        return c.view(model.bytes, model.length), [
            self.lent.get((each.data, each.length)) or bytes(c.view(each.data, each.length))
            if each.data else b"" for each in model.weights[:model.weight_count]]

    def outputs(self) -> dict[str, NDArray[Any]]:
        from ._arrays import to_array

        arrays, index = {}, 0
        while output := self.library.rewrite_output(self.result, index):
            name = output.contents.name.decode(errors="surrogateescape")
            if (array := to_array(output.contents)) is None:
                self.warnings.append(Message(
                    f"output {name!r} is left out, since it is not a tensor of real numbers"))
            else:
                arrays[name] = array
            index += 1
        return arrays
