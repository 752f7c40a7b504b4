"""Landlock rules and a seccomp filter, as the bytes that Linux takes. The keeper applies them."""

import errno
import os
import struct
import sys
from collections.abc import Iterable
from functools import cache

from polygraph.execution.keeper import LANDLOCK_CREATE

_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_TCP = 0b11
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2

#: By processor: its audit number, `sendto`, and then connect, bind, listen, sendmsg, sendmmsg and io_uring_setup.
_SOCKET_CALLS = {
    "x86_64": (0xC000003E, 44, (42, 49, 50, 46, 307, 425)),
    "aarch64": (0xC00000B7, 206, (203, 200, 201, 211, 269, 425)),
}
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_CALL_AT, _PROCESSOR_AT, _ADDRESS_LENGTH_AT = 0, 4, 56


@cache
def landlock_version() -> int:
    """0 where there is no Landlock."""
    if sys.platform != "linux":
        return 0
    import ctypes

    return max(0, int(ctypes.CDLL(None).syscall(LANDLOCK_CREATE, None, ctypes.c_size_t(0), 1)))


def landlock_rules(writable: Iterable[str], network: bool) -> tuple[bytes, dict[str, int]]:
    """What is forbidden, and the rights given back under each path."""
    version = landlock_version()
    on_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    on_folders = on_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    ports = _TCP if version >= 4 and not network else 0
    scopes = _SCOPE_SIGNALS | (0 if network else _SCOPE_ABSTRACT_SOCKETS) if version >= 6 else 0
    rights = {path: on_folders if os.path.isdir(path) else on_files for path in writable if os.path.exists(path)}
    return struct.pack("QQQ", on_folders, ports, scopes), rights


def socket_filter() -> bytes:
    """Fails every call that gives a socket an address, since neither level covers all of UDP and socket files.

    A pair of sockets, which event loops need, has no address. Empty on other processors.
    """
    if (known := _SOCKET_CALLS.get(os.uname().machine)) is None:
        return b""
    processor, sendto, denied = known
    # A jump counts the instructions to pass over, if true and if false.
    program = [
        (_LOAD, 0, 0, _PROCESSOR_AT),
        (_IF_EQUAL, 0, len(denied) + 4, processor),
        (_LOAD, 0, 0, _CALL_AT),
        *((_IF_EQUAL, len(denied) - at + 3, 0, call) for at, call in enumerate(denied)),
        (_IF_EQUAL, 0, 2, sendto),
        (_LOAD, 0, 0, _ADDRESS_LENGTH_AT),
        (_IF_EQUAL, 0, 1, 0),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL | errno.ENETUNREACH),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
