"""The time that this process has spent compiling. It cannot be interrupted, so no time limit counts it."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic


class CompileTime:
    seconds = 0.0

    @contextmanager
    def counted(self) -> Iterator[None]:
        start = monotonic()
        try:
            yield
        finally:
            self.seconds += monotonic() - start


compile_time = CompileTime()
