"""The one list of commands. A surface builds its flags or schemas from these, and has no logic of its own."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from polygraph.core.addresses import without_password
from polygraph.core.errors import Fault, PolygraphError, describe
from polygraph.core.evidence import Note, Report, Verdict
from polygraph.core.monitor import Monitor

_Function = TypeVar("_Function", bound=Callable[..., Report])
#: An option means the same in every command, so what it can do is told by its name.
_WRITING = ("accept", "apply", "card", "checkpoint", "output", "overwrite", "reopen", "share", "stamp")
_GRANTING: tuple[str, ...] = (
    "allow_network",
    "allow_subprocess",
    "allow_write",
    "cluster",
    "model",
    "python",
    "sandbox",
)
_GRANTING += ("endpoint", "publish")
_NOT_PLACES = ("id", "pull", "sentence")
_PLACES = ("DIR", "FILE", "FILE[::Name]", "PATH", "SIDE", "THEME")


Audience = Literal["anyone", "person", "terminal"]


@dataclass(frozen=True)
class Help:
    """Goes in a parameter's `Annotated`. `name` replaces the parameter's own, where that would hide a built-in."""

    text: str
    placeholder: str | None = None
    name: str | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    help: Help
    type: type
    choices: tuple[str, ...]
    repeated: bool
    positional: bool
    required: bool

    @property
    def public_name(self) -> str:
        return self.help.name or self.name

    @property
    def writes(self) -> bool:
        """Whether giving it has the command change the user's files."""
        return self.name in _WRITING and not self.positional

    @property
    def grants(self) -> bool:
        """Whether it chooses a program to run or a service to send code to, or loosens the sandbox."""
        return self.name in _GRANTING

    @property
    def may_be_a_path(self) -> bool:
        is_place = self.name not in _NOT_PLACES if self.positional else self.help.placeholder in _PLACES
        return self.type is str and not self.choices and is_place


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    function: Callable[..., Report]
    #: Whether its findings can be written as a test file.
    pins: bool
    #: Whether its runs go in the store, where `status` and `halt` find them. Those that examine all do.
    records: bool = False
    #: Whether it reports findings, and so has every format.
    examines: bool = False
    #: Whether it changes something, whatever its options: the user's files, a record, another run or a system.
    writes: bool = False
    #: Whether it runs the project's code.
    executes: bool = False
    #: Who is offered it. An agent is not offered what only a `person` may decide; what goes on until it is stopped, or
    #: speaks to another service in the user's name, is for the `terminal` alone.
    audience: Audience = "anyone"

    def run(self, monitor: Monitor, **arguments: Any) -> Report:
        """Never raises: a refusal, or a fault of Polygraph's own, is a report too."""
        recorder, report = None, None
        if self.records:
            from polygraph.memory.recorder import Recorder

            given = {name: value for name, value in arguments.items() if value is not False and value not in (None, ())}
            given = {name: _unsecret(value) for name, value in given.items()}
            target = arguments.get("target") or arguments.get("files") or ""
            recorder = Recorder(folder_of(target if isinstance(target, str) else target[0]), self.name, given, monitor)
        try:
            report = self._report(monitor, arguments)
            while monitor.closing:
                monitor.closing.pop()(report)
            if recorder:
                recorder.stop()
            if monitor.cancelled and report.answer is None:
                note_interruption(report)
            return report
        finally:
            if recorder:
                from polygraph.changes.watch.board import refresh

                recorder.finish(report)
                refresh(Path.cwd())

    def _report(self, monitor: Monitor, arguments: dict[str, Any]) -> Report:
        try:
            return self.function(monitor, **arguments)
        except PolygraphError as error:
            return Report(self.name, notes=[Note.of(error)])
        except Exception as error:
            import traceback

            frame = traceback.extract_tb(error.__traceback__)[-1]
            return Report(
                self.name, notes=[Note.of(Fault(f"{describe(error)} (in {frame.name}, line {frame.lineno})"))]
            )


def _unsecret(value: Any) -> Any:
    """An argument as the store of runs keeps it."""
    if isinstance(value, tuple):
        return tuple(map(_unsecret, value))
    return without_password(value) if isinstance(value, str) and re.match(r"[\w+]+://", value) else value


def note_interruption(report: Report) -> Report:
    """What was cut short is never clean."""
    notes = [*report.notes, *(note for subject in report.subjects for note in subject.notes)]
    if not any(note.code == "interrupted" for note in notes):
        report.notes.append(Note("interrupted", "The command was interrupted.", verdict=Verdict.INCONCLUSIVE))
    return report


