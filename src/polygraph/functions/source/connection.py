"""JSON-RPC with a language server over its standard streams. Threads do the I/O, so that every wait has an end."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

_LONGEST_HEADER, _LONGEST_MESSAGE = 1024, 32 * 2**20


class Lost(Exception):
    """The message completes "The language server ..."."""


class Connection:
    def __init__(self, command: list[str], environment: dict[str, str], cancelled: Callable[[], bool]) -> None:
        self._cancelled, self._last_id = cancelled, 0
        # Not the project's folder, from which `python -m` would import the project's files.
        self._folder = tempfile.TemporaryDirectory(prefix="polygraph-", ignore_cleanup_errors=True)
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=self._folder.name,
                env=environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._folder.cleanup()
            raise Lost(f"could not be started: {getattr(error, 'strerror', error)}") from None
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._incoming: SimpleQueue[dict[str, Any] | Lost] = SimpleQueue()
        threading.Thread(target=self._write, args=[self._process.stdin], daemon=True).start()
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()

    def notify(self, method: str, params: Any) -> None:
        self._send(method=method, params=params)

    def ask(self, method: str, params: Any, seconds: float) -> Any:
        """The result, or None if the server answers with an error."""
        self._last_id += 1
        self._send(id=self._last_id, method=method, params=params)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._cancelled():
            try:
                message = self._incoming.get(timeout=0.05)
            except Empty:
                continue
            if isinstance(message, Lost):
                raise message
            if "method" in message:  # a request of its own, for which it may be waiting
                asked = message.get("params")
                items = asked.get("items") if isinstance(asked, dict) else None
                self._send(id=message["id"], result=[None] * len(items) if isinstance(items, list) else None)
            elif message["id"] == self._last_id:
                return message.get("result")
        raise Lost("was interrupted" if self._cancelled() else f"gave no answer in {seconds:g} s")

    def close(self) -> None:
        """It was asked only questions, so it has nothing to save."""
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._outgoing.put(b"")
        self._folder.cleanup()

    def _send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._outgoing.put(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def _write(self, stream: IO[bytes]) -> None:
        with suppress(OSError), stream:
            for data in iter(self._outgoing.get, b""):
                stream.write(data)
                stream.flush()

    def _read(self, stream: IO[bytes]) -> None:
        try:
            with stream:
                while True:
                    if "id" in (message := _next_message(stream)):
                        self._incoming.put(message)
        except (EOFError, OSError):
            self._incoming.put(Lost("exited"))
        except (ValueError, RecursionError):
            self._incoming.put(Lost("wrote something that is not the language server protocol"))


def _next_message(stream: IO[bytes]) -> dict[str, Any]:
    length = -1
    while (header := stream.readline(_LONGEST_HEADER)) not in (b"\r\n", b"\n"):
        name, colon, value = header.partition(b":")
        if not colon:
            raise ValueError if header else EOFError
        length = int(value) if name.lower() == b"content-length" else length
    if not 0 <= length <= _LONGEST_MESSAGE or not isinstance(message := json.loads(stream.read(length)), dict):
        raise ValueError
    return message
