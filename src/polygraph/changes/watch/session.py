"""What the hooks remember of one agent in one working tree."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from polygraph.changes.watch.places import HOOK_FORMAT, JOURNAL, session_folder, short_name, watch_folder
from polygraph.memory.folder import state_folder

_SESSION_SECONDS, _JOURNAL_SECONDS = 7 * 86_400, 86_400
_MOST_SESSIONS, _MOST_JOURNALS = 100, 20


class State(msgspec.Struct):
    format: int = HOOK_FORMAT
    #: From a prompt until its Stop, which an interrupted turn never gets.
    is_open: bool = False
    request: str = ""
    #: When the last turn ended.
    stopped: float = 0.0
    #: How many deliveries in a row went to the agent.
    rounds: int = 0
    is_briefed: bool = False
    #: Then the next does not go on in the background, so that it can name the trouble.
    has_stop_failed: bool = False
    #: The short names of what the user has been told.
    said: list[str] = []


class Session:
    def __init__(self, tree: Path, id: str) -> None:
        self.tree, self.id = tree, id
        self.folder = Path(session_folder(str(tree), id))
        self.journal = self.folder / JOURNAL
        #: The name of the snapshot that its next turn is compared with.
        self.baseline = baseline_name(self.folder)
        self.state = State()
        with suppress(OSError, ValueError, msgspec.DecodeError):
            saved = msgspec.json.decode((self.folder / "state.json").read_bytes(), type=State)
            self.state = saved if saved.format == HOOK_FORMAT else self.state

    def create(self) -> None:
        make_watch_folder(self.tree)
        self.folder.mkdir(parents=True, exist_ok=True)

    def save(self) -> None:
        draft = self.folder / f"state.{os.getpid()}"
        try:
            draft.write_bytes(msgspec.json.encode(self.state))
            draft.replace(self.folder / "state.json")
        finally:
            draft.unlink(missing_ok=True)

    def unsaid(self, *messages: str) -> list[str]:
        """Those that the user has not yet been told in this session, and now is."""
        fresh = [message for message in dict.fromkeys(messages) if short_name(message) not in self.state.said]
        self.state.said = [*self.state.said, *map(short_name, fresh)][-200:]
        return fresh

    def close_journal(self) -> None:
        """It stays for a while, for other agents whose turns overlapped this one."""
        with suppress(FileNotFoundError):
            self.journal.replace(self.folder / f"{time.time_ns()}.{JOURNAL}")
        _remove_old(list(self.folder.glob(f"*.{JOURNAL}")), _MOST_JOURNALS, _JOURNAL_SECONDS)


def baseline_name(folder: Path) -> str:
    return f"session:{folder.name}"


def make_watch_folder(tree: Path) -> Path:
    """Private, since it holds copies of the user's files."""
    state_folder(tree)
    (folder := Path(watch_folder(str(tree)))).mkdir(0o700, parents=True, exist_ok=True)
    return folder


def session_folders(tree: Path) -> list[Path]:
    return list(Path(watch_folder(str(tree))).glob("sessions/*"))


def forget_old_sessions(tree: Path) -> None:
    _remove_old(session_folders(tree), _MOST_SESSIONS, _SESSION_SECONDS)
    # Those of worktrees that shared this folder.
    for other in Path(watch_folder(str(tree))).parent.iterdir():
        with suppress(OSError):
            if all(
                time.time() - each.stat().st_mtime > _SESSION_SECONDS for each in (other, *other.glob("sessions/*"))
            ):
                _remove_folder(other)


def _remove_old(paths: list[Path], most: int, seconds: float) -> None:
    with suppress(OSError):
        for at, (changed, path) in enumerate(sorted(((path.stat().st_mtime, path) for path in paths), reverse=True)):
            if at >= most or time.time() - changed > seconds:
                _remove_folder(path) if path.is_dir() else path.unlink()


def _remove_folder(folder: Path) -> None:
    import shutil  # the Stop hook has no time to load it

    shutil.rmtree(folder)
