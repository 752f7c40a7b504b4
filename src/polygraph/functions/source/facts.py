"""What one file says about names and calls. It depends on the file's text alone, so it can be cached."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from polygraph.functions.source.definitions import Definition

#: The steps of a reference that are no member's name.
CALLED, INSTANCE, ENTERED = "()", "<instance>", "<with>"
#: The member of a module that holds what was assigned to `module.exports`.
WHOLE = "="


class Reference(Struct, frozen=True, array_like=True, gc=False):
    """An expression, as far as it can be followed: where it starts, then each member taken or call made."""

    #: `name` is looked up from the scope `at`; `scope` is that scope itself; `super` is what its class inherits.
    #: `nothing` is None or null, which never decides what a variable holds.
    kind: Literal["name", "scope", "super", "import", "require", "builtin", "nothing", "unknown"]
    text: str = ""
    at: int = 0
    steps: tuple[str, ...] = ()
    #: From an annotation, which outweighs assignments.
    declared: bool = False

    def then(self, *steps: str) -> "Reference":
        return UNKNOWN if self.kind in ("unknown", "nothing") else replace(self, steps=(*self.steps, *steps))

    def as_annotation(self) -> "Reference":
        return replace(self.then(INSTANCE), declared=True)

    @property
    def last_name(self) -> str:
        return next((step for step in reversed(self.steps) if step != INSTANCE), self.text)


UNKNOWN, NOTHING = Reference("unknown"), Reference("nothing")
Bindings = dict[str, list[Reference]]


class Scope(Struct, array_like=True, gc=False):
    kind: Literal["module", "namespace", "class", "function", "object", "block"]
    parent: int = -1
    definition: Definition | None = None
    #: Variables, with everything that is assigned to each.
    names: Bindings = {}
    #: What only a dot reaches: fields, and JavaScript's methods, properties and exports.
    members: Bindings = {}
    #: Where further members come from: base classes, star imports and exports, spreads.
    bases: list[Reference] = []
    returns: list[Reference] = []
    is_getter: bool = False


class Call(Struct, frozen=True, array_like=True, gc=False):
    callee: Reference
    scope: int
    text: str
    #: Of the callee's last name. The column counts bytes, from 0.
    line: int
    column: int
    #: The bytes of the whole call.
    span: tuple[int, int]


class Import(Struct, frozen=True, array_like=True, gc=False):
    name: str
    line: int
    source: Reference


class SyntaxProblem(Struct, frozen=True, array_like=True, gc=False):
    line: int
    message: str
    source: str


class Facts(Struct, array_like=True):
    python: bool
    #: The module is first.
    scopes: list[Scope] = []
    calls: list[Call] = []
    imports: list[Import] = []
    problems: list[SyntaxProblem] = []
    #: Python's `__all__`, if it is a plain list.
    star_names: list[str] | None = None

    def owner(self, scope: int) -> int:
        """The innermost definition that holds a scope, or else the module."""
        while scope and self.scopes[scope].definition is None:
            scope = self.scopes[scope].parent
        return scope
