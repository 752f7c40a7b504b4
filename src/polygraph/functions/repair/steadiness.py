"""Patches for results that change from call to call: shared state, hashes, and the order of sets."""

from collections.abc import Iterator

from tree_sitter import Node

from polygraph.functions.probe.slicing import Piece
from polygraph.functions.repair.situation import (
    Candidate,
    Edit,
    RepairStrategy,
    Situation,
    Style,
    body_of,
    function_of,
    swap,
)
from polygraph.functions.source import syntax
from polygraph.functions.source.literals import is_iterator, named_constants

_ORDER_SHOWS = ("list", "tuple", "join", "enumerate", "iter", "min", "max", "sorted")


def _fresh_default(piece: Piece, style: Style) -> Iterator[tuple[Edit, ...]]:
    parameter, function = piece.node, function_of(piece.node)
    value, annotation = parameter.child_by_field_name("value"), parameter.child_by_field_name("type")
    if not (parameter.type.endswith("default_parameter") and value and function and body_of(function)):
        return
    name = syntax.text(parameter.child_by_field_name("name"))
    if check := style.before(body_of(function)[0], f"{name} is None", f"{name} = {syntax.text(value)}"):
        optional = f"{syntax.text(annotation)} | None"
        for written in (optional, style.quoted(optional)) if annotation else ("",):  # the second is for Python 3.9
            yield *swap(value, "None"), check, *(swap(annotation, written) if annotation else ())


def _in_python(node: Node, situation: Situation, style: Style) -> Iterator[tuple[Edit, ...]]:
    written, called, parent = syntax.text(node), syntax.call(node), node.parent
    name = syntax.text(called[0]) if called else ""
    if is_iterator(node) and not function_of(node):
        yield swap(node, f"tuple{written}" if node.type == "generator_expression" else f"tuple({written})")
    if called and name == "hash" and called[1]:
        inner = called[1][0]
        for text in (syntax.text(inner), f"repr({syntax.text(inner)})"):
            yield *swap(node, f"zlib.crc32({text}.encode())"), *style.importing("zlib")
    if called and name == "set" and called[1]:
        yield swap(called[0], "dict.fromkeys")
    if called and name.startswith("random.") and (seeds := [each for each in situation.arguments if "seed" in each]):
        yield swap(called[0], f"random.Random({seeds[0]}).{name[7:]}")
        if name == "random.Random":
            yield swap(node, f"random.Random({seeds[0]})")
    outer = syntax.call(parent.parent) if parent and parent.parent and parent.type == "argument_list" else None
    is_iterated = parent is not None and parent.type.startswith("for_") and parent.child_by_field_name("right") == node
    if outer and outer[1][:1] == [node] and syntax.text(outer[0]) == "list":
        yield swap(outer[0], "sorted")
    elif is_iterated or (outer and outer[1][:1] == [node] and syntax.last_name(outer[0]) in _ORDER_SHOWS):
        yield swap(node, f"sorted({written})")
    if called and (field := syntax.member(called[0])) and field[1] == "pop" and not called[1]:
        yield swap(node, f"min({syntax.text(field[0])})")


def _copies(node: Node, shared: dict[str, object], style: Style) -> Iterator[tuple[Edit, ...]]:
    """A module's list or dict is copied before it is changed."""
    written, parent = syntax.text(node), node.parent
    if (
        node.type == "identifier"
        and isinstance(shared.get(written), list | dict | set)
        and function_of(node)
        and parent
    ):
        spread = f"[...{written}]" if isinstance(shared[written], list) else f"{{ ...{written} }}"
        given, field = syntax.assignment(parent), syntax.member(parent)
        if (
            (given and given[2] == node)
            or parent.type in ("arguments", "assignment_pattern", "required_parameter")
            or syntax.links(parent)
            or (field and field[1] in ("sort", "reverse"))
        ):
            yield swap(node, f"{written}.copy()" if style.is_python else spread)


def _steady(situation: Situation) -> Iterator[Candidate]:
    if situation.failure.kind != "determinism":
        return
    shared = named_constants(situation.spec.document.root)
    for piece, node in situation.nodes():
        style = situation.style(piece.document)
        found = list(_copies(node, shared, style))
        if style.is_python:
            found += [
                *(_fresh_default(piece, style) if node == piece.node else ()),
                *_in_python(node, situation, style),
            ]
        elif node.type == "regex_flags":
            found.append(swap(node, syntax.text(node).replace("g", "").replace("y", "")))
        yield from (
            Candidate(piece.document, edits, "shared state or order", cost=1 + at / 100)
            for at, edits in enumerate(found)
        )


steadiness = RepairStrategy(_steady)
