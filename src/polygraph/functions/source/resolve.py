"""What a reference stands for, across files. Where that is not plain, the answer is None and never a guess."""

import builtins
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from polygraph.functions.source.facts import CALLED, ENTERED, INSTANCE, WHOLE, Facts, Reference, Scope
from polygraph.functions.source.library import Library
from polygraph.functions.source.modules import Modules

_PYTHON_BUILTINS = frozenset(dir(builtins)) - {"_"} | {"exit", "quit", "help"}
_SCRIPT_BUILTINS = frozenset(
    """AbortController AbortSignal AggregateError Array ArrayBuffer Atomics BigInt BigInt64Array BigUint64Array Blob
    Boolean Buffer DataView Date Error EvalError Event EventTarget FinalizationRegistry Float32Array Float64Array
    FormData Function Headers Int16Array Int32Array Int8Array Intl JSON Map Math Number Object Promise Proxy RangeError
    ReadableStream ReferenceError Reflect RegExp Request Response Set SharedArrayBuffer String Symbol SyntaxError
    TextDecoder TextEncoder TypeError URIError URL URLSearchParams Uint16Array Uint32Array Uint8Array Uint8ClampedArray
    WeakMap WeakRef WeakSet WebAssembly WritableStream atob btoa clearImmediate clearInterval clearTimeout console
    crypto decodeURI decodeURIComponent document encodeURI encodeURIComponent eval fetch globalThis isFinite isNaN
    navigator parseFloat parseInt performance process queueMicrotask require setImmediate setInterval setTimeout
    structuredClone window""".split()  # noqa: SIM905
)
_PLAIN_TYPES = frozenset({"str", "bytes", "bytearray", "int", "float", "list", "dict", "set", "frozenset", "tuple"})
_MOST_DEPTH = 60


class Place(NamedTuple):
    """A module, class, function or object of the project."""

    file: Path
    scope: int = 0
    view: Literal["itself", "instance", "super"] = "itself"


class Outside(NamedTuple):
    kind: Literal["builtin", "external"]
    name: str


Value = Place | Outside | None


