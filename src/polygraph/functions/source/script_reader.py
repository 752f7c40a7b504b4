"""The facts of a JavaScript or TypeScript file."""

from tree_sitter import Node

from polygraph.functions.source.definitions import CLASSES, FIELDS, key, parameter_nodes, pattern
from polygraph.functions.source.facts import INSTANCE, NOTHING, UNKNOWN, WHOLE, Facts, Import, Reference
from polygraph.functions.source.reader import Reader
from polygraph.functions.source.syntax import FUNCTIONS, bare, line, parts, text

_LITERALS = {
    **dict.fromkeys(("string", "template_string"), "String"),
    **dict.fromkeys(("array", "array_type", "tuple_type"), "Array"),
    "regex": "RegExp",
    "number": "Number",
    "true": "Boolean",
    "false": "Boolean",
}
_DECLARATIONS = ("function_declaration", "generator_function_declaration", "class_declaration")
_MODULE = Reference("scope", at=0)


class ScriptReader(Reader):
    def __init__(self, root: Node) -> None:
        super().__init__(root, python=False)
        #: What `this` is, in each scope that has its own.
        self._this: dict[int, Reference] = {0: UNKNOWN}
        #: Targets and values. They are bound last, since declarations are hoisted.
        self._assigned: list[tuple[Reference, Reference]] = []

    def read(self) -> Facts:
        super().read()
        for target, value in self._assigned:
            self._settle(target, value)
        return self.facts

    def start(self, node: Node, scope: int) -> Reference | None:
        kind = node.type
        if kind in ("identifier", "shorthand_property_identifier"):
            return Reference("name", text(node), scope)
        if kind in ("this", "super"):
            while scope not in self._this:
                scope = self.scopes[scope].parent
            this = self._this[scope]
            return Reference("super", at=this.at) if kind == "super" and this.kind == "scope" else this
        if kind in _LITERALS:
            return Reference("builtin", _LITERALS[kind], steps=(INSTANCE,))
        if kind in FUNCTIONS or kind in CLASSES or kind == "object":
            opened = "function" if kind in FUNCTIONS else "class" if kind in CLASSES else "object"
            return Reference("scope", at=self.scope_of(node, opened, scope))
        if kind == "call_expression" and (callee := node.child(0)) and callee.type in ("identifier", "import"):
            given = parts(node.child_by_field_name("arguments")) if text(callee) in ("require", "import") else []
            if given and given[0].type == "string":
                return Reference("import" if callee.type == "import" else "require", text(given[0])[1:-1])
        if kind == "call_expression" and text(node.child(0)) == "Object.create":
            return Reference("scope", at=self.scope_of(node, "object", scope))
        if kind == "import":
            return Reference("builtin", "import")
        return NOTHING if kind in ("null", "undefined") else None

    def on_call_expression(self, node: Node, scope: int) -> int:
        callee = node.child_by_field_name("function") or node.child_by_field_name("constructor")
        if callee is not None:
            self.add_call(node, callee, scope)
        if (loaded := self.start(node, scope)) is not None and loaded.kind == "scope":
            prototype = parts(node.child_by_field_name("arguments"))[:1]
            self.scopes[loaded.at].bases += [self.reference(each, scope) for each in prototype]
        elif loaded is not None:
            self.facts.imports.append(Import(loaded.text, line(node), loaded))
        return scope

    on_new_expression = on_call_expression

    def on_jsx_opening_element(self, node: Node, scope: int) -> int:
        name = node.child_by_field_name("name")
        if name is not None and (name.type == "member_expression" or text(name)[:1].isupper()):
            self.add_call(node, name, scope)
        return scope

    on_jsx_self_closing_element = on_jsx_opening_element

    def on_function_declaration(self, node: Node, scope: int) -> int:
        inner, field = self.scope_of(node, "function", scope), node.child_by_field_name
        itself = Reference("scope", at=inner)
        if node.type == "method_definition":
            self._method(node, inner, scope)
        elif name := text(field("name")):
            self.bind(scope if node.type in _DECLARATIONS else inner, name, itself)
        if node.type != "arrow_function":
            self._this.setdefault(inner, itself.then(INSTANCE) if node.type in _DECLARATIONS else UNKNOWN)
        for parameter in parameter_nodes(node):
            name_node, value = pattern(parameter), self._annotation(parameter.child_by_field_name("type"), scope)
            self._declare(name_node, value, inner)
            if any(child.type in ("accessibility_modifier", "readonly") for child in parameter.children):
                self.attach(scope, text(name_node), value)
        if (returned := self._annotation(field("return_type"), scope)).declared:
            self.scopes[inner].returns.append(returned)
        if (body := field("body")) and body.type != "statement_block":
            self.scopes[inner].returns.append(self.reference(body, inner))
        return inner

    on_generator_function_declaration = on_function_expression = on_function_declaration
    on_generator_function = on_arrow_function = on_method_definition = on_function_declaration

    def _method(self, node: Node, inner: int, owner: int) -> None:
        marks = {child.type for child in node.children}
        self.scopes[inner].is_getter = "get" in marks
        self._this[inner] = Reference("scope", at=owner, steps=() if "static" in marks else (INSTANCE,))
        if "set" not in marks:
            self.attach(owner, key(node), Reference("scope", at=inner))

    def on_class(self, node: Node, scope: int) -> int:
        inner = self.scope_of(node, "class", scope)
        self._this[inner] = Reference("scope", at=inner, steps=(INSTANCE,))
        if name := text(node.child_by_field_name("name")):
            self.bind(inner if node.type == "class" else scope, name, Reference("scope", at=inner))
        for heritage in (child for child in node.named_children if child.type == "class_heritage"):
            for base in parts(heritage):
                if base.type != "implements_clause":
                    named = base.child_by_field_name("value") if base.type == "extends_clause" else base
                    self.scopes[inner].bases.append(self.reference(named, scope))
        return inner

    on_class_declaration = on_abstract_class_declaration = on_class

    def on_object(self, node: Node, scope: int) -> int:
        return self.scope_of(node, "object", scope)

    def on_pair(self, node: Node, scope: int) -> int:
        """Also a class's field."""
        if (declared := self._annotation(node.child_by_field_name("type"), scope)).declared:
            self.attach(scope, key(node), declared)
        if (written := node.child_by_field_name("value")) is not None:
            self.attach(scope, key(node), value := self.reference(written, scope))
            self._give_this(written, value, Reference("scope", at=scope, steps=(INSTANCE,)))
        elif node.type in FIELDS:
            self.attach(scope, key(node), NOTHING)
        return scope

    on_field_definition = on_public_field_definition = on_pair

    def on_shorthand_property_identifier(self, node: Node, scope: int) -> None:
        self.attach(scope, text(node), self.reference(node, scope))

    def on_spread_element(self, node: Node, scope: int) -> int:
        if self.scopes[scope].kind == "object" and node.parent is not None and node.parent.type == "object":
            self.scopes[scope].bases[:0] = [self.reference(value, scope) for value in parts(node)]
        return scope

    def on_statement_block(self, node: Node, scope: int) -> int:
        declares = any(child.type.endswith("_declaration") for child in node.named_children)
        return self.scope_of(node, "block", scope) if declares else scope

    def on_for_statement(self, node: Node, scope: int) -> int:
        inner = self.scope_of(node, "block", scope)
        if declared := node.child_by_field_name("parameter") or node.child_by_field_name("left"):
            self._declare(declared, UNKNOWN, inner)
        return inner

    on_for_in_statement = on_catch_clause = on_switch_body = on_for_statement

    def on_internal_module(self, node: Node, scope: int) -> None:
        inner = self.scope_of(node, "namespace", scope)
        self.bind(scope, key(node), Reference("scope", at=inner))
        self.queue(parts(node.child_by_field_name("body")), inner)

    def on_variable_declarator(self, node: Node, scope: int) -> int:
        hoisted = node.parent is not None and node.parent.type == "variable_declaration"
        home, (name, value, hint) = scope, map(node.child_by_field_name, ("name", "value", "type"))
        if name is not None:
            home = self.enclosing(scope) if hoisted else scope
            if (declared := self._annotation(hint, scope)).declared:
                self._declare(name, declared, home)
            self._declare(name, self.reference(value, scope) if value else NOTHING, home)
        return scope

    def on_assignment_expression(self, node: Node, scope: int) -> int:
        left, right = node.child_by_field_name("left"), node.child_by_field_name("right")
        target, value = self.reference(left, scope), self.reference(right, scope)
        if right is not None and target.kind in ("name", "scope"):
            self._assigned.append((target, value))
            if target.steps:
                owner = Reference(target.kind, target.text, target.at, target.steps[:-1])
                self._give_this(right, value, _MODULE if _exported_as(target) not in (None, WHOLE) else owner)
        return scope

    def on_import_statement(self, node: Node, scope: int) -> None:
        module = Reference("import", text(node.child_by_field_name("source"))[1:-1])
        clauses = [part for part in parts(node) if part.type in ("import_clause", "import_require_clause")]
        if not clauses:
            self.facts.imports.append(Import(module.text, line(node), module))
        for clause in clauses:
            source = clause.child_by_field_name("source")
            for part in parts(clause):
                if part.type == "identifier":
                    value = Reference("require", text(source)[1:-1]) if source else module.then("default")
                    self.bind_import(scope, part, value)
                for each in parts(part) if part.type in ("namespace_import", "named_imports") else ():
                    name = each.child_by_field_name("alias") or each.child_by_field_name("name") or each
                    self.bind_import(scope, name, module if each is name else module.then(key(each)))

    def on_export_statement(self, node: Node, scope: int) -> int:
        source, declaration = node.child_by_field_name("source"), node.child_by_field_name("declaration")
        module = Reference("import", text(source)[1:-1]) if source else None
        marks = {child.type for child in node.children}
        if module:
            self.facts.imports.append(Import(module.text, line(node), module))
            self.scopes[scope].bases += [module] * ("*" in marks)
        if declaration is not None:
            targets = [each.child_by_field_name("name") for each in (declaration, *parts(declaration))]
            targets = (
                targets[1:] if declaration.type in ("lexical_declaration", "variable_declaration") else targets[:1]
            )
            for name, _ in (bound for target in targets if target for bound in _bound(target, UNKNOWN)):
                self.attach(
                    scope, "default" if "default" in marks else text(name), Reference("name", text(name), scope)
                )
        elif marks & {"default", "="} and parts(node):
            self.attach(scope, WHOLE if "=" in marks else "default", self.reference(parts(node)[-1], scope))
        for clause in parts(node):
            for each in parts(clause) if clause.type in ("export_clause", "namespace_export") else ():
                if clause.type == "export_clause":
                    value = module.then(key(each)) if module else Reference("name", key(each), scope)
                    self.attach(scope, text(each.child_by_field_name("alias")).strip("'\"") or key(each), value)
                elif module:
                    self.attach(scope, text(each), module)
        return scope

    def _declare(self, target: Node, value: Reference, scope: int) -> None:
        for name, part in _bound(target, value):
            self.bind(scope, text(name), part)

    def _give_this(self, written: Node, value: Reference, this: Reference) -> None:
        if value.kind == "scope" and bare(written).type in ("function_expression", "generator_function"):
            self._this[value.at] = this

    def _settle(self, target: Reference, value: Reference) -> None:
        """Record `name = value`, `owner.name = value` or `Owner.prototype.name = value`."""
        steps = [step for step in target.steps if step not in ("prototype", INSTANCE)]
        home: int | None = target.at
        if target.kind == "name":
            home = self._declaring(target.text, target.at)
            if home is None and (name := _exported_as(target)):
                self.attach(0, name, value)
            if home is None:
                return
            if not target.steps:
                self.bind(home, target.text, value)
                return
            held = self.scopes[home].names[target.text][0]
            home = held.at if held.kind == "scope" and not held.steps else 0 if _exported_as(held) == WHOLE else None
        if home is not None and len(steps) == 1:
            self.attach(home, steps[0], value)
        elif home is not None and target.steps == ("prototype",):
            self.scopes[home].bases.append(value)

    def _declaring(self, name: str, scope: int) -> int | None:
        while scope >= 0 and name not in self.scopes[scope].names:
            scope = self.scopes[scope].parent
        return scope if scope >= 0 else None

    def _annotation(self, node: Node | None, scope: int) -> Reference:
        """The one class that it names, perhaps beside null or in a promise."""
        while node is not None:
            inner = [part for part in parts(node) if text(part) not in ("null", "undefined")]
            if node.type in ("type_identifier", "nested_type_identifier"):
                first, *rest = text(node).split(".")
                return Reference("name", first, scope, tuple(rest)).as_annotation()
            if node.type in _LITERALS or text(node) in ("string", "number", "boolean"):
                return Reference("builtin", _LITERALS.get(node.type, text(node).capitalize())).as_annotation()
            if node.type == "generic_type":
                node = inner[-1] if text(inner[0]) in ("Promise", "Readonly") else inner[0]
            elif node.type in (
                "type_annotation",
                "union_type",
                "parenthesized_type",
                "type_arguments",
                "readonly_type",
            ):
                node = inner[0] if len(inner) == 1 else None
            else:
                break
        return UNKNOWN


def _exported_as(target: Reference) -> str | None:
    """The export that an assignment to this sets, in CommonJS."""
    path = (target.text, *target.steps) if target.kind == "name" else ()
    if path == ("module", "exports"):
        return WHOLE
    return path[-1] if path[:-1] in (("exports",), ("module", "exports")) else None


def _bound(target: Node, whole: Reference) -> list[tuple[Node, Reference]]:
    """The names in a pattern, each with its part of the value."""
    found, pending = [], [(target, whole)]
    while pending:
        node, value = pending.pop()
        field = node.child_by_field_name
        if node.type in ("identifier", "type_identifier"):
            found.append((node, value))
        elif node.type == "shorthand_property_identifier_pattern":
            found.append((node, value.then(text(node))))
        elif node.type == "pair_pattern" and (inner := field("value")):
            pending.append((inner, value.then(key(node))))
        elif node.type.endswith("assignment_pattern") and (inner := field("left")):
            pending.append((inner, value))
        elif node.type.endswith("_pattern"):
            pending += [(part, value if node.type == "object_pattern" else UNKNOWN) for part in parts(node)]
    return found
