"""Inside a sandboxed worker: an audit hook that stops side effects and says which flag would allow them.

Native code passes it by, so alone it only guards against accidents.
"""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any, NoReturn

from polygraph.core.resources import MEMORY_FILE

_NETWORK, _SUBPROCESS = "--allow-network", "--allow-subprocess"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC

#: Events that change the file which their first argument leads to: the words, and where `dir_fd` is.
_CHANGES = {
    "os.chmod": ("changing the mode of", 2),
    "os.chown": ("changing the owner of", 3),
    "os.utime": ("changing the times of", 3),
    "os.truncate": ("truncating", None),
    "os.chflags": ("changing the flags of", None),
    "os.setxattr": ("changing the attributes of", None),
    "os.removexattr": ("changing the attributes of", None),
}
_LOOKUPS = ("getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.startfile", "_winapi.CreateProcess")
_FORKS = ("os.fork", "os.forkpty", "os.spawn")
#: These run fixed programs that only read, such as `ldconfig -p` to find a library.
_INQUIRERS = ("ctypes.util", "platform", "uuid")


class Blocked(BaseException):
    """The sandbox stopped a side effect. Its arguments are those of `Guard.blocked`."""

    def __str__(self) -> str:
        return f"the sandbox blocked {self.args[0]}"


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") not in (__name__, "subprocess"):
            yield frame
        frame = frame.f_back


def _caller() -> tuple[str, str]:
    """The module and the function that caused the event."""
    return next(((f.f_globals.get("__name__", ""), f.f_code.co_name) for f in _callers()), ("", ""))


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.path.realpath(f"/proc/self/fd/{descriptor}")


def _joined(path: Any, dir_fd: int | None) -> str:
    if isinstance(path, int):
        return _path_of(path)
    return os.fsdecode(path) if dir_fd is None or dir_fd < 0 else os.path.join(_path_of(dir_fd), os.fsdecode(path))


