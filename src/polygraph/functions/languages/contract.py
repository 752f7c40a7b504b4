"""What a probe needs from a language. docs/extending.md gives the type descriptions and the worker's requests."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from polygraph.core.evidence import CallWitness
from polygraph.execution.sandbox import Sandbox
from polygraph.execution.site import Site
from polygraph.execution.worker import Worker

#: A type, as JSON: `{"type": "list", "of": {"type": "int"}}`.
Type = dict[str, Any]
#: One input: values in the codec's form, by parameter name. A method's object is under `self`.
Arguments = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """A function by its dotted name, in a file or else in an importable module."""

    name: str
    _: KW_ONLY
    file: Path | None = None
    module: str | None = None


@dataclass(frozen=True)
class Setup:
    """How workers are started."""

    environment: dict[str, str]
    sandbox: Sandbox
    memory: int
    python: str | None = None
    #: Where they start; by default, the working folder.
    folder: str | None = None

    def leaving(self) -> "Setup":
        return replace(self, environment={}, python=None)

    def arrived(self, site: Site) -> "Setup":
        folder = self.folder and str(site.place(self.folder))
        return Setup(site.environment, site.sandbox(self.sandbox), self.memory, site.python, folder)


@dataclass
class Parameter:
    name: str
    #: For `rest` and `keywords`, that of one item.
    type: Type
    _: KW_ONLY
    kind: Literal["either", "positional", "keyword", "rest", "keywords"] = "either"
    optional: bool = False
    #: The default, as the only item, if it is plain data.
    default: list[Any] = field(default_factory=list)


@dataclass
class Signature:
    parameters: list[Parameter] = field(default_factory=list)
    _: KW_ONLY
    #: Where it is written, if that is known. The path is absolute.
    file: str = ""
    line: int = 0
    doc: str = ""


@dataclass
class Maker:
    """How to build a class's instances: its constructor, and the public methods that may be called first."""

    constructor: Signature
    _: KW_ONLY
    methods: dict[str, Signature] = field(default_factory=dict)
    #: The module that it is imported from; empty for the target's own.
    module: str = ""


@dataclass
class Function:
    target: Target
    #: Without `self`.
    signature: Signature
    _: KW_ONLY
    returns: Type = field(default_factory=lambda: {"type": "unknown"})
    #: The key in `makers` of the class whose instance it needs.
    owner: str | None = None
    makers: dict[str, Maker] = field(default_factory=dict)
    #: What each `ref` type stands for.
    types: dict[str, Type] = field(default_factory=dict)
    is_async: bool = False
    #: Anything else that the language wants to remember, as JSON.
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Conditions:
    """Expressions in the function's language."""

    _: KW_ONLY
    pre: tuple[str, ...] = ()
    post: tuple[str, ...] = ()


@dataclass(frozen=True)
class TestRun:
    """`outcomes` says for each test whether it passed. With none, `problem` says why nothing ran."""

    outcomes: dict[str, bool]
    _: KW_ONLY
    problem: str = ""
    #: Calls that the tests made, if they were recorded: the file, the function's name, and each argument's `repr`.
    calls: list[tuple[str, str, dict[str, str]]] = field(default_factory=list)


class Language(Protocol):
    name: str
    suffixes: tuple[str, ...]

    def functions(self, file: Path) -> list[str]:
        """The dotted names that probing the whole file covers. Runs nothing."""

    def start(self, target: Target, setup: Setup, hash_seed: int, while_waiting: Callable[[], None]) -> Worker:
        """A new worker, without waiting for it. Refuses if the runtime is missing."""

    def describe(self, target: Target, worker: Worker) -> Function:
        """Refuses an unknown function."""

    def load_request(
        self, function: Function, conditions: Conditions, sources: Mapping[str, str], *, traced: bool
    ) -> dict[str, Any]:
        """The arguments of the worker's `load`. `sources` replaces the text of files, by absolute path."""

    def show(self, function: Function, value: Any) -> str:
        """An encoded value as source code."""

    def show_call(self, function: Function, arguments: Arguments) -> str:
        """The call on one line, for people."""

    def witness_code(self, function: Function, conditions: Conditions, kind: str, witness: CallWitness) -> str:
        """A program that fails while the finding stands, run from the working folder."""

    def run_tests(
        self, function: Function, files: list[Path], sources: Mapping[str, str], setup: Setup, seconds: float
    ) -> TestRun:
        """Run the project's test files, in the sandbox, as if `sources` were on disk."""
