"""Annotations that newer Pythons write, or evaluate late. Each test asks for the same result on every version."""

import sys
from pathlib import Path

from helpers import codes, found, in_process, witnesses

from polygraph import api
from polygraph.commands import COMMANDS
from polygraph.core.monitor import Monitor

POSTPONED = "from __future__ import annotations\n" * (sys.version_info < (3, 14))
UNIMPORTED = "import typing\nif typing.TYPE_CHECKING:\n    from decimal import Decimal\n"
ALIASES = """
from typing import Literal, TypeVar
from typing_extensions import TypeAliasType
K, V = TypeVar("K"), TypeVar("V")
Index = TypeAliasType("Index", dict[V, K], type_params=(K, V))
Maybe = TypeAliasType("Maybe", K | None, type_params=(K,))
"""


def probed(source):
    Path("subject.py").write_text(source)
    (subject,) = api.probe("subject.py::f", calls=200, repair_budget=0).functions
    return subject


def test_a_name_that_only_a_checker_imports_leaves_a_machines_other_annotations_in_force():
    source = """
import dataclasses, polygraph
@dataclasses.dataclass
class Till(polygraph.Machine):
    price: Decimal | None = None
    mode: typing.Literal["a", "b"] = "a"
    @polygraph.action
    def go(self, wrongly: bool) -> Decimal:
        self.mode = "c" if wrongly else "b"
"""
    Path("till.py").write_text(POSTPONED + UNIMPORTED + source)
    (subject,) = COMMANDS["check"].run(Monitor(), target="till.py").subjects
    assert found(subject) == {("type", "mode"): 1}
    assert "unchecked-annotation" in codes(subject)


def test_a_name_that_only_a_checker_imports_gives_a_function_its_inputs():
    subject = probed(POSTPONED + UNIMPORTED + "def f(n: int, d: Decimal) -> Decimal:\n    return d.is_nan() // n\n")
    assert witnesses(subject) == [("crash", "f(n=0, d=Decimal('0'))")]


def test_a_generic_alias_gives_domains_and_checks_fields_with_its_arguments(check):
    source = """
@dataclass
class Shelf(Machine):
    index: Index[Literal[1], str] = field(default_factory=dict)
    @action
    def put(self, n: Maybe[Literal[1]]):
        self.index["a"] = n
"""
    (finding,) = check(ALIASES + source).findings
    assert (finding.kind, finding.name) == ("type", "index")
    assert "None" in finding.message


def test_a_generic_alias_gives_a_function_inputs_of_its_arguments():
    source = "def f(index: Index[int, str]):\n    return [(k.upper(), v % 2) for k, v in index.items()]\n"
    subject = probed(ALIASES + source)
    assert subject.verdict == "clean"


def test_a_change_behind_an_alias_needs_a_migration(write):
    source = """
Mode = TypeAliasType("Mode", Literal["a", "b"])
@dataclass
class Dial(Machine):
    modes: tuple[Maybe[Mode], ...] = ()
    @action
    def turn(self):
        self.modes = ("b",)
"""
    old, new = write(ALIASES + source, "old.py"), write(ALIASES + source.replace('"b"', '"c"'), "new.py")
    assert "drafted the migration" in in_process("migrate", old, new).stdout
