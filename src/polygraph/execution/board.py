"""A few integers that a worker and its parent both see. They outlive the worker, so they tell how it died."""

import mmap

#: Set by the parent to ask for an early end.
STOP = 0
#: Rises while the worker is responsive and no call is overdue.
BEAT = 1
MEMORY = 2
#: Which piece of work and which call within it is running, in the service's own numbering. -1 is none.
ITEM = 3
CALL = 4
#: Progress, in the service's own units.
COUNT = 5
DEPTH = 6

_BYTES = 64


def private_board() -> memoryview:
    return memoryview(bytearray(_BYTES)).cast("q")


def shared_board(path: str) -> memoryview:
    with open(path, "a+b") as file:
        if not file.tell():
            file.write(bytes(_BYTES))
            file.flush()
        return memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("q")
