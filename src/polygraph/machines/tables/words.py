"""States as Python integers and as rows of machine words, and memory to keep them in."""

import mmap
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int64]
_HUGE_PAGE = 2**21
_ROOM, _MOST_ROOM = 16, 2**27


def to_words(numbers: Iterable[int], size: int) -> Words:
    data = b"".join([number.to_bytes(8 * size, "little") for number in numbers])
    return np.frombuffer(data, "<i8").astype(np.int64).reshape(-1, size)


def from_words(rows: Words) -> list[int]:
    data, stride = rows.astype("<i8").tobytes(), 8 * rows.shape[1]
    return [int.from_bytes(data[at : at + stride], "little") for at in range(0, len(data), stride)]


def width_of(size: int) -> Any:
    """The kernel's `width` argument. Each length of tuple costs a compilation, so wide states share one."""
    return (0,) * size if size <= 2 else np.zeros(size, np.int8)


def zeros(count: int, dtype: Any = np.int64, *, dense: bool = False) -> NDArray[Any]:
    """Memory that costs nothing until it is written. If all of it will be, large pages make access faster."""
    size = max(count, 1) * np.dtype(dtype).itemsize
    if sys.platform != "linux" or size < _HUGE_PAGE:
        return np.zeros(count, dtype)
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError:
        raise MemoryError from None
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE if dense else mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype, count)


def with_room(count: int, dtype: Any = np.int64) -> NDArray[Any]:
    """At least `count` zeros, and far more if the system will promise them, since only those written cost anything."""
    with suppress(MemoryError):
        return zeros(max(min(count * _ROOM, count + _MOST_ROOM), 2 * count), dtype, dense=True)
    return zeros(count, dtype, dense=True)
