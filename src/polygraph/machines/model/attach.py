"""Gives machines the rules that are not in their classes: those of `<stem>.rules.py`, and proposed expressions."""

import ast
import inspect
import linecache
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, new_class
from typing import Any

from polygraph.core.errors import Refusal, newer_format, suggest
from polygraph.core.evidence import Note
from polygraph.core.files import shown
from polygraph.core.rules import rules_file
from polygraph.execution.importing import import_refusal, replaced, source_of
from polygraph.execution.watchdog import Halt, guarded
from polygraph.machines.model import api, history
from polygraph.machines.model.api import MARKS, Machine, all_marks
from polygraph.machines.model.counters import needs_of, stops_for
from polygraph.machines.model.expressions import heading, outer_names, parsed
from polygraph.machines.model.source import PROPOSED, file_of, is_users, line_naming, locate, locate_error, refusal
from polygraph.machines.model.spec import FINDING_KINDS, marked_methods

FORMAT = 1
#: What a file of rules calls a reducer that is checked with no name.
DEFAULT = "default"
_ATTACHED = "__polygraph_written__"
Functions = dict[str, Callable[..., Any]]


@dataclass
class Attached:
    """What was added to the machine that is loaded."""

    #: For each file of rules: the names that its rules have in the check.
    written: dict[str, list[str]] = field(default_factory=dict)
    #: For each proposed rule, in order: its `name` in the check, or the `error` that kept it out.
    proposed: list[dict[str, str]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    #: The rules that were left out, since they name history and none is kept.
    of_history: list[str] = field(default_factory=list)

    def name_for(self, name: str, function: Any, is_taken: Callable[[str], bool]) -> str:
        """Of a rule from a file. If the machine has something of that name, both are kept."""
        own = _free(name, "written", is_taken)
        self.written.setdefault(shown(inspect.unwrap(function).__code__.co_filename), []).append(own)
        if own != name:
            message = f"The machine has a `{name}` of its own, so this rule is checked as `{own}`."
            self.notes.append(Note("rule-clash", message, locate(function), "Rename one of them."))
        return own


def with_written_rules(cls: type[Machine]) -> type[Machine]:
    """For a program that runs machines: `cls`, with the rules beside its file and the counters that they need.

    The class itself is changed, once. One with slots has no room for counters, and a subclass is returned.
    """
    attach_written([base for base in cls.__mro__ if issubclass(base, Machine)], Attached())
    return with_counters(cls)


def with_counters(cls: type[Machine]) -> type[Machine]:
    roles = {name: {mark.role for mark in marks} for name, marks in marked_methods(cls).items()}
    steps = {name for name, each in roles.items() if each & {"action", "reaction"}}
    needs = [need for name in roles if name not in steps for need in needs_of(inspect.getattr_static(cls, name), cls)]
    if (stops := stops_for(needs, steps)) and not cls.__dictoffset__:
        names = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.<locals>.{cls.__name__}"}
        cls = new_class(cls.__name__, (cls,), exec_body=lambda body: body.update(names))
    history.keep_counters(cls, stops)
    return cls


def loaded_machines() -> list[type[Machine]]:
    found = [Machine]
    for cls in found:
        found += [each for each in cls.__subclasses__() if each not in found]
    return [cls for cls in found if is_users(file_of(cls))]


def attach_written(classes: Sequence[type[Machine]], attached: Attached) -> None:
    for module in dict.fromkeys(sys.modules[cls.__module__] for cls in classes if is_users(file_of(cls))):
        if vars(module).get(_ATTACHED):
            continue
        file = Path(module.__file__ or "")
        machines = {name: cls for name, cls in vars(module).items() if isinstance(cls, type) and Machine in cls.__mro__}
        sections = written_beside(file, module)
        for name in sections.keys() - {*machines, DEFAULT}:
            message = f"These rules are for `{name}`, which is no machine of {file.name}."
            remedy = f"Mend the line, or remove its class. {suggest(name, machines)}"
            raise refusal("bad-rules", message, remedy, line_naming(str(rules_file(file)), name))
        for name in (name for name in sections if name in machines):
            for key, function in sections[name].items():
                cls = machines[name]
                if hasattr(function, MARKS):
                    setattr(cls, attached.name_for(key, function, _taken_in(cls)), function)
                elif _taken_in(cls)(key):
                    raise refusal("bad-rules", f"`{name}` has a `{key}` already.", "Rename this one.", locate(function))
                else:
                    setattr(cls, key, function)
        vars(module)[_ATTACHED] = True


def attach_proposed(cls: type[Machine], module: ModuleType, rules: Sequence[Mapping[str, str]], to: Attached) -> None:
    for name, function in proposed(Path(module.__file__ or ""), module, rules, to, _taken_in(cls)).items():
        setattr(cls, name, function)


def drop_rules(classes: Sequence[type[Machine]], *, only_of_history: bool = False) -> list[Any]:
    """They become ordinary methods, which other code may still call. Gives those methods."""
    dropped = []
    for cls, member in ((c, member) for c in classes for base in c.__mro__ for member in vars(base).values()):
        marks = getattr(member, MARKS, None)
        is_a_rule = isinstance(marks, tuple) and all(mark.role in FINDING_KINDS for mark in marks)
        if marks and is_a_rule and (not only_of_history or needs_of(member, cls)):
            all_marks[:] = [mark for mark in all_marks if mark not in marks]
            delattr(member, MARKS)
            dropped.append(member)
    return dropped


def written_beside(machine_file: Path, module: ModuleType) -> dict[str, Functions]:
    """By machine: the functions of its class in the file of rules. The module's names are in scope there."""
    file = rules_file(Path(os.path.abspath(machine_file)))
    if str(file) not in replaced and not os.path.lexists(file):
        return {}
    marked = len(all_marks)
    names = run_beside(file, module, machine_file.stem, "rules")
    if type(version := names.get("FORMAT")) is int and version > FORMAT:
        raise newer_format("file of rules", version, shown(file))
    if version != FORMAT:
        message = f"The file does not say `FORMAT = {FORMAT}`, which is the format of rules that this version reads."
        raise Refusal("bad-rules", message, "Add that line.", shown(file), 1)
    sections: dict[str, Functions] = {}
    for each in names.values():
        if isinstance(each, type) and each.__module__ == names["__name__"] and "machine" in vars(each):
            functions = {key: member for key, member in vars(each).items() if inspect.isfunction(member)}
            sections.setdefault(str(vars(each)["machine"]), {}).update(functions)
    found = [mark for functions in sections.values() for f in functions.values() for mark in getattr(f, MARKS, ())]
    for mark in (mark for mark in all_marks[marked:] if mark.function.__module__ == names["__name__"]):
        if mark.role not in FINDING_KINDS:
            message = f"A file of rules has no place for @{mark.role}."
            raise refusal("bad-rules", message, "Move it to the machine.", locate(mark.function))
        if mark not in found:
            remedy = 'Make it a method, with a name of its own, of a class that says `machine = "Name"`.'
            raise refusal("bad-rules", "This rule would never be judged.", remedy, locate(mark.function))
    return sections


def proposed(
    file: Path, module: ModuleType, rules: Sequence[Mapping[str, str]], to: Attached, is_taken: Callable[[str], bool]
) -> Functions:
    """Each rule has `role`, `name` and `expression`. They are compiled as a file that exists only in memory."""
    names, lines, roles = _scope(module, "proposed"), list[str](), dict[str, str]()
    for rule in rules:
        try:
            expression = parsed(rule["role"], rule["name"], rule["expression"])
            for name in (name for name in outer_names(rule["role"], expression) if name not in names):
                raise ValueError(f"the name `{name}` is not defined")
        except ValueError as error:
            to.proposed.append({"error": str(error)})
            continue
        roles[name := _free(rule["name"], "proposed", lambda name: name in roles or is_taken(name))] = rule["role"]
        to.proposed.append({"name": name})
        lines += [f"{heading(rule['role'], f'_rule_{len(roles)}')}\n", f"    return {ast.unparse(expression)}\n"]
    if not roles:
        return {}
    path, text = os.path.abspath(file.with_name(file.stem + PROPOSED)), "".join(lines)
    linecache.cache[path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], path)
    exec(compile(text, path, "exec", dont_inherit=True), names)
    return {name: getattr(api, role)(names[f"_rule_{n}"]) for n, (name, role) in enumerate(roles.items(), 1)}


