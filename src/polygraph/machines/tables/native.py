"""Runs functions as machine code. numba compiles each once; loading the result needs LLVM alone, which is far quicker.

A kernel takes integers, flat arrays and tuples of them, allocates nothing, and gives an integer or nothing.
"""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import llvmlite
import numpy as np
import platformdirs
from llvmlite import binding as llvm

from polygraph.core.errors import Fault
from polygraph.core.files import replacing
from polygraph.machines.tables.compile_time import compile_time

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: For an integer, None. For an array, the code of its type. For a tuple, the shapes of its parts.
Shape = None | str | tuple["Shape", ...]
#: Machine code is given one block of words: an integer takes one, and an array its address and then its length.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_DIGEST_BYTES = 32
_compiling = threading.Lock()


class Instruction:
    """Stands for something that `compiler` supplies."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *_: Any) -> Any:
        raise TypeError(f"{self.name} exists only within a kernel")


raw, ahead, prefetch, take_turn = map(Instruction, ("raw", "ahead", "prefetch", "take_turn"))
popcount, lowest_bit = map(Instruction, ("popcount", "lowest_bit"))


def kernel(function: _Function) -> _Function:
    """Called from Python, without the global lock. The functions that it calls by name are compiled into it."""
    entries: dict[Shape, Callable[[int], int]] = {}

    def call(*arguments: Any) -> int:
        words: list[int] = []
        if (shape := _lay_out(arguments, words)) not in entries:
            with _compiling:
                entries[shape] = entries.get(shape) or _load(cast(FunctionType, function), shape)
        block = (ctypes.c_int64 * len(words))(*words)
        if not (result := entries[shape](ctypes.addressof(block))):
            raise Fault(f"The kernel failed in `{function.__name__}`.")
        return result >> 1

    return cast(_Function, call)


def _lay_out(value: Any, words: list[int]) -> Shape:
    if isinstance(value, tuple):
        return tuple([_lay_out(part, words) for part in value])
    if not isinstance(value, np.ndarray):
        words.append(int(value))
        return None
    if value.ndim != 1 or not value.flags.c_contiguous:
        raise TypeError("a kernel takes only flat arrays")
    words += value.ctypes.data, len(value)
    return str(value.dtype.char)


@cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = ""
    with suppress(RuntimeError):
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, codemodel="jitdefault", jit=True)


def _meaning(function: FunctionType) -> Iterator[object]:
    code = function.__code__
    yield code.co_code, code.co_consts, code.co_names
    for value in (function.__globals__.get(name) for name in code.co_names):
        yield from _meaning(value) if isinstance(value, FunctionType) else [getattr(value, "__name__", value)]


def _load(function: FunctionType, shape: Shape) -> Callable[[int], int]:
    """The cache is outside the installation, which may be read-only. With nowhere to write, it compiles each time."""
    compiler = Path(__file__).with_name("compiler.py").read_bytes()
    origin = compiler, llvmlite.__version__, llvm.get_process_triple(), _processor(), shape, list(_meaning(function))
    name = f"{function.__name__}_{hashlib.sha256(repr(origin).encode()).hexdigest()[:24]}"
    file = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("polygraph") / "kernel") / name
    if not (code := _read_whole(file)):
        with compile_time.counted():
            from polygraph.machines.tables.compiler import compile_kernel

            code = compile_kernel(function, shape, name)
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as stream:
                stream.write(hashlib.sha256(code).digest() + code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    entry: Any = _ENTRY(engine.get_function_address(name))
    entry.engine = engine  # which owns the code
    return entry  # type: ignore[no-any-return]


def _read_whole(file: Path) -> bytes:
    """Nothing, if the file is missing or damaged."""
    with suppress(OSError):
        data = file.read_bytes()
        if hashlib.sha256(code := data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
            return code
    return b""
