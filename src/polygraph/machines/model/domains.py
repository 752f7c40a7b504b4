"""The values that each parameter of an action or rule takes."""

import inspect
import typing
from dataclasses import is_dataclass
from enum import Enum
from typing import Any, get_args, get_origin

from polygraph.core.annotations import signature_of
from polygraph.core.errors import Refusal, suggest
from polygraph.core.values import canonical, decode, encode
from polygraph.machines.model.annotations import is_union, resolve, unwrap
from polygraph.machines.model.api import MAX_DOMAIN, Interchangeable, Mark
from polygraph.machines.model.source import locate, refusal

#: Encoded values to try besides those declared, by action and parameter.
Additions = dict[str, dict[str, list[Any]]]
#: The parameters that the checker passes itself.
GIVEN = {"step_rule": ("self", "before", "step"), "reject_rule": ("self", "step")}


def enumerated(hint: Any) -> list[Any] | None:
    hint = unwrap(hint)
    if hint is bool:
        return [False, True]
    if hint is None or hint is type(None):
        return [None]
    if get_origin(hint) is typing.Literal:
        return list(get_args(hint))
    if get_origin(hint) is typing.Annotated:
        return enumerated(get_args(hint)[0])
    if is_union(hint):
        options = [enumerated(arg) for arg in get_args(hint)]
        return None if None in options else [value for option in options for value in option or ()]
    return list(hint) if isinstance(hint, type) and issubclass(hint, Enum) else None


def _distinct(values: list[Any]) -> list[Any]:
    scalar = (bool, int, float, str, bytes, type(None))
    return list({canonical(encode(v)) if type(v) in scalar else id(v): v for v in values}.values())


def domains_of(cls: type, name: str, mark: Mark, supplied: tuple[str, ...] = ()) -> dict[str, list[Any]]:
    """By parameter, in order. A parameter with a default and no domain is left to its default.

    Those that are `supplied` get their values elsewhere.
    """

    def refuse(slug: str, message: str, remedy: str) -> Refusal:
        return refusal(slug, message, remedy, locate(mark.function))

    given = GIVEN.get(mark.role, ("self",))
    parameters = list(signature_of(mark.function).parameters.values())
    positional = [p for p in parameters[: len(given)] if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if len(positional) < len(given) or any(p.name in mark.domains for p in positional):
        message = f"`{name}` lacks the parameters that @{mark.role} passes."
        raise refuse("bad-signature", message, f"Begin it with `def {name}({', '.join(given)})`.")
    rest = {p.name: p for p in parameters[len(given) :] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for unknown in sorted(mark.domains.keys() - rest.keys()):
            remedy = suggest(unknown, rest) or "Add the parameter, or remove the domain."
            raise refuse("bad-domain", f"`{name}` has a domain for `{unknown}`, but no such parameter.", remedy)

    domains = {}
    for key in (key for key in rest | mark.domains if key not in supplied):
        example = f"@{mark.role}({key}=[1, 2, 3])"
        if key in rest and rest[key].kind is inspect.Parameter.POSITIONAL_ONLY:
            raise refuse("bad-signature", f"`{key}` of `{name}` is positional-only.", "Remove the `/`.")
        values = _declared(mark.domains[key]) if key in mark.domains else enumerated(hint_of(cls, mark, key))
        if values is None and key in mark.domains:
            message = f"The domain of `{key}` in `{name}` is not a collection of values."
            raise refuse("bad-domain", message, f"List the values to try, as in {example}.")
        if values is None and rest[key].default is not inspect.Parameter.empty:
            continue
        if values is None:
            remedy = f"List the values to try, as in {example}, or annotate it as a bool, Literal or Enum."
            raise refuse("no-domain", f"Parameter `{key}` of `{name}` has no domain.", remedy)
        if not values:
            remedy = "Give it at least one value. An iterator can serve only one domain."
            raise refuse("empty-domain", f"The domain of `{key}` in `{name}` is empty.", remedy)
        if len(values) > MAX_DOMAIN:
            message = f"The domain of `{key}` in `{name}` is endless, or has more than {MAX_DOMAIN:,} values."
            raise refuse("endless-domain", message, f"List the few values that matter, as in {example}.")
        domains[key] = _distinct(values)
    return domains


def _declared(domain: Any) -> list[Any] | None:
    if isinstance(domain, set | frozenset):  # sorted, since their order changes with the hash seed
        return sorted(domain, key=lambda value: (0, value) if type(value) is int else (1, canonical(encode(value))))
    if isinstance(domain, Interchangeable):
        return list(domain)
    return domain if isinstance(domain, list) else None if domain is None else enumerated(domain)


def hint_of(cls: type, mark: Mark, name: str) -> Any:
    """`Any` where there is no annotation, or it cannot be evaluated."""
    try:
        annotation = signature_of(mark.function).parameters[name].annotation
        namespace = inspect.unwrap(mark.function).__globals__
        nested = {name: value for name, value in vars(cls).items() if isinstance(value, type)}
        return Any if annotation is inspect.Parameter.empty else resolve(annotation, namespace, nested)
    except Exception:
        return Any


def _may_widen(domain: Any) -> bool:
    """A domain that is given as a type is whole, and interchangeable values must stay alike."""
    return isinstance(domain, list | set | frozenset)


def open_parameters(cls: type, mark: Mark, domains: dict[str, list[Any]]) -> dict[str, Any]:
    """The parameters whose domains may leave out a value that the code tells apart, each with its annotation."""

    def is_open(values: list[Any], hint: Any) -> bool:
        classes = {type(value) for value in values} - {bool, type(None)}
        members = sum(isinstance(value, Enum) for value in values)
        if all(issubclass(each, Enum) for each in classes):
            return members < sum(map(len, classes))  # type: ignore[arg-type]
        return len(enumerated(hint) or ()) != len(values)

    hints = {name: hint_of(cls, mark, name) for name, domain in mark.domains.items() if _may_widen(domain)}
    return {name: hint for name, hint in hints.items() if is_open(domains[name], hint)}


def widen(domains: dict[str, list[Any]], mark: Mark, added: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Added values come last, so that a witness keeps to the declared ones where it can."""
    wider = dict(domains)
    for name in (name for name in added if _may_widen(mark.domains.get(name))):
        known, classes = {canonical(encode(value)) for value in domains[name]}, set(map(type, domains[name]))
        wider[name] = domains[name] + [decode(each, classes) for each in added[name] if canonical(each) not in known]
    return wider


def fresh(value: Any) -> Any:
    """A copy of an argument that an action could change; the value itself if it cannot, or has an identity."""
    cls = type(value)
    if cls in (list, tuple):
        items = [fresh(item) for item in value]
        return value if cls is tuple and all(a is b for a, b in zip(items, value, strict=True)) else cls(items)
    if cls is dict:
        return {key: fresh(item) for key, item in value.items()}
    if cls in (set, bytearray):
        return cls(value)
    if is_dataclass(cls) and cls.__hash__ is None and hasattr(value, "__dict__"):
        made = object.__new__(cls)
        vars(made).update(fresh(vars(value)))
        return made
    return value
