"""The command line that puts a process in namespaces of its own, over a read-only view of the disk."""

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

#: A read-only mount does not stop a connection to a socket file, so the folders that hold them are covered.
_SOCKET_FOLDERS = ("/tmp", "/var/tmp", "/run", "/var/run", "$XDG_RUNTIME_DIR", "~/.ssh", "~/.gnupg", "~/.docker")
#: Whoever can reach one of these is root, so they stay hidden even where the network is allowed.
_ENGINES = ("/run/docker.sock", "/var/run/docker.sock", "/run/containerd/containerd.sock", "/run/podman/podman.sock")
_ENGINES += ("$XDG_RUNTIME_DIR/docker.sock", "$XDG_RUNTIME_DIR/podman/podman.sock")  # type: ignore[assignment]
_SEARCH_PATHS = ("PYTHONPATH", "PYTHONHOME", "NODE_PATH", "PATH", "LD_LIBRARY_PATH")
_ISOLATION = ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1", "--cap-drop", "ALL")
_LINKED_PATH = re.compile(r"^(/.*)$|'(/[^']+)'", re.MULTILINE)
_MOST_LINKS = 40


class Trial(NamedTuple):
    command: tuple[str, ...] = ()
    #: Why bubblewrap does not work here, or nothing.
    obstacle: str = ""


@cache
def trial() -> Trial:
    """Being installed is not enough: containers and security policies often forbid namespaces."""
    if sys.platform != "linux":
        return Trial(obstacle="it needs Linux")
    if not (program := shutil.which("bwrap")):
        return Trial(obstacle="`bwrap` is not on PATH (the package is called bubblewrap)")
    # In a user namespace, root could no longer read a project that belongs to someone else.
    identities = [("--cap-add", "CAP_DAC_OVERRIDE"), ("--unshare-user",)] if os.getuid() == 0 else [()]
    for identity in identities:
        command = (os.path.abspath(program), *_ISOLATION, *identity)
        view = ("--unshare-net", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
        try:
            done = subprocess.run(
                [*command, *view, "/bin/sh", "-c", ""], stdin=subprocess.DEVNULL, capture_output=True, timeout=10
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return Trial(obstacle=str(error))
        if not done.returncode:
            return Trial(command)
    return Trial(obstacle=done.stderr.decode(errors="replace").strip().rstrip(".") or "`bwrap` failed")


def needed_by(program: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Where a program and the code that it loads may lie."""
    for name in _SEARCH_PATHS:
        yield from filter(None, environment.get(name, "").split(os.pathsep))
    for _ in range(_MOST_LINKS):
        folder = Path(program).parent
        yield str(prefix := folder.parent if folder.name == "bin" else folder)
        with suppress(OSError):
            settings = (prefix / "pyvenv.cfg").read_text(errors="replace")
            yield from (os.path.dirname(home) for home in re.findall(r"^home *= *(.+)$", settings, re.MULTILINE))
        yield from _editable_installs(prefix)
        if not os.path.islink(program):
            return
        program = os.path.normpath(folder / os.readlink(program))


def _editable_installs(prefix: Path) -> Iterator[str]:
    for pattern in ("*.pth", "__editable__*.py"):
        for file in glob.glob(f"{glob.escape(str(prefix))}/lib/python*/site-packages/{pattern}"):
            with suppress(OSError):
                yield from map("".join, _LINKED_PATH.findall(Path(file).read_text(errors="replace")))


def _within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths)):
        if not _within(path, kept):
            kept.append(path)
    return kept


def prefix(readable: Iterable[str], writable: Iterable[str], scratch: str, cwd: str, network: bool) -> list[str]:
    """What goes before a command."""
    named = {os.path.abspath(path) for path in (*readable, *writable, cwd) if os.path.exists(path)}
    real = {path: os.path.realpath(path) for path in named}
    written = _outermost(map(os.path.realpath, writable))
    sockets = () if network else (os.path.expandvars(os.path.expanduser(folder)) for folder in _SOCKET_FOLDERS)
    hidden = _outermost(os.path.realpath(folder) for folder in sockets if os.path.isdir(folder))
    hidden = [folder for folder in hidden if not _within(folder, written) and folder not in real.values()]
    covered = [*hidden, "/dev/shm"]
    shown = _outermost(path for path in real.values() if _within(path, covered) and not _within(path, written))
    links = _outermost(path for path in named if _within(path, covered) and not _within(path, shown + written))

    words = [*trial().command, *(() if network else ("--unshare-net",))]
    words += ["--bind" if "/" in written else "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    words += ["--bind", scratch, "/dev/shm"]  # locks live there, and this way it has the scratch folder's limit
    for folder in hidden:
        words += ["--tmpfs", folder]
    for path in {os.path.realpath(os.path.expandvars(each)) for each in _ENGINES}:
        if os.path.exists(path) and not _within(path, hidden + written):
            words += ["--ro-bind", os.devnull, path]
    for path in shown:
        words += ["--ro-bind", path, path]
    for path in written:
        words += ["--bind", path, path] if path != "/" else []
    for path in links:
        if not any(_within(mounted, [path]) for mounted in shown + written):
            words += ["--symlink", real[path], path]
    for folder in (*hidden, "/dev"):
        words += ["--remount-ro", folder]
    return [*words, "--chdir", os.path.realpath(cwd), "--"]
