"""Whether a machine might behave differently under another hash seed, judged from its code and its states.

This only decides how many seeds are tried, and whether sets are tried in other orders. Two seeds always are.
"""

import dis
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from polygraph.machines.model.source import code_of, file_of, is_users
from polygraph.machines.model.spec import Spec
from polygraph.machines.state.snapshot import Snapshots

_CALLABLES = (FunctionType, property, staticmethod, classmethod)
_MAKES_SETS = ({"set", "frozenset"}, ("BUILD_SET",))
_SHOWS_ORDER = (
    {
        "pop",
        "next",
        "iter",
        "list",
        "tuple",
        "join",
        "str",
        "repr",
        "enumerate",
        "zip",
        "extend",
        "min",
        "max",
        "deque",
    },
    ("GET_ITER", "UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "FORMAT_VALUE", "FORMAT_SIMPLE", "CALL_FUNCTION_EX"),
)


def _acting_code(spec: Spec, module: ModuleType) -> Iterator[CodeType]:
    """The project's functions within easy reach of the machine, other than its rules."""
    rules = [call.function for call in spec.calls if call.role != "action"]
    classes = [*spec.cls.__mro__, *(value for value in vars(module).values() if isinstance(value, type))]
    members = [*vars(module).values(), *(m for cls in classes if is_users(file_of(cls)) for m in vars(cls).values())]
    pending: list[Any] = [code_of(m) for m in members if isinstance(m, _CALLABLES) and all(m is not r for r in rules)]
    while pending:
        if isinstance(code := pending.pop(), CodeType) and is_users(code.co_filename):
            yield code
            pending += code.co_consts


def _has(codes: list[CodeType], signs: tuple[set[str], tuple[str, ...]]) -> bool:
    operations = {dis.opmap.get(name) for name in signs[1]}
    return any(signs[0].intersection(code.co_names) or operations.intersection(code.co_code[::2]) for code in codes)


def _is_seeded_set(value: object) -> bool:
    return isinstance(value, set | frozenset) and len(value) > 1 and any(type(member) is not int for member in value)


def _wraps_objects(spec: Spec, snapshots: Snapshots) -> bool:
    return any(kind.cls not in (None, spec.cls) for kind, _, _ in snapshots.nodes.listed)


def may_show_order(spec: Spec, module: ModuleType, snapshots: Snapshots) -> bool:
    """Whether the order of a set in the state could matter. Most rules loop, and so only what they call counts."""
    if all(kind.ordered or len(members) < 2 for kind, _, members in snapshots.nodes.listed):
        return False
    rules = [code for call in spec.calls if call.role != "action" and (code := code_of(call.function))]
    acting = list(_acting_code(spec, module))
    return _has(acting, _SHOWS_ORDER) or _has(rules, (_SHOWS_ORDER[0], ())) or _wraps_objects(spec, snapshots)


def may_depend_on_hashes(spec: Spec, module: ModuleType, snapshots: Snapshots) -> bool:
    codes, atoms = list(_acting_code(spec, module)), snapshots.atoms.values
    if _has(codes, ({"hash"}, ())):
        return True
    constants = (*atoms, *vars(module).values(), *(constant for code in codes for constant in code.co_consts))
    holds_sets = any(map(_is_seeded_set, constants)) or any(
        not kind.ordered and len(members) > 1 and any(m < 0 or type(atoms[m]) is not int for m in members)
        for kind, _, members in snapshots.nodes.listed
    )
    wraps_objects = _wraps_objects(spec, snapshots)
    return (holds_sets and wraps_objects) or ((holds_sets or _has(codes, _MAKES_SETS)) and _has(codes, _SHOWS_ORDER))
