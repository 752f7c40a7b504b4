"""The facts of a Python file."""

import re

from tree_sitter import Node

from polygraph.functions.source.definitions import decorators, parameter_nodes, pattern
from polygraph.functions.source.facts import ENTERED, INSTANCE, NOTHING, UNKNOWN, Import, Reference
from polygraph.functions.source.reader import Reader
from polygraph.functions.source.syntax import line, parts, text, walk

_LITERALS = {
    **dict.fromkeys(("string", "concatenated_string"), "str"),
    **dict.fromkeys(("list", "list_comprehension"), "list"),
    **dict.fromkeys(("dictionary", "dictionary_comprehension"), "dict"),
    **dict.fromkeys(("set", "set_comprehension"), "set"),
    "tuple": "tuple",
    "integer": "int",
    "float": "float",
    "true": "bool",
    "false": "bool",
}
_SPLATS = {"list_splat_pattern": "tuple", "dictionary_splat_pattern": "dict"}
_ALIASES = {"List": "list", "Dict": "dict", "Set": "set", "FrozenSet": "frozenset", "Tuple": "tuple"}
_WRAPPED = re.compile(r"(?:\w+\.)?(Optional|Annotated|Final|ClassVar|Union|[Tt]ype)\[(.*)\]")
_VAGUE = ("Any", "Callable", "object", "type", "Final", "TypeAlias", "None")


