"""Runs uv and npm. Whatever may run a package's own code is run in the sandbox."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from polygraph.changes.diff.universes import cache
from polygraph.changes.diff.universes.cache import Stopped, Unbuilt
from polygraph.changes.diff.universes.indexes import uv_settings
from polygraph.changes.diff.universes.secrets import without_logins, without_secrets
from polygraph.core.resources import available_memory
from polygraph.execution.child import Child
from polygraph.execution.confined import start_confined
from polygraph.execution.sandbox import Level, Sandbox

_SECONDS = 900
_MISLEADING = re.compile(
    r"UV_.*|PYTHON(PATH|HOME)|VIRTUAL_ENV|CONDA_PREFIX|NODE_(ENV|PATH)|(FORCE_COLOR|CLICOLOR_FORCE)"
)
_UNREACHABLE = re.compile(r"Failed to fetch|error sending request|[Nn]etwork (connectivity is|was) disabled")


def is_unreachable(error: Unbuilt) -> bool:
    return bool(_UNREACHABLE.search(str(error)))


def _cause(log: str) -> str:
    lines = [line.strip(" ×╰─▶├│") for line in without_logins(log).splitlines()]  # noqa: RUF001
    noise = ("Using ", "warning:", "npm warn", "npm error A complete log", "Resolved ", "Building ", "Download")
    text = " ".join(line for line in lines if line and not line.startswith(noise)).split(" hint: ")[0]
    return (text if len(text) <= 600 else f"{text[:300]} ... {text[-300:]}").removeprefix("error: ").rstrip(".")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="polygraph-", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


class Installer:
    def __init__(self, environment: Mapping[str, str], level: Level, cancelled: Callable[[], bool]) -> None:
        self.environment = {k: v for k, v in without_secrets(environment).items() if not _MISLEADING.fullmatch(k)}
        self.level = level
        self.cancelled = cancelled
        self._variables, self._options = uv_settings()
        self._variables |= {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
        self._public = without_secrets({name: without_logins(value) for name, value in self._variables.items()})

    def cached(self, kind: str, key: object, make: Callable[[Path], object]) -> Path:
        """One name and version may be two packages in two indexes, so the indexes are part of every key."""
        names = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
        sources = [self._public.get(name) for name in (*names, "UV_CONFIG_FILE")]
        return cache.cached(kind, [key, sources, self._options], make, self.cancelled)

    def _finish(self, child: Child, name: str) -> None:
        deadline = time.monotonic() + _SECONDS
        try:
            while child.process.poll() is None:
                if self.cancelled() or time.monotonic() > deadline:
                    raise Stopped(f"time ran out while {name} was running")
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(0.1)
        finally:
            status = child.end()
        if status:
            raise Unbuilt(_cause(child.log()) or f"{name} ended with status {status}")

    def confined(self, command: Sequence[str], folder: Path, variables: Callable[[Path], dict[str, str]]) -> None:
        """It has the network, and may write only `folder` and a scratch folder, which `variables` is given."""
        with scratch_folder() as scratch:
            child = start_confined(
                command,
                Sandbox(self.level, network=True, subprocesses=True, writable=(str(folder),)),
                env=self.environment | variables(scratch),
                cwd=str(folder),
                scratch=str(scratch),
                memory=available_memory(),
                stdin=subprocess.DEVNULL,
                log_output=True,
            )
            self._finish(child, Path(command[0]).name)

    def uv(self, words: Sequence[str], folder: Path, *, builds: bool, more: Mapping[str, str] | None = None) -> None:
        """Unless it `builds`, uv only unpacks wheels: it may then have the user's credentials, and a lasting cache."""
        command = [_find_uv(), *words, *self._options]
        if builds:
            own = {**self._public, **(more or {}), "UV_LINK_MODE": "copy"}
            self.confined(command, folder, lambda scratch: own | {"UV_CACHE_DIR": str(scratch / "uv")})
            return
        command += [] if words[0] == "venv" else ["--no-build"]
        variables = self.environment | self._variables | {"UV_CACHE_DIR": str(cache.home() / "uv")}
        self._finish(Child(command, env=variables, cwd=str(folder), stdin=subprocess.DEVNULL, log_output=True), "uv")

    def wheels_first(self, attempt: Callable[[bool], None], folder: Path, lines: Sequence[str]) -> None:
        """Calls `attempt` without builds, and if that fails, in an emptied `folder` with them."""
        if not any("git+" in line for line in lines):  # git would offer the user's keys to a stranger's address
            try:
                return attempt(False)
            except Unbuilt as error:
                if isinstance(error, Stopped) or is_unreachable(error):
                    raise
            shutil.rmtree(folder)  # its files may be hard links into the lasting cache
            folder.mkdir()
        return attempt(True)


def _find_uv() -> str:
    try:
        from uv import find_uv_bin

        return os.fspath(find_uv_bin())
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
        raise Unbuilt("uv is not installed") from None
