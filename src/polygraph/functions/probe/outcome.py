"""How one call ended."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from polygraph.functions.languages.contract import Arguments


@dataclass
class Failure:
    """`result` and `other` are encoded."""

    kind: str
    message: str
    _: KW_ONLY
    #: The project's files and lines on the way to the fault, from the outermost.
    frames: list[tuple[str, int]] = field(default_factory=list)
    exception: str | None = None
    #: The classes that the exception's class derives from.
    bases: list[str] = field(default_factory=list)
    #: The index of the postcondition that is false.
    condition: int | None = None
    result: Any = None
    other: Any = None
    #: Whether the exception was raised inside another package.
    foreign: bool = False
    #: For a timeout: whether the clock stopped it, and not the count of steps.
    clock: bool = False
    #: Whether the function returned an iterator, which was run.
    lazy: bool = False

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for failures that are alike."""
        place = tuple(self.frames[-1]) if self.frames and self.kind == "crash" and not self.is_recursion else None
        return self.kind, self.exception, self.condition, place

    @property
    def is_recursion(self) -> bool:
        return self.exception == "RecursionError" or "call stack size" in self.message


@dataclass(frozen=True)
class Excuse:
    """Why a failure is no finding. `code` names the note that says so, if one should."""

    code: str
    reason: str


@dataclass
class Call:
    arguments: Arguments
    #: `r` returned, `i` inadmissible, `x` refused on purpose, `b` blocked by the sandbox, `f` failed, `-` not run.
    status: str
    #: The encoded result, where it was asked for.
    result: Any = None
    #: The arguments that it changed, encoded, where a worker tells that.
    effects: Any = None
    failure: Failure | None = None
    why: str = ""
    flag: str = ""
    #: Whether it read the clock, randomness or a file.
    varies: bool = False
    hits: list[int] | None = None
    comparisons: list[Any] = field(default_factory=list)


def call_of(arguments: Arguments, status: str, event: dict[str, Any]) -> Call:
    fields = {key: value for key, value in event.items() if key in Call.__dataclass_fields__}
    if failure := event.get("failure"):
        fields["failure"] = Failure(**{k: v for k, v in failure.items() if k in Failure.__dataclass_fields__})
    return Call(arguments, status, **fields)