class PythonReader(Reader):
    def __init__(self, root: Node) -> None:
        super().__init__(root, python=True)
        #: By scope and name: where `global` or `nonlocal` sends assignments, and the class of a `self`.
        self._redirected: dict[tuple[int, str], int] = {}
        self._selves: dict[tuple[int, str], int] = {}

    def bind(self, scope: int, name: str, value: Reference) -> None:
        super().bind(self._redirected.get((scope, name), scope), name, value)

    def start(self, node: Node, scope: int) -> Reference | None:
        kind = node.type
        if kind == "identifier":
            return Reference("name", text(node), scope)
        if kind in _LITERALS:
            is_bytes = kind == "string" and "b" in text(node.child(0)).lower()
            return Reference("builtin", "bytes" if is_bytes else _LITERALS[kind], steps=(INSTANCE,))
        if kind == "lambda":
            return Reference("scope", at=self.scope_of(node, "function", scope))
        if kind == "call" and text(node.child_by_field_name("function")) == "super":
            owner = self._class_around(scope)
            return Reference("super", at=owner) if owner else UNKNOWN
        return NOTHING if kind == "none" else None

    def on_call(self, node: Node, scope: int) -> int:
        if callee := node.child_by_field_name("function"):
            # The grammar reads `[*f()]` as a call of `*f`.
            self.add_call(node, parts(callee)[0] if callee.type == "list_splat" else callee, scope)
        return scope

    def on_decorator(self, node: Node, scope: int) -> int:
        for callee in parts(node):
            if callee.type != "call":
                self.add_call(node, callee, scope)
        return scope

    def on_function_definition(self, node: Node, scope: int) -> None:
        inner, field = self.scope_of(node, "function", scope), node.child_by_field_name
        marks = decorators(node) if node.type != "lambda" else []
        if node.type != "lambda" and self.scopes[inner].definition and not {"setter", "deleter"} & set(marks):
            self.bind(scope, text(field("name")), Reference("scope", at=inner))
        self.scopes[inner].is_getter = any(mark.endswith("property") for mark in marks)
        for at, parameter in enumerate(parameter_nodes(node)):
            name = pattern(parameter)
            splat = _SPLATS.get(name.parent.type) if name.parent else None
            if splat:
                value = Reference("builtin", splat, steps=(INSTANCE,))
            elif at == 0 and self.scopes[scope].kind == "class" and "staticmethod" not in marks:
                on_class = "classmethod" in marks or text(field("name")) in ("__new__", "__init_subclass__")
                value = Reference("scope", at=scope, steps=() if on_class else (INSTANCE,), declared=True)
                self._selves[inner, text(name)] = scope
            else:
                value = self._annotation(text(parameter.child_by_field_name("type")), scope)
            self.bind(inner, text(name), value)
        if (returned := self._annotation(text(field("return_type")), scope)).declared:
            self.scopes[inner].returns.append(returned)
        elif node.type == "lambda":
            self.scopes[inner].returns.append(self.reference(field("body"), inner))
        self.queue([field("body")], inner)
        self.queue([field("parameters")], scope)

    on_lambda = on_function_definition

    def on_class_definition(self, node: Node, scope: int) -> None:
        inner, field = self.scope_of(node, "class", scope), node.child_by_field_name
        self.bind(scope, text(field("name")), Reference("scope", at=inner))
        for base in parts(field("superclasses")):
            if base.type != "keyword_argument":
                plain = base.child_by_field_name("value") if base.type == "subscript" else base
                self.scopes[inner].bases.append(self.reference(plain, scope))
        self.queue([field("body")], inner)
        self.queue([field("superclasses")], scope)

    def on_list_comprehension(self, node: Node, scope: int) -> int:
        return self.scope_of(node, "block", scope)

    on_set_comprehension = on_dictionary_comprehension = on_generator_expression = on_list_comprehension

    def on_assignment(self, node: Node, scope: int) -> int:
        left, right, hint = map(node.child_by_field_name, ("left", "right", "type"))
        if (declared := self._annotation(text(hint), scope)).declared:
            self._assign(left, declared, scope)
        self._assign(left, self.reference(right, scope), scope)
        if not scope and right is not None and text(left) == "__all__":
            plain = right.type in ("list", "tuple") and all(item.type == "string" for item in parts(right))
            self.facts.star_names = [text(item).strip("'\"") for item in parts(right)] if plain else None
        return scope

    def on_augmented_assignment(self, node: Node, scope: int) -> int:
        if not scope and text(node.child_by_field_name("left")) == "__all__":
            self.facts.star_names = None
        return scope

    def on_named_expression(self, node: Node, scope: int) -> int:
        self._assign(node.child_by_field_name("name"), self.reference(node, scope), self.enclosing(scope))
        return scope

    def on_for_statement(self, node: Node, scope: int) -> int:
        self._assign(node.child_by_field_name("left"), UNKNOWN, scope)
        return scope

    on_for_in_clause = on_for_statement

    def on_as_pattern(self, node: Node, scope: int) -> int:
        if targets := parts(node.child_by_field_name("alias")):
            caught = node.parent is not None and node.parent.type == "except_clause"
            value = self.reference(parts(node)[0], scope)
            self._assign(targets[0], value.then(INSTANCE) if caught else value.then(ENTERED), scope)
        return scope

    def on_case_pattern(self, node: Node, scope: int) -> None:
        for each in walk(node):
            names = parts(each)
            if each.type == "dotted_name" and each.parent is not None and each.parent.type != "class_pattern":
                self._assign(names[0] if len(names) == 1 else None, UNKNOWN, scope)
            elif each.type in ("as_pattern", "splat_pattern") and names:
                self._assign(names[-1], UNKNOWN, scope)

    def on_global_statement(self, node: Node, scope: int) -> None:
        self._redirected |= {(scope, text(name)): 0 for name in parts(node)}

    def on_nonlocal_statement(self, node: Node, scope: int) -> None:
        for name in map(text, parts(node)):
            outer = self.scopes[scope].parent
            while outer > 0 and (self.scopes[outer].kind == "class" or name not in self.scopes[outer].names):
                outer = self.scopes[outer].parent
            self._redirected[scope, name] = outer if outer > 0 else scope

    def on_import_statement(self, node: Node, scope: int) -> None:
        for each in node.children_by_field_name("name"):
            if alias := each.child_by_field_name("alias"):
                self.bind_import(scope, alias, Reference("import", text(each.child_by_field_name("name"))))
            else:
                top = text(each).partition(".")[0]
                self.bind(scope, top, Reference("import", top))
                self.facts.imports.append(Import(text(each), line(each), Reference("import", text(each))))

    def on_import_from_statement(self, node: Node, scope: int) -> None:
        module = Reference("import", "".join(text(node.child_by_field_name("module_name")).split()))
        for each in node.children_by_field_name("name"):
            source = module.then(text(each.child_by_field_name("name") or each))
            self.bind_import(scope, each.child_by_field_name("alias") or each, source)
        if any(child.type == "wildcard_import" for child in node.named_children):
            self.scopes[0].bases.insert(0, module)  # the last star import wins
            self.facts.imports.append(Import("*", line(node), module))

    def _assign(self, target: Node | None, value: Reference, scope: int) -> None:
        pending = [target] if target else []
        while pending:
            node = pending.pop()
            if node.type == "identifier":
                self.bind(scope, text(node), value)
            elif node.type == "attribute":
                owner = self._selves.get((self.enclosing(scope), text(node.child_by_field_name("object"))))
                if owner is not None:
                    self.attach(owner, text(node.child_by_field_name("attribute")), value)
            elif node.type != "subscript":
                pending, value = pending + parts(node), UNKNOWN

    def _class_around(self, scope: int) -> int:
        while scope and self.scopes[scope].kind != "class":
            scope = self.scopes[scope].parent
        return scope

    def _annotation(self, written: str, scope: int) -> Reference:
        """The one class that it names, perhaps beside None. It is read as text, since it may be quoted."""
        if not written:
            return UNKNOWN
        written, is_class = re.sub(r"[\s'\"]", "", written), False
        while True:
            written = re.sub(r"^None[|,]|[|,]None$", "", written)
            if not (wrapped := _WRAPPED.fullmatch(written)):
                break
            is_class |= wrapped[1].lower() == "type"
            written = wrapped[2].partition(",")[0] if wrapped[1] == "Annotated" else wrapped[2]
        plain = re.fullmatch(r"([\w.]+)(\[(?!.*\][|,][^\]]*$).*\]?)?", written)
        first, *rest = plain[1].split(".") if plain else ["Any"]
        last = rest[-1] if rest else first
        if last in _VAGUE:
            return UNKNOWN
        if last in _ALIASES and plain and plain[2]:
            return Reference("builtin", _ALIASES[last]).as_annotation()
        if last == "Self" and (owner := self._class_around(scope)):
            return Reference("scope", at=owner).as_annotation()
        named = Reference("name", first, scope, tuple(rest), declared=True)
        return named if is_class else named.as_annotation()