def _scope(module: ModuleType, kind: str) -> dict[str, Any]:
    """The namespace of a module of its own, since what a module holds is known to be no part of any state."""
    made = sys.modules[f"{module.__name__}_{kind}_"] = ModuleType(f"{module.__name__}_{kind}_")
    vars(made).update(implies=api.implies, happened=history.happened, emitted=history.emitted)
    vars(made).update({name: value for name, value in vars(module).items() if not name.startswith("__")})
    return vars(made)


@guarded
def run_beside(file: Path, module: ModuleType, stem: str, kind: str, **given: Any) -> dict[str, Any]:
    """The names of a file of rules or of migrations, once it has run with the machine's names in scope."""
    names = _scope(module, kind)
    names.update(given)
    names.pop("FORMAT", None)
    names["__file__"] = str(file)
    # The file imports its machine by its stem, whatever name that was loaded under.
    other, sys.modules[stem] = sys.modules.get(stem), module
    try:
        exec(compile(source_of(file), file, "exec", dont_inherit=True), names)
    except (Refusal, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, Halt) and error.args[0] != "timeout":
            raise
        where = locate_error(error, own_code=True)
        refused = import_refusal(error, where.file or shown(file), where.line)
        if isinstance(error, ImportError) and error.name == module.__name__:
            refused.remedy = f"The machine no longer has that name. Mend the {kind} that use it."
        raise refused from None
    finally:
        sys.modules.update({stem: other}) if other else sys.modules.pop(stem)
    return names


def _taken_in(cls: type) -> Callable[[str], bool]:
    def family(each: type) -> Iterator[type]:
        yield each
        for child in list[type](each.__subclasses__()):
            yield from family(child)

    return lambda name: any(hasattr(each, name) for each in family(cls))


def _free(name: str, kind: str, is_taken: Callable[[str], bool]) -> str:
    own, count = name, 0
    while is_taken(own):
        count += 1
        own = f"{name} ({kind}{f' {count}' * (count > 1)})"
    return own
