"""The script that stands between Polygraph and a confined command: `keeper.py PLAN COMMAND...`.

It starts the command under limits, and ends all that the command started once the command exits, the scratch folder
overflows, or Polygraph asks or dies. It learns of that death from a socket, since the kernel's own notice also comes
when the starting thread ends. It sends back the command's exact status, which bubblewrap would blur.

Every sandboxed worker waits for this script, so it imports as little as it can.
"""

from __future__ import annotations

import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal  # `signal` imports `enum`

LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 444, 445, 446
#: Sent in place of a status.
OVERFLOWED = b"overflowed"
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
_POLL_MILLISECONDS = 100
_SWEEP_SECONDS = 2
_BLOCK = 4096


def _linux(function: str, *arguments: int | bytes) -> int:
    import ctypes

    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in (*arguments, 0, 0, 0)]
    if (result := int(getattr(ctypes.CDLL(None, use_errno=True), function)(*words))) < 0:
        raise OSError(ctypes.get_errno(), f"the sandbox could not be set up ({os.strerror(ctypes.get_errno())})")
    return result


def _restrict(plan: dict[str, Any]) -> None:
    import resource

    os.setsid()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.platform == "linux":
        import ctypes
        import struct

        _linux("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
        _linux("prctl", _PR_SET_NO_NEW_PRIVS, 1)
        if plan["landlock"]:
            forbidden, rights = plan["landlock"]
            rules = _linux("syscall", LANDLOCK_CREATE, forbidden, len(forbidden))
            for path, allowed in rights.items():
                _linux("syscall", _LANDLOCK_ADD, rules, 1, struct.pack("=Qi", allowed, os.open(path, os.O_PATH)))
            _linux("syscall", _LANDLOCK_RESTRICT, rules)
        if plan["seccomp"]:
            program = ctypes.create_string_buffer(plan["seccomp"])
            _linux("prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(program)))
    for name, limit in plan["limits"].items():
        try:
            resource.setrlimit(getattr(resource, name), (limit, limit))
        except (ValueError, OSError):  # a lower limit is in force already
            continue


def _size(folder: str) -> int:
    total = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            try:
                total += max(os.lstat(os.path.join(parent, name)).st_blocks * 512, _BLOCK)
            except OSError:
                continue
    return total


class _Quota:
    """Measures the folder only after its disk has lost room, so that an idle worker costs next to nothing."""

    def __init__(self, folder: str, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._disk = os.open(folder, os.O_RDONLY)
        self._mark = self._room()

    def _room(self) -> int:
        disk = os.fstatvfs(self._disk)
        return disk.f_bfree * disk.f_frsize + disk.f_ffree * _BLOCK

    def exceeded(self) -> bool:
        room = self._room()
        if self._mark - room < self._limit // 8:
            self._mark = max(self._mark, room)
            return False
        self._mark = room
        return _size(self._folder) > self._limit


def _watch(child: int, channel: int, quota: _Quota) -> bytes:
    """The command's status, or nothing if Polygraph spoke or died first."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    events = select.poll()
    for descriptor in (channel, woken):
        events.register(descriptor, select.POLLIN)
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return b"%d" % os.waitstatus_to_exitcode(ended[1])
        ready = dict(events.poll(_POLL_MILLISECONDS))
        if channel in ready:
            return b""
        if woken in ready:
            os.read(woken, _BLOCK)
        if quota.exceeded():
            return OVERFLOWED


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def _sweep(child: int) -> None:
    """On Linux orphans become this process's children, so killing those in turn reaches every descendant."""
    targets, deadline = [-child], time.monotonic() + _SWEEP_SECONDS
    while time.monotonic() < deadline:
        for target in targets:
            try:
                os.kill(target, signal.SIGKILL)
            except OSError:
                continue
        time.sleep(0.002)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        targets = _children()


def keep(plan: dict[str, Any], command: list[str]) -> None:
    channel = plan["channel"]
    os.set_inheritable(channel, False)
    quota = _Quota(plan["scratch"], plan["quota"])
    if sys.platform == "linux":
        _linux("prctl", _PR_SET_CHILD_SUBREAPER, 1)
    if not (child := os.fork()):
        try:
            _restrict(plan)
            os.execv(command[0], command)
        except OSError as error:
            os.write(2, f"{error.strerror}\n".encode())
        os._exit(127)
    for descriptor in (0, 1, 2, *plan["handed"]):  # the command's pipes must close when it closes them
        os.close(descriptor)
    try:
        status = _watch(child, channel, quota)
    finally:
        _sweep(child)
    try:
        os.write(channel, status or b"%d" % -signal.SIGKILL)
    except OSError:  # Polygraph is dead, and cannot tidy up
        if plan["litter"]:
            import shutil

            shutil.rmtree(plan["litter"], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    keep(marshal.loads(bytes.fromhex(sys.argv[1])), sys.argv[2:])
