"""The parent's side of a worker: a child process, under the user's interpreter, that serves requests."""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from polygraph.core.errors import Fault, Refusal
from polygraph.execution import board as cells
from polygraph.execution.harness import GREETING
from polygraph.execution.watchdog import Halt

_POLL = 0.05
_GRACE = 1.5
_START_SECONDS = 30


class WorkerDied(Exception):
    """`item` and `call` are what the board last said was running."""

    def __init__(self, cause: str, hung: bool, item: int, call: int) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hung = hung
        self.item = item
        self.call = call


@dataclass(frozen=True)
class Limits:
    call_seconds: float
    seconds: float | None = None
    memory: int | None = None


class Worker:
    """Starts at once and without waiting, so that several can start side by side."""

    def __init__(
        self,
        python: str,
        service: str,
        environment: Mapping[str, str],
        *,
        hash_seed: int,
        memory_ceiling: int,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        self.python = python
        self.hash_seed = hash_seed
        self._while_waiting = while_waiting
        self._folder = Path(tempfile.mkdtemp(prefix="polygraph-"))
        (scratch := self._folder / "scratch").mkdir()
        self.board = cells.shared_board(str(self._folder / "board"))
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._greeted = False
        self._limits = Limits(0)
        boot = Path(__file__).with_name("boot.py")
        additions = {"PYTHONHASHSEED": str(hash_seed), "TMPDIR": str(scratch), "PYTHONIOENCODING": "utf-8:replace"}
        try:
            with open(self._folder / "log", "wb") as log:
                self._process = subprocess.Popen(
                    [python, str(boot), service, str(self._folder / "board"), str(memory_ceiling)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    # Either variable would make the child skip `assert`, or wait for a debugger.
                    env={**environment, **additions, "PYTHONOPTIMIZE": "", "PYTHONBREAKPOINT": "0"},
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
        except OSError as error:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise self._unusable(str(error.strerror)) from None
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            self._greeted = GREETING in lines  # skips whatever a site hook printed first
            for line in lines:
                self._replies.put(line)
        self._replies.put(None)

    def _unusable(self, cause: str) -> Refusal:
        remedy = "Name a working CPython 3.11 or later with --python."
        return Refusal("bad-interpreter", f"`{self.python}` cannot run the check: {cause}.", remedy)

    def send(self, method: str, limits: Limits, /, **arguments: object) -> None:
        self._limits = limits
        request = {
            "method": method,
            "arguments": arguments,
            "limits": [limits.seconds, limits.call_seconds, limits.memory],
        }
        assert self._process.stdin
        with suppress(OSError, ValueError):  # `receive` reports a dead worker
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self) -> Any:
        """The result of the oldest unanswered request. Raises Refusal, Halt, WorkerDied or Fault."""
        reply = json.loads(self._next_line())
        if "refusal" in reply:
            raise Refusal(*reply["refusal"])
        if "halt" in reply:
            raise Halt(reply["halt"])
        if "fault" in reply:
            raise Fault(reply["fault"])
        return reply["result"]

    def answered(self, seconds: float) -> bool:
        """Whether `receive` would return at once, after waiting this long at most."""
        if self._replies.empty():
            time.sleep(seconds)
            self._while_waiting()
        return not self._replies.empty()

    def call(self, method: str, limits: Limits, /, **arguments: object) -> Any:
        self.send(method, limits, **arguments)
        return self.receive()

    def _next_line(self) -> bytes:
        beat, silence = -1, 0.0
        while True:
            try:
                line = self._replies.get(timeout=_POLL)
            except queue.Empty:
                self._while_waiting()
                silence = silence + _POLL if self.board[cells.BEAT] == beat else 0.0
                beat = self.board[cells.BEAT]
                if self.board[cells.STOP] and silence > _GRACE:
                    self.close()
                    raise Halt("interrupted") from None
                # Without a timer there is no heartbeat, and only the request's own limit can tell a hang.
                extra = 0.0 if hasattr(signal, "setitimer") else self._limits.seconds or _START_SECONDS
                if silence > (self._limits.call_seconds + _GRACE + extra if self._greeted else _START_SECONDS):
                    raise self._death(hung=True) from None
                # A process that the user's code forked may hold the pipe open.
                if silence > 4 * _POLL and self._process.poll() is not None and self._replies.empty():
                    raise self._death(hung=False) from None
                continue
            if line is None or not line.endswith(b"\n"):
                self._replies.put(None)
                raise self._death(hung=False)
            return line

    def _death(self, *, hung: bool) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if hung else 1)
        log = self._folder / "log"
        last_words = log.read_text(errors="replace").strip().rpartition("\n")[2] if log.exists() else ""
        self.close()
        if not self._greeted:
            return self._unusable(last_words or "it did not start")
        status = self._process.returncode
        names = {-number.value: number.name for number in signal.Signals}
        cause = f"the process was killed by {names[status]}" if status in names else f"the process exited ({status})"
        return WorkerDied("it did not return" if hung else cause, hung, self.board[cells.ITEM], self.board[cells.CALL])

    def close(self) -> None:
        """End the worker and whatever it started."""
        if not self._folder.exists():
            return
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
        self.board[cells.MEMORY] = 0
        shutil.rmtree(self._folder, ignore_errors=True)
