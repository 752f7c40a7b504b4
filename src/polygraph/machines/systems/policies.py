"""Obligations over an effect, and the ruling that they give. The checker and the runtime both rule with this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, ClassVar, Literal, TypeVar, overload

from polygraph.core.annotations import annotations_of, signature_of
from polygraph.core.errors import describe, suggest
from polygraph.machines.model.annotations import resolve
from polygraph.machines.model.api import Effect
from polygraph.machines.model.domains import enumerated
from polygraph.machines.model.source import locate, locate_answer, locate_class, refusal

Ruling = Literal["allow", "warn", "escalate", "deny"]
#: The strictest wins.
RULINGS: tuple[Ruling, ...] = ("allow", "warn", "escalate", "deny")
MOST_SITUATIONS = 50_000
_MARK = "__polygraph_policy__"
_Method = TypeVar("_Method", bound=Callable[..., Any])
#: A value for each fact. None is unknown.
Facts = Mapping[str, Any]


class Policy:
    """Base class of a policy on one kind of effect: `class Refunds(Policy, effect="refund")`."""

    __polygraph_effect__: ClassVar[str | None] = None

    def __init_subclass__(cls, *, effect: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        cls.__polygraph_effect__ = effect or cls.__polygraph_effect__


def _marking(role: str, **options: Any) -> Callable[[_Method], _Method]:
    def mark(method: _Method) -> _Method:
        setattr(method, _MARK, {"role": role, **options})
        return method

    return mark


@overload
def fact(method: _Method, /) -> _Method: ...
@overload
def fact(*, values: Iterable[object]) -> Callable[[_Method], _Method]: ...
def fact(method: Any = None, /, *, values: Any = None) -> Any:
    """`(self, machine, effect)`: something that obligations ask about. It returns None where it is unknown.

    `values` are those to reason over, with None if it can be unknown. A bool, Literal or Enum annotation gives them.
    """
    mark = _marking("fact", values=list(values) if isinstance(values, Iterable) else values)
    return mark if method is None else mark(method)


def obligation(*, otherwise: Ruling, unknown: Ruling | None = None) -> Callable[[_Method], _Method]:
    """Takes facts by name, and returns `(when, require)`. `unknown` rules where an unknown fact would decide it."""
    return _marking("obligation", otherwise=otherwise, unknown=unknown)


def never(method: _Method) -> _Method:
    """Takes facts by name. Claims that where it is true, the effect never goes ahead without a person."""
    return _marking("never")(method)


@dataclass(frozen=True)
class Clause:
    name: str
    function: Callable[..., Any]
    facts: tuple[str, ...]
    otherwise: Ruling = "deny"
    unknown: Ruling | None = None

    def __call__(self, facts: Facts) -> Any:
        return self.function(**{name: facts[name] for name in self.facts})

    def holds(self, facts: Facts) -> bool:
        if isinstance(answer := self(facts), tuple):  # it would always be true
            message = f"The claim `{self.name}` returns several values, as an obligation does."
            raise refusal("rule-not-boolean", message, "Return one condition.", locate_answer(self.function))
        return bool(answer)

    def sides(self, facts: Facts) -> tuple[bool, bool]:
        if not isinstance(pair := self(facts), tuple) or len(pair) != 2:
            remedy = "Return two conditions, as in `return amount > 100, approved`."
            message = f"The obligation `{self.name}` does not return when it applies and what it requires."
            raise refusal("rule-not-boolean", message, remedy, locate_answer(self.function))
        return bool(pair[0]), bool(pair[1])


class Rulebook:
    """A policy, checked."""

    def __init__(self, policy: type[Policy]) -> None:
        self.name, self.effect, self.place = policy.__name__, policy.__polygraph_effect__, locate_class(policy)
        try:
            instance = policy()
        except Exception as error:
            message, remedy = f"`{self.name}()` raised {describe(error)}.", "A policy is made with no arguments."
            raise refusal("bad-declaration", message, remedy, self.place) from None
        inherited = [(name, each) for base in reversed(policy.__mro__) for name, each in vars(base).items()]
        members = dict(inherited)
        # As in a machine, an override with no decorator keeps its role.
        marked = {name: each for name, each in inherited if hasattr(each, _MARK) and callable(members[name])}
        marks = {name: getattr(each, _MARK) for name, each in marked.items()}
        #: Each fact's function, unbound, so that the table engine can follow what it reads.
        self.readers = {name: members[name] for name, mark in marks.items() if mark["role"] == "fact"}
        self.instance = instance
        self.domains = {name: _values(name, marked[name], marks[name]["values"]) for name in self.readers}
        others = [name for name in marks if name not in self.readers]
        clauses = {name: self._clause(name, getattr(instance, name), marks[name]) for name in others}
        self.obligations = [clauses[name] for name, mark in marks.items() if mark["role"] == "obligation"]
        self.claims = [clauses[name] for name, mark in marks.items() if mark["role"] == "never"]
        if not self.obligations:
            raise refusal("bad-declaration", f"`{self.name}` has no obligation.", "Add an @obligation.", self.place)
        if prod(map(len, self.domains.values())) > MOST_SITUATIONS:
            message = f"The facts of `{self.name}` have more than {MOST_SITUATIONS:,} combinations."
            raise refusal("endless-domain", message, "List fewer values, or split the policy.", self.place)

    def _clause(self, name: str, method: Callable[..., Any], mark: dict[str, Any]) -> Clause:
        facts, place = tuple(signature_of(method).parameters), locate(method)
        for each in facts:
            if each not in self.readers:
                message = f"`{name}` takes `{each}`, which is no fact of `{self.name}`."
                raise refusal("unwired", message, f"Add it with @fact. {suggest(each, self.readers)}", place)
        if mark["role"] == "never":
            return Clause(name, method, facts)
        if mark["otherwise"] not in RULINGS[1:] or mark["unknown"] not in (*RULINGS, None):
            remedy = 'Give "deny", "escalate" or "warn"; or, for `unknown`, "allow".'
            raise refusal("bad-declaration", f"`{name}` names no ruling.", remedy, place)
        if mark["unknown"] is None and (doubtful := [each for each in facts if None in self.domains[each]]):
            message = f"`{doubtful[0]}` can be unknown, and `{name}` does not say what happens then."
            raise refusal("bad-declaration", message, 'Say so, as in unknown="escalate".', place)
        return Clause(name, method, facts, mark["otherwise"], mark["unknown"])

    def facts_of(self, machine: Any, effect: Effect) -> dict[str, Any]:
        return {name: reader(self.instance, machine, effect) for name, reader in self.readers.items()}

    def situations(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.domains, values, strict=True)) for values in product(*self.domains.values()))

    def completions(self, facts: Facts, names: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Each way that the unknown ones among these facts could really be."""
        unknown = [name for name in names if facts[name] is None]
        choices = [[value for value in self.domains[name] if value is not None] for name in unknown]
        return ({**facts, **dict(zip(unknown, values, strict=True))} for values in product(*choices))

    def rule(self, facts: Facts) -> tuple[Ruling, str]:
        """The ruling, and the obligation that gives it. An unknown fact that cannot matter changes nothing."""
        strictest: tuple[Ruling, str] = "allow", ""
        for clause in self.obligations:
            broken = {clause.sides(each) == (True, False) for each in self.completions(facts, clause.facts)}
            ruling: Ruling = "allow" if True not in broken else clause.otherwise
            if len(broken) == 2:
                ruling = clause.unknown or "deny"
            if RULINGS.index(ruling) > RULINGS.index(strictest[0]):
                strictest = ruling, clause.name
        return strictest

    def broken_claim(self, facts: Facts, ruling: Ruling) -> Iterator[tuple[Clause, dict[str, Any]]]:
        """Each with the true facts that break it."""
        for claim in self.claims if ruling in ("allow", "warn") else ():
            if (real := next(filter(claim.holds, self.completions(facts, claim.facts)), None)) is not None:
                yield claim, real


def _values(name: str, reader: Callable[..., Any], given: Any) -> list[Any]:
    if len(signature_of(reader).parameters) != 3:
        remedy = f"Begin it with `def {name}(self, machine, effect)`."
        raise refusal("bad-signature", f"The fact `{name}` has the wrong parameters.", remedy, locate(reader))
    if given is None:
        try:
            given = enumerated(resolve(annotations_of(reader)["return"], reader.__globals__))
        except Exception:
            given = None
    if not isinstance(given, list) or all(value is None for value in given):
        remedy = "List them, as in @fact(values=[10, 500]), or annotate it as returning a bool, Literal or Enum."
        raise refusal("no-domain", f"The fact `{name}` has no values.", remedy, locate(reader))
    return given