class Resolver:
    def __init__(self, library: Library, root: Path) -> None:
        self._library, self._modules = library, Modules(root)
        self._values: dict[tuple[Path, Reference], Value] = {}
        self._members: dict[tuple[Place, str], Value] = {}
        self._lineages: dict[Place, list[Value]] = {}
        #: The questions being answered, so that a cycle ends.
        self._open: set[object] = set()

    def scope(self, place: Place) -> Scope:
        return self._facts(place.file).scopes[place.scope]

    def value(self, file: Path, reference: Reference) -> Value:
        if reference.kind in ("unknown", "nothing"):
            return None
        asked = (file, reference)
        if asked in self._values:
            return self._values[asked]
        if asked in self._open or len(self._open) > _MOST_DEPTH:
            return None
        self._open.add(asked)
        try:
            found = self._start(file, reference)
            for step in reference.steps:
                found = self._step(found, step)
        finally:
            self._open.remove(asked)
        self._values[asked] = found
        return found

    def called(self, file: Path, callee: Reference) -> list[Place] | Outside | None:
        """What a call runs: a function, or a class and then its constructors."""
        found = self.value(file, callee)
        if found is None and not self._facts(file).python and callee.last_name in ("call", "apply"):
            found = self.value(file, Reference(callee.kind, callee.text, callee.at, callee.steps[:-1]))
        if isinstance(found, Place) and found.view == "super":
            found = Outside("builtin", "super") if self._facts(file).python else next(iter(self._bases(found)), None)
        elif isinstance(found, Place) and found.view == "instance":
            found = self.member(found, "__call__")
        if not isinstance(found, Place):
            return found
        return [found, *self.constructors(found)] if self.scope(found).definition else None

    def constructors(self, place: Place) -> list[Place]:
        if self.scope(place).kind != "class":
            return []
        names = ("__new__", "__init__", "__post_init__") if self._facts(place.file).python else ("constructor",)
        found = (self.member(place, name) for name in names)
        return [each for each in found if isinstance(each, Place) and self.scope(each).definition]

    def member(self, owner: Place, name: str) -> Value:
        asked = (owner, name)
        if asked in self._members:
            return self._members[asked]
        if asked in self._open or len(self._open) > _MOST_DEPTH:
            return None
        self._open.add(asked)
        try:
            found = self._of_module(owner.file, name) if not owner.scope else self._of_class(owner, name)
        finally:
            self._open.remove(asked)
        self._members[asked] = found
        return found

    def module(self, file: Path, reference: Reference) -> Path | None:
        """The project's file that an import names."""
        return self._modules.find(file, reference.text, python=self._facts(file).python)

    def variable_home(self, file: Path, imported: Reference) -> Path | None:
        """The module that an import names, if that has such a variable of its own, whatever it holds."""
        if not imported.steps or (module := self.module(file, imported)) is None:
            return None
        facts = self._facts(module)
        held = (facts.scopes[0].names if facts.python else facts.scopes[0].members).get(imported.steps[0], [])
        return module if any(reference.kind != "import" for reference in held) else None

    def _facts(self, file: Path) -> Facts:
        return self._library.facts(file)

    def _start(self, file: Path, reference: Reference) -> Value:
        kind, text = reference.kind, reference.text
        if kind == "name":
            return self._lookup(file, reference.at, text)
        if kind in ("scope", "super"):
            return Place(file, reference.at, "super" if kind == "super" else "itself")
        if kind == "builtin":
            return Outside("builtin", text)
        if (module := self.module(file, reference)) is None:
            return None if text.startswith(".") else Outside("external", text)
        whole = self._facts(module).scopes[0].members.get(WHOLE) if kind == "require" else None
        # `module.exports = f` may be followed by `module.exports.g = g`, so a member is asked of the module.
        takes_member = reference.steps and reference.steps[0] not in (CALLED, INSTANCE)
        return self._agreed(module, whole) if whole and not takes_member else Place(module)

    def _lookup(self, file: Path, start: int, name: str) -> Value:
        facts, at = self._facts(file), start
        while at >= 0:
            scope = facts.scopes[at]
            if name in scope.names and not (facts.python and scope.kind == "class" and at != start):
                return self._agreed(file, scope.names[name])
            at = scope.parent
        if not facts.python:
            if name in ("exports", "module"):
                return Place(file) if name == "exports" else Outside("builtin", name)
            return Outside("builtin", name) if name in _SCRIPT_BUILTINS else None
        found = self._starred(file, name)
        if found is None and name in _PYTHON_BUILTINS:
            return Outside("builtin", name)
        outside = [base for base in self._bases(Place(file)) if isinstance(base, Outside)]
        return found or (Outside("external", f"{outside[0].name}.{name}") if len(outside) == 1 else None)

    def _agreed(self, file: Path, references: list[Reference]) -> Value:
        """What a variable holds: what it is declared or defined as, or else what every assignment gives it."""
        for reference in references:
            if reference.declared and (found := self.value(file, reference)):
                return found
        scopes = self._facts(file).scopes
        defined = [r for r in references if r.kind == "scope" and not r.steps and scopes[r.at].definition]
        if defined:
            return Place(file, defined[-1].at)
        given = [r for r in references if r.kind != "nothing" and not r.declared]
        values = [self.value(file, reference) for reference in given]
        if all(r.kind in ("import", "require") for r in given):  # an import and its fallback
            return min(filter(None, values), key=lambda value: isinstance(value, Outside), default=None)
        return values[0] if len(set(values)) == 1 else None

    def _step(self, value: Value, step: str) -> Value:
        if isinstance(value, Outside):
            return _outside_step(value, step)
        if value is None:
            return None
        scope = self.scope(value)
        if step == INSTANCE or (step == CALLED and scope.kind == "class" and value.view == "itself"):
            is_type = scope.kind == "class" or not self._facts(value.file).python
            return value._replace(view="instance") if is_type and value.view == "itself" else None
        if step == CALLED:
            return self._agreed(value.file, scope.returns) if value.view == "itself" else None
        if step == ENTERED:
            return self._step(self._step(value, "__enter__") or self._step(value, "__aenter__"), CALLED)
        if step == "prototype" and not self._facts(value.file).python:
            return value._replace(view="instance")
        found = self.member(value, step)
        return self._step(found, CALLED) if isinstance(found, Place) and self.scope(found).is_getter else found

    def _of_module(self, file: Path, name: str) -> Value:
        facts = self._facts(file)
        scope = facts.scopes[0]
        if facts.python:
            # In a package's `__init__`, `from . import part` binds the name that it is asking for.
            given = [r for r in scope.names.get(name, ()) if r.steps != (name,) or self.module(file, r) != file]
            found = self._agreed(file, given) if given else self._starred(file, name)
            part = self._modules.submodule(file, name) if found is None else None
            return Place(part) if part else found
        if name in scope.members:
            return self._agreed(file, scope.members[name])
        if WHOLE in scope.members:
            whole = self._agreed(file, scope.members[WHOLE])
            return whole if name == "default" else self._step(whole, name)
        return Place(file) if name == "default" else self._starred(file, name)

    def _starred(self, file: Path, name: str) -> Value:
        """Searched without `member`, so that modules that star-import each other give the same answer in any order."""
        python, seen, pending = self._facts(file).python, {file}, [file]
        while pending:
            current = pending.pop(0)
            for base in self._facts(current).scopes[0].bases:
                if (module := self.module(current, base)) is None or module in seen:
                    continue
                seen.add(module)
                facts = self._facts(module)
                if python and (name[0] == "_" if facts.star_names is None else name not in facts.star_names):
                    continue
                if name in (facts.scopes[0].names if python else facts.scopes[0].members):
                    return self.member(Place(module), name)
                pending.append(module)
        return None

    def _of_class(self, owner: Place, name: str) -> Value:
        lineage = self._lineage(owner._replace(view="itself"))[owner.view == "super" :]
        for place in lineage:
            if isinstance(place, Place) and not place.scope and (found := self.member(place, name)):
                return found
            if isinstance(place, Place) and place.scope:
                scope = self.scope(place)
                own = scope.names.get(name, []) if scope.kind in ("class", "namespace") else []
                if given := own + scope.members.get(name, []):
                    return self._agreed(place.file, given)
        if None in lineage:
            return None
        for base in (base for base in lineage if isinstance(base, Outside)):
            known = getattr(builtins, base.name, None) if base.kind == "builtin" else None
            if hasattr(known, name) if known else base.name.rpartition(".")[2] not in ("ABC", "Generic", "Protocol"):
                return Outside(base.kind, f"{base.name}.{name}")
        return Outside("builtin", f"object.{name}") if hasattr(object, name) else None

    def _bases(self, place: Place) -> Iterator[Value]:
        return (self.value(place.file, base) for base in self.scope(place).bases)

    def _lineage(self, place: Place) -> list[Value]:
        """It and its ancestors, in the order in which they are searched. A shared base comes after all its heirs."""
        if place in self._lineages:
            return self._lineages[place]
        if place in self._open or len(self._open) > _MOST_DEPTH:
            return [None]
        self._open.add(place)
        try:
            found: list[Value] = [place]
            for base in self._bases(place) if place.scope else ():
                found += self._lineage(base._replace(view="itself")) if isinstance(base, Place) else [base]
        finally:
            self._open.remove(place)
        self._lineages[place] = list(dict.fromkeys(reversed(found)))[::-1]
        return self._lineages[place]


def _outside_step(value: Outside, step: str) -> Value:
    if step in (INSTANCE, ENTERED):
        return value
    if step != CALLED:
        return value if step == "default" else Outside(value.kind, f"{value.name}.{step}")
    # Any other outside function may hand back one of the project's own objects.
    if value.kind == "builtin" and value.name in ("open", "sorted"):
        return Outside("builtin", "file" if value.name == "open" else "list")
    if value.kind == "builtin" and value.name.startswith(("str.", "String.", "bytes.")):
        return Outside("builtin", f"{value.name}()")
    is_class = value.name in _PLAIN_TYPES or value.name.rpartition(".")[2][:1].isupper()
    return value if is_class and not value.name.endswith(("TypeVar", "NewType")) else None
