"""rewrite.h, for ctypes."""

import ctypes
import functools
import importlib.util
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
ERROR, WARNING, PROGRESS, TRACE = range(4)
WHOLE = 2


class Place(ctypes.Structure):
    _fields_ = [("file", c_char_p), ("line", c_int), ("column", c_int)]


class Message(ctypes.Structure):
    _fields_ = [("level", c_int), ("place", Place), ("text", c_char_p), ("detail", c_char_p)]


class Bytes(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t)]


class Source(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("bytes", c_void_p), ("length", c_size_t), ("folder", c_char_p),
                ("weights", POINTER(Bytes)), ("weight_count", c_size_t)]


class Tensor(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("dtype", c_int), ("rank", c_int), ("dims", POINTER(c_int64)),
                ("data", c_void_p), ("length", c_size_t)]


Listener = ctypes.CFUNCTYPE(None, c_void_p, POINTER(Message))

# The type of each function's result, and then those of its parameters.
SIGNATURES: dict[str, list[Any]] = {
    "version": [c_char_p],
    "new": [c_void_p],
    "free": [None, c_void_p],
    "free_result": [None, c_void_p],
    "listen": [None, c_void_p, Listener, c_void_p],
    "cancel": [None, c_void_p],
    "set": [c_int, c_void_p, c_char_p, c_char_p],
    "be_strict": [None, c_void_p],
    "add_rules": [c_int, c_void_p, Source],
    "set_inputs": [None, c_void_p, POINTER(Tensor), c_size_t],
    "check": [c_int, c_void_p, POINTER(c_void_p)],
    "apply": [c_int, c_void_p, Source, POINTER(c_void_p)],
    "compare": [c_int, c_void_p, Source, Source, POINTER(c_void_p)],
    "run": [c_int, c_void_p, Source, POINTER(c_void_p)],
    "explain": [c_int, c_void_p, c_char_p, Source, POINTER(c_void_p)],
    "json": [c_char_p, c_void_p],
    "output": [POINTER(Tensor), c_void_p, c_size_t],
    "data_file": [c_char_p, c_void_p],
    "save_memory": [c_int, c_void_p, c_int, POINTER(c_void_p), POINTER(c_size_t)],
    "save_apart": [c_int, c_void_p, POINTER(Source)],
}


def choose_z3() -> None:
    """Points the engine at z3-solver's library, which it loads only if it has a rule to check."""
    package = None if os.environ.get("REWRITE_Z3") else importlib.util.find_spec("z3")
    for folder in (package and package.submodule_search_locations) or ():
        if os.path.exists(path := os.path.join(folder, "lib", "libz3.so")):
            os.environ["REWRITE_Z3"] = path


@functools.cache
def library() -> ctypes.CDLL:
    choose_z3()
    loaded = ctypes.CDLL(os.path.join(FOLDER, "librewrite.so"))
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(loaded, f"rewrite_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded


def address_of(data: bytes) -> int | None:
    return c_void_p.from_buffer(c_char_p(data)).value


def view(address: int | None, length: int) -> memoryview:
    """The library's memory, which is valid only for as long as its result is."""
    return memoryview((ctypes.c_char * length).from_address(address or 0)).cast("B")
