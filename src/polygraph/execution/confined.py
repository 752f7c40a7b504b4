"""Starts a command inside the operating system's part of a sandbox."""

import errno
import marshal
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.core.resources import available_memory
from polygraph.execution import bubblewrap, keeper, kernel
from polygraph.execution.child import Child
from polygraph.execution.sandbox import Sandbox, require_level

FILE_BYTES = 256 * 2**20
SCRATCH_BYTES = 512 * 2**20
_TEST_SCRATCH_BYTES = 4 * 2**30
_END_SECONDS = 3


class _Kept(Child):
    """A keeper, and through it the command."""

    def __init__(self, prefix: list[str], plan: dict[str, Any], command: list[str], **options: Any) -> None:
        self._channel, theirs = socket.socketpair()
        self._status: int | None = None
        with theirs:
            handed = options.get("pass_fds", ())
            packed = marshal.dumps(plan | {"channel": theirs.fileno(), "handed": handed}).hex()
            options["pass_fds"] = (*handed, theirs.fileno())
            try:
                super().__init__([*prefix, sys.executable, "-ISB", keeper.__file__, packed, *command], **options)
            except OSError:
                self._channel.close()
                raise

    def end(self) -> int:
        if self._status is None:
            report = b""
            with self._channel as channel:
                channel.settimeout(_END_SECONDS)
                with suppress(OSError):
                    channel.shutdown(socket.SHUT_WR)
                with suppress(OSError):
                    report = channel.recv(64)
            own = super().end()
            self.overflowed = report == keeper.OVERFLOWED
            self._status = -9 if self.overflowed else int(report or own)
        return self._status


def start_confined(
    command: Sequence[str],
    sandbox: Sandbox,
    *,
    env: Mapping[str, str],
    cwd: str,
    scratch: str,
    memory: int,
    board: str | None = None,
    **options: Any,
) -> Child:
    """A worker has a `board`, in a folder of its own. Raises OSError if there is no such program."""
    require_level(sandbox.level)
    for path in sandbox.writable:
        if not os.path.exists(path):
            raise Refusal("bad-option", f"--allow-write names `{path}`, which does not exist.", "Name its folder.")
    name = os.path.join(cwd, command[0]) if os.path.dirname(command[0]) else command[0]
    if not (program := shutil.which(name, path=env.get("PATH"))):
        cause = errno.EACCES if os.path.dirname(name) and os.path.exists(name) else errno.ENOENT
        raise OSError(cause, os.strerror(cause))
    words = [os.path.abspath(program), *command[1:]]
    options |= {"env": {**env, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch)}, "cwd": cwd}
    if sys.platform == "win32":
        return Child(words, **options)

    writable = [scratch, *sandbox.writable, *([board] if board else [])]
    limits = {"RLIMIT_CORE": 0, "RLIMIT_DATA": memory}
    if board and not sandbox.writable:  # the limit would also hold for a large file that the user has allowed
        limits["RLIMIT_FSIZE"] = FILE_BYTES
    # Under bubblewrap a project's tests may serve and connect on a loopback of their own.
    filtered = not sandbox.network and (sandbox.level == "landlock" or (sandbox.level == "bubblewrap" and board))
    plan = {
        "limits": limits,
        "scratch": scratch,
        "quota": SCRATCH_BYTES if board else _TEST_SCRATCH_BYTES,
        "litter": board and os.path.dirname(board),
        "seccomp": kernel.socket_filter() if filtered else None,
        "landlock": None,
    }
    prefix = []
    if sandbox.level == "landlock":
        shared_memory = ["/dev/shm"] if sandbox.subprocesses or not board else []
        plan["landlock"] = kernel.landlock_rules([*writable, os.devnull, *shared_memory], sandbox.network)
    elif sandbox.level == "bubblewrap":
        readable = [*sandbox.readable, str(Path(__file__).parent.parent), sys.prefix, sys.base_prefix, sys.executable]
        readable += bubblewrap.needed_by(words[0], env)
        prefix = bubblewrap.prefix(readable, writable, scratch, cwd, sandbox.network)
    return _Kept(prefix, plan, words, **options)


@dataclass(frozen=True)
class Completed:
    #: Minus the signal, if one killed it. 127 if it could not start.
    returncode: int
    #: The last 64 KiB of its output and its errors, as they came.
    stdout: str
    timed_out: bool = False


def run_confined(
    command: Sequence[str],
    sandbox: Sandbox,
    environment: Mapping[str, str],
    cwd: str | Path,
    seconds: float,
    scratch: str | Path,
) -> Completed:
    """Run a command, such as a project's tests, to its end. No hook is in it, so it may start other processes."""
    try:
        child = start_confined(
            command,
            sandbox,
            env=environment,
            cwd=os.path.abspath(cwd),
            scratch=os.path.realpath(scratch),
            memory=available_memory(),
            stdin=subprocess.DEVNULL,
            log_output=True,
        )
    except OSError as error:
        return Completed(127, f"{command[0]}: {error.strerror}\n")
    timed_out = False
    try:
        child.process.wait(seconds)
    except subprocess.TimeoutExpired:
        timed_out = True
    finally:
        status = child.end()
    return Completed(status, child.log(), timed_out)
