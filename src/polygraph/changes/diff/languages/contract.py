"""One side of one language: its workers, its public names, its tests, and witnesses as programs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from polygraph.changes.diff.edits.survey import Key
from polygraph.core.errors import Refusal
from polygraph.execution.confined import Completed
from polygraph.functions.languages.contract import Arguments, Function, Language, Setup, Target, TestRun
from polygraph.functions.probe.runner import Runner

#: An input with this key is a list of statements, of which the last is observed.
SCRIPT = "$script"
#: One step into a value: `("item", 0)`, `("key", encoded)` or `("field", name)`.
Step = tuple[str, Any]


@dataclass
class Public:
    #: Dotted, as a caller would write it.
    name: str
    kind: str
    target: Target
    #: Where it is defined.
    key: Key
    line: int = 0
    #: Equal for two names of one thing, on one side.
    identity: str = ""
    #: Each one's name, kind, whether it is optional, and its default if that is a plain scalar.
    parameters: list[list[Any]] | None = None
    #: A constant's, if it is a plain scalar.
    value: str = ""
    can_run: bool = True


@dataclass
class Surface:
    public: dict[str, Public] = field(default_factory=dict)
    #: The project's functions and classes that a module only imports. One that moved may live on as such.
    borrowed: dict[str, Public] = field(default_factory=dict)
    #: Every name that can be reached, public or not.
    present: set[str] = field(default_factory=set)
    #: By file: the prefix of the names that it offers; and why it could not be imported.
    modules: dict[str, str] = field(default_factory=dict)
    broken: dict[str, Refusal] = field(default_factory=dict)
    #: Lines of changed files that ran during the imports.
    ran: set[tuple[str, int]] = field(default_factory=set)


@dataclass(frozen=True)
class Focus:
    """What a witness's program prints: a `part` of the observation, and a place within it."""

    #: `result`, `raised`, `arguments`, `stdout`, `stderr` or `warnings`; or `seconds`, for its time.
    part: str
    #: For `arguments`, which.
    name: str = ""
    steps: tuple[Step, ...] = ()
    may_raise: bool = False
    is_lazy: bool = False
    #: Whether to print the value's class and not the value.
    of_class: bool = False


class Dialect(Language, Protocol):
    setup: Setup
    tree: Path
    #: How many pairs of fresh workers share the runs that confirm a difference.
    confirming_pairs: int
    #: The old side's description of the function that is about to be loaded.
    caller: Function | None

    def modules_for(self, files: set[str], sources: list[str]) -> dict[str, str]:
        """The public modules through which these files may show: the prefix of each one's names, by its file."""

    def survey(self, runner: Runner, file: str, module: str, surface: Surface) -> None:
        """Add a module's public names. Refuses one that cannot be imported."""

    def counterpart(self, function: Function, target: Target) -> Function:
        """What to load on this side, for the old side's function."""

    def program(self, function: Function, arguments: Arguments, focus: Focus) -> str:
        """It prints one line last, and is run from the tree's root."""

    def inspection(self, public: Public, aspect: str) -> str:
        """A program that prints a name's parameters, its value, or whether it exists."""

    def run_program(self, code: str, seconds: float) -> Completed: ...

    def run_suite(
        self, files: list[str], record: Mapping[str, list[str]], seconds: float, *, is_background: bool = False
    ) -> TestRun:
        """`record` has the functions whose calls are wanted, by file. In the background, the search comes first."""
