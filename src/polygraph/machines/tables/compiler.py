"""Turns a kernel into machine code with numba, and supplies the few instructions that numba does not offer."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from polygraph.machines.tables.native import Instruction, Shape, target_machine

_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
#: What every process has.
_LIBRARY = ("llvm.", "memset", "memcpy", "memmove")
_REPORTING = ("numba_", "NRT_", "Py", "_Py")
_POINTER: Any = types.CPointer  # type: ignore[attr-defined]


def compile_kernel(function: FunctionType, shape: Shape, name: str) -> bytes:
    """An object file in which `name` takes a block of words. It gives twice the result plus one, or zero on failure."""
    call = f"function{_unpacking(shape, count())}"
    body = f"{call}; return 1" if function.__annotations__["return"] is None else f"return 2 * {call} + 1"
    names = {"function": _inlined(function), "np": np, "carray": numba.carray, "address": _instruction("address")}
    exec(f"def entry(words): {body}", names)
    entry = numba.cfunc(types.int64(_POINTER(types.int64)), **_OPTIONS)(names["entry"])
    module = llvm.parse_assembly(entry.inspect_llvm())
    module.get_function(entry.native_name).name = name
    module.link_in(llvm.parse_assembly("\n".join(_stand_ins(module))))
    return target_machine().emit_object(module)  # type: ignore[no-any-return]


def _stand_ins(module: Any) -> Iterator[str]:
    """What numba would call to report an exception does nothing, which leaves only the result of zero."""
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration or each.name.startswith(_LIBRARY):
            continue
        if not each.name.startswith(_REPORTING):
            raise OSError(f"the compiled kernel needs {each.name}")
        result, bracket, parameters = str(each.global_value_type).partition(" (")
        answer = "" if result == "void" else "zeroinitializer"
        definition = f"define {result} @{each.name}({parameters} {{ ret {result} {answer} }}"
        yield definition if bracket else f"@{each.name} = global {result} zeroinitializer"


def _unpacking(shape: Shape, places: Iterator[int]) -> str:
    if shape is None:
        return f"words[{next(places)}]"
    if isinstance(shape, str):
        return f"carray(address(words[{next(places)}]), words[{next(places)}], np.{np.dtype(shape).name})"
    return f"({''.join(_unpacking(part, places) + ', ' for part in shape)})"


@cache
def _inlined(function: FunctionType) -> Any:
    names = {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}
    for name, value in names.items():
        if isinstance(value, Instruction | FunctionType):
            names[name] = _instruction(value.name) if isinstance(value, Instruction) else _inlined(value)
    alone = FunctionType(function.__code__, names | {"__name__": function.__module__, "__builtins__": __builtins__})
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(alone)


@cache
def _instruction(name: str) -> Any:
    return intrinsic(globals()[f"_{name}"])


def _address(_typing: Any, word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


def _raw(_typing: Any, array: Any) -> Any:
    """A pointer to an array's data. Indexing it costs no test for a negative index."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return _POINTER(array.dtype)(array), generate


def _prefetch(_typing: Any, pointer: Any, offset: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        number = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        builder.call(function, [address, number(1), number(3), number(1)])

    return types.void(pointer, types.int64), generate


def _take_turn(_typing: Any, counter: Any) -> Any:
    """Adds one to a counter that threads share, and gives what it held."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate


def _popcount(_typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


def _lowest_bit(_typing: Any, word: Any) -> Any:
    """The position of a word's lowest set bit. The word must not be zero."""
    return types.int64(types.int64), lambda _context, builder, _signature, args: builder.cttz(args[0], cgutils.true_bit)


def _ahead(_typing: Any, pointer: Any, offset: Any) -> Any:
    return pointer(pointer, types.int64), lambda _context, builder, _signature, args: builder.gep(args[0], [args[1]])