def folder_of(target: str) -> Path:
    """Where to look for the target's project. For a module, that is the working folder."""
    path = target.rpartition("::")[0] or target
    return Path(path if os.path.isdir(path) else os.path.dirname(path))


#: The commands that each module of this package registers, so that a run need import only its own.
_MODULES = {
    "admit": ("keygen", "admit", "accept", "rules approve"),
    "capture": ("traces helper",),
    "controls": ("traces controls",),
    "feedback": ("rules export", "rules promote"),
    "grade": ("rules grade",),
    "harvest": ("rules harvest",),
    "lessons": ("recall", "retrospect", "suggest"),
    "migrate": ("migrate", "run migrate", "run deploy"),
    "outcomes": ("report", "outcome", "calibration", "stats"),
    "rules": ("rules questions", "rules add", "rules record", "rules ask", "rules drift", "rules report"),
    "run": (
        *(f"run {word}" for word in ("create", "dispatch", "show", "list", "journal", "tasks")),
        *(f"run {word}" for word in ("retry", "discard", "approve", "reject", "repair", "resume")),
    ),
    "stored": ("pin", "apply"),
    "traces": ("traces validate", "traces generate"),
    "upkeep": ("run archive", "run audit", "run export", "run simulate"),
}
_IN_THEIR_OWN_MODULES = """
    analyze audit author check comment dashboard diff doctor draw evolve explore gate glance halt init probe replay
    reproduce rerun review spend status tla watch
"""


class _Registry(MutableMapping[str, Command]):
    """Knows every name, and imports a command when it is first asked for."""

    def __init__(self) -> None:
        modules = _MODULES | {name: (name,) for name in _IN_THEIR_OWN_MODULES.split()}
        self.homes = {name: module for module in sorted(modules) for name in modules[module]}
        self._loaded: dict[str, Command] = {}

    def __getitem__(self, name: str) -> Command:
        if name not in self._loaded:
            import_module(f"{__package__}.{self.homes[name]}")
        return self._loaded[name]

    def __setitem__(self, name: str, command: Command) -> None:
        self._loaded[name] = command

    def __delitem__(self, name: str) -> None:
        del self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self.homes or name in self._loaded

    def __iter__(self) -> Iterator[str]:
        return iter(self.homes | self._loaded)

    def __len__(self) -> int:
        return len(self.homes | self._loaded)


COMMANDS = _Registry()
#: What the commands that share a first word are for.
GROUPS = {
    "rules": "Find a machine's rules, decide on them, and grade how much they catch.",
    "run": "Run machines durably, and look after their instances.",
    "traces": "Validate, generate and test a corpus of recorded steps.",
}


def command(
    name: str | None = None,
    *,
    pins: bool = False,
    records: bool = False,
    examines: bool = False,
    writes: bool = False,
    executes: bool = False,
    audience: Audience = "anyone",
) -> Callable[[_Function], _Function]:
    """Register a function that takes a Monitor, then parameters annotated with Help, and returns a Report.

    A `name` of two words puts it in a group. A positional parameter of type `tuple[str, ...]` takes several words.
    `**options: Unpack[...]` takes the keys of a TypedDict, each of which is optional.
    """

    def register(function: _Function) -> _Function:
        parameters = tuple(map(_parameter, _spelled_out(function)))
        key, description = name or function.__name__, inspect.getdoc(function) or ""
        judges = examines or pins
        COMMANDS[key] = Command(
            key,
            description,
            parameters,
            function,
            pins,
            records or judges,
            judges,
            writes,
            executes or judges,
            audience,
        )
        return function

    return register


def _spelled_out(function: Callable[..., Report]) -> Iterator[inspect.Parameter]:
    for parameter in list(inspect.signature(function).parameters.values())[1:]:
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield parameter
            continue
        for name, annotation in get_args(parameter.annotation)[0].__annotations__.items():
            yield inspect.Parameter(name, parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _parameter(parameter: inspect.Parameter) -> Parameter:
    hint, about = get_args(parameter.annotation)
    if type(None) in get_args(hint):
        hint = get_args(hint)[0]
    repeated = get_origin(hint) is tuple
    hint = get_args(hint)[0] if repeated else hint
    choices = get_args(hint) if get_origin(hint) is Literal else ()
    hint = str if choices else hint
    positional, required = parameter.kind is not parameter.KEYWORD_ONLY, parameter.default is parameter.empty
    return Parameter(parameter.name, about, hint, choices, repeated, positional, required)