def _write_flag(path: str) -> str:
    import shlex

    while not os.path.isdir(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return f"--allow-write {shlex.quote(path)}"


def _place(address: Any) -> str:
    if isinstance(address, tuple):
        return ":".join(map(str, address[:2]))
    return os.fsdecode(address) if isinstance(address, bytes) else str(address)


def _descends_from_me(pid: int) -> bool:
    """A worker leads a session. A child that left the session can still be waited for."""
    try:
        if os.getsid(pid) != os.getsid(0):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ProcessLookupError:
        return True  # the signal will reach nobody
    except (OSError, AttributeError):
        return False
    return True


class Guard:
    def __init__(self) -> None:
        #: What was last blocked, and the flag that allows it, if one does. The caller resets it.
        self.blocked: tuple[str, str] | None = None
        #: Rises whenever a file is opened or a folder is listed.
        self.reads = 0
        self.scratch = ""
        self._level = "hook"
        self._network = self._subprocesses = True
        self._writable: tuple[str, ...] = ()
        self._real_open = os.open

    def install(self, sandbox: dict[str, Any]) -> None:
        """For the rest of the process's life. `sandbox` has the fields of a `Sandbox`, and `scratch`."""
        self.scratch = sandbox["scratch"]
        self._level, self._network, self._subprocesses = sandbox["level"], sandbox["network"], sandbox["subprocesses"]
        self._writable = tuple(os.path.join(os.path.realpath(p), "") for p in (self.scratch, *sandbox["writable"]))
        handlers = self._file_handlers()
        handlers["os.kill"] = self._signal
        handlers["os.killpg"] = lambda group, number: self._signal(-group, number)
        if not self._network:
            handlers.update(self._network_handlers())
        if not self._subprocesses:
            handlers.update(dict.fromkeys(_PROGRAMS, self._start))
            handlers.update(dict.fromkeys(_FORKS, lambda *_: self._start()))
        self._cover_silent_calls()

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)

        sys.addaudithook(hook)

    def explain(self, error: BaseException) -> tuple[str, str] | None:
        """Like `blocked`, for an error that the operating system's part of the sandbox caused."""
        if not isinstance(error, OSError) or not self.scratch:
            return None
        if error.errno == errno.ENETUNREACH and not self._network:
            return "using the network", _NETWORK
        if error.errno == errno.EFBIG:
            return "writing a very large file", _write_flag(os.path.dirname(os.path.dirname(self.scratch)))
        denials = {"bubblewrap": (errno.EROFS,), "landlock": (errno.EACCES, errno.EXDEV)}
        if error.errno not in denials.get(self._level, ()):
            return None
        names = [name for name in (error.filename, error.filename2) if isinstance(name, (str, bytes, os.PathLike))]
        for path in (os.path.realpath(os.fsdecode(name)) for name in names):
            unreadable = os.path.exists(path) and not os.access(path, os.R_OK)  # as it would be with no sandbox
            if not self._allows(path) and not unreadable:
                return f"writing {path}", _write_flag(path)
        return None if names else ("writing outside the scratch folder", "--allow-write PATH")

    def _block(self, what: str, flag: str) -> NoReturn:
        self.blocked = what, flag
        raise Blocked(what, flag)

    def _allows(self, path: str) -> bool:
        return os.path.join(path, "").startswith(self._writable)

    def _content(self, verb: str, path: Any, dir_fd: int | None = None) -> None:
        """Check a change to the file that a path leads to, through any links."""
        real = os.path.realpath(_joined(path, dir_fd))
        nameless = isinstance(path, int) and not os.path.exists(real)
        if not (self._allows(real) or nameless):
            self._block(f"{verb} {real}", _write_flag(real))

    def _entry(self, verb: str, path: Any, dir_fd: int | None = None) -> None:
        """Check a change to a name in a folder. A link there is not followed."""
        folder, name = os.path.split(_joined(path, dir_fd).rstrip(os.sep) or os.sep)
        if not self._allows(folder := os.path.realpath(folder)):
            self._block(f"{verb} {os.path.join(folder, name)}", _write_flag(folder))

    def _file_handlers(self) -> dict[str, Callable[..., None]]:
        def change(verb: str, at: int | None, *arguments: Any) -> None:
            self._content(verb, arguments[0], at and arguments[at])

        def listed(*_: object) -> None:
            self.reads += 1

        def make_folder(path: Any, _mode: int, dir_fd: int) -> None:
            if not os.path.lexists(_joined(path, dir_fd)):  # or else it fails by itself, as `exist_ok` expects
                self._entry("creating", path, dir_fd)

        def rename(source: Any, target: Any, source_fd: int, target_fd: int) -> None:
            self._entry("renaming", source, source_fd)
            self._entry("replacing", target, target_fd)

        def link(source: Any, target: Any, source_fd: int, target_fd: int) -> None:
            self._content("linking to", source, source_fd)  # a second name would let the file be written
            self._entry("creating", target, target_fd)

        return {
            **{event: partial(change, *how) for event, how in _CHANGES.items()},
            "open": self._opened,
            "os.listdir": listed,
            "os.scandir": listed,
            "os.mkdir": make_folder,
            "os.remove": partial(self._entry, "deleting"),
            "os.rmdir": partial(self._entry, "deleting"),
            "os.rename": rename,
            "os.link": link,
            "os.symlink": lambda _source, target, dir_fd: self._entry("creating", target, dir_fd),
            "sqlite3.connect": self._database,
        }

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        if path is MEMORY_FILE:  # the watchdog, which may interrupt any call
            return
        self.reads += 1
        if isinstance(path, int) or not (flags & _WRITING or set(mode or "") & set("wax+")):
            return
        if os.path.realpath(os.fsdecode(path)) != os.path.realpath(os.devnull):
            self._content("writing", path)

    def _database(self, name: Any) -> None:
        path, modes = os.fsdecode(name), []
        if path.startswith("file:"):
            from urllib.parse import parse_qs, unquote, urlsplit

            address = urlsplit(path)
            path, modes = unquote(address.path), parse_qs(address.query).get("mode", [])
        if path not in ("", ":memory:") and modes != ["memory"]:
            self.reads += 1
            if modes != ["ro"]:
                self._content("opening the database", path)

    def _network_handlers(self) -> dict[str, Callable[..., None]]:
        def use(verb: str, _socket: object, address: Any) -> None:
            if address is None or _caller() in (("socket", "socketpair"), ("socket", "_fallback_socketpair")):
                return
            if _place(address) in ("::1:0", "127.0.0.1:0") and any(
                f.f_code.co_name == "_find_and_load" for f in _callers()
            ):
                # Libraries bind a spare port while they are imported, to see if there is IPv6. They can take a no.
                raise OSError(errno.ENETUNREACH, os.strerror(errno.ENETUNREACH))
            self._block(f"{verb} {_place(address)}", _NETWORK)

        def look_up(host: Any, *_: object) -> None:
            self._block(f"looking up {_place(host)}", _NETWORK)

        return {
            **{f"socket.{name}": look_up for name in _LOOKUPS},
            "socket.connect": partial(use, "connecting to"),
            "socket.bind": partial(use, "listening on"),
            "socket.sendto": partial(use, "sending to"),
            "socket.sendmsg": partial(use, "sending to"),
            "socket.sethostname": lambda *_: self._block("renaming this computer", _NETWORK),
            "syslog.syslog": lambda *_: self._block("sending to the system log", _NETWORK),
        }

    def _start(self, program: Any = None, *_: object) -> None:
        if _caller()[0] not in _INQUIRERS:
            self._block(f"running `{_place(program)[:100]}`" if program else "starting a process", _SUBPROCESS)

    def _signal(self, pid: int, number: int) -> None:
        if pid == os.getpid() or (number == 0 and sys.platform != "win32"):
            return
        if not self._subprocesses:
            self._block("sending a signal to another process", _SUBPROCESS)
        # A generated number may be anyone's process, and -1 is everyone's.
        if pid == -1 or not _descends_from_me(abs(pid)):
            self._block("sending a signal to a process that it did not start", "")

    def _cover_silent_calls(self) -> None:
        """Wrap the calls that raise no event, or leave `dir_fd` out of it."""
        if sys.platform == "win32":
            return
        import _posixsubprocess

        def make_node(real: Callable[..., None], path: Any, *rest: Any, **keywords: Any) -> None:
            self._entry("creating", path, keywords.get("dir_fd"))
            real(path, *rest, **keywords)

        def fork_exec(real: Callable[..., int], *arguments: Any) -> int:
            self._start()
            return real(*arguments)

        nodes = {name: partial(make_node, getattr(os, name)) for name in ("mkfifo", "mknod") if hasattr(os, name)}
        wrappers: dict[str, Any] = {"open": self._open, **nodes}
        for name, wrapper in wrappers.items():
            if getattr(os, name) in os.supports_dir_fd:
                os.supports_dir_fd.add(wrapper)
            setattr(os, name, wrapper)
        if not self._subprocesses:
            _posixsubprocess.fork_exec = partial(fork_exec, _posixsubprocess.fork_exec)

    def _open(self, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        if dir_fd is not None and flags & _WRITING:
            return self._real_open(_joined(path, dir_fd), flags, mode)
        return self._real_open(path, flags, mode, dir_fd=dir_fd)


guard = Guard()
