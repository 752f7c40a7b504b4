"""A project's modules, as parsed: what each declares, imports and exports."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tree_sitter import Node

from polygraph.core.errors import Refusal
from polygraph.core.files import read_text
from polygraph.execution.javascript import is_es_module
from polygraph.functions.languages.javascript.literals import literal
from polygraph.functions.source import syntax
from polygraph.functions.source.modules import Modules
from polygraph.functions.source.syntax import parts, text

CLASSES = ("class_declaration", "abstract_class_declaration", "class")
TYPES = ("interface_declaration", "type_alias_declaration")
_MOST_FILES = 300
_LOCATORS = (b"import.meta", b"__dirname", b"__filename")
_PATTERN_NAMES = ("identifier", "shorthand_property_identifier_pattern")


def field(node: Node | None, *names: str) -> Node | None:
    """The first of these fields that it has."""
    return next((found for name in names if node and (found := node.child_by_field_name(name))), None)


def has(node: Node, keyword: str) -> bool:
    return any(child.type == keyword and not child.is_named for child in node.children)


def key(node: Node | None) -> str:
    """A property's name, quoted or not."""
    return str(found[0]) if node and node.type == "string" and (found := literal(node)) else text(node)


def bound(pattern: Node | None) -> Iterator[str]:
    """The variables that a pattern declares."""
    if pattern is None:
        return
    if pattern.type in _PATTERN_NAMES:
        yield text(pattern)
    elif pattern.type.endswith(("_pattern", "_parameter", "_parameters")):
        inner = field(pattern, "value") if pattern.type == "pair_pattern" else field(pattern, "pattern", "left")
        for part in [inner] if inner else parts(pattern):
            yield from bound(part)


class Module:
    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        self.source = source
        self.grammar = syntax.grammar_of(path) or "javascript"
        self.root = syntax.parse(source, self.grammar).root_node
        #: Top-level declarations by name. Interfaces merge and functions are overloaded, so each is a list.
        self.declared: dict[str, list[Node]] = {}
        #: The specifier and the exported name (`*` for the whole module), by local name.
        self.imports: dict[str, tuple[str, str]] = {}
        #: The local name, or a specifier and a name there, by exported name.
        self.exports: dict[str, str | tuple[str, str]] = {}
        self.stars: list[str] = []
        self.specifiers: list[str] = []
        self.has_jsx = False
        #: Each `import.meta`, `__dirname` and `__filename`.
        self.locators: list[Node] = []
        for statement in parts(self.root):
            self._statement(statement)
        self._scan()

    @property
    def esm(self) -> bool:
        written = any(node.type in ("import_statement", "export_statement") for node in parts(self.root))
        return written or is_es_module(self.path)

    @property
    def broken(self) -> int | None:
        """The first line that the parser could not read."""
        node = self.root
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return syntax.line(node) if self.root.has_error else None

    def _scan(self) -> None:
        if not re.search(r"require|import\s*[(.]|__dirname|__filename|</|/>", self.source):
            return
        for node in syntax.walk(self.root):
            if node.type == "call_expression" and (specifier := _required(node)):
                self.specifiers.append(specifier)
            elif node.type.startswith("jsx_"):
                self.has_jsx = True
            elif node.type in ("meta_property", "identifier") and node.text in _LOCATORS:
                self.locators += [] if text(node) in self.declared else [node]

    def _statement(self, node: Node) -> None:
        specifier = key(field(node, "source"))
        if specifier and not has(node, "type"):
            self.specifiers.append(specifier)
        if node.type == "import_statement":
            self._import(node, specifier)
        elif node.type == "export_statement":
            self._export(node, specifier)
        else:
            self._declare(node)

    def _import(self, node: Node, specifier: str) -> None:
        for each in syntax.walk(node):
            if each.type == "import_specifier":
                self.imports[text(field(each, "alias", "name"))] = specifier, key(field(each, "name"))
            elif each.type == "namespace_import":
                self.imports[text(parts(each)[0])] = specifier, "*"
            elif each.type == "import_clause" and parts(each)[0].type == "identifier":
                self.imports[text(parts(each)[0])] = specifier, "default"
            elif each.type == "import_require_clause":
                self.specifiers.append(key(field(each, "source")))
                self.imports[text(parts(each)[0])] = self.specifiers[-1], "*"

    def _export(self, node: Node, specifier: str) -> None:
        if declaration := field(node, "declaration"):
            self.exports |= {"default" if has(node, "default") else name: name for name in self._declare(declaration)}
        elif (value := field(node, "value")) and value.type == "identifier":
            self.exports["default"] = text(value)
        elif specifier and has(node, "*"):
            self.stars.append(specifier)
        for each in (inner for clause in parts(node) if clause.type == "export_clause" for inner in parts(clause)):
            name = key(field(each, "name"))
            self.exports[key(field(each, "alias", "name"))] = (specifier, name) if specifier else name

    def _declare(self, node: Node) -> list[str]:
        if node.type in ("lexical_declaration", "variable_declaration", "ambient_declaration", "expression_statement"):
            kinds = ("variable_declarator", "internal_module") if node.type != "ambient_declaration" else TYPES
            return [name for part in parts(node) if part.type in kinds for name in self._declare(part)]
        named = field(node, "name")
        names = list(bound(named)) if node.type == "variable_declarator" else [text(named)] if named else []
        specifier = _required(field(node, "value"))
        for name in names:
            if named and specifier:
                self.imports[name] = specifier, "default" if named.type == "identifier" else name
            else:
                self.declared.setdefault(name, []).append(node)
        return names


def _required(node: Node | None) -> str:
    called = syntax.call(node) if node else None
    literal_call = called and text(called[0]) in ("require", "import") and called[1] and called[1][0].type == "string"
    return key(called[1][0]) if called and literal_call else ""


@lru_cache(maxsize=2 * _MOST_FILES)
def _parsed(path: Path, source: str) -> Module:
    return Module(path, source)


class Project:
    """The modules as they are now on disk, or in `sources`."""

    def __init__(self, sources: Mapping[str, str] | None = None) -> None:
        self._sources = {os.path.realpath(path): source for path, source in (sources or {}).items()}
        self._files = Modules(Path(Path.cwd().anchor))
        self._modules: dict[str, Module] = {}
        self._links: dict[tuple[Path, str], Module | None] = {}

    def module(self, path: Path) -> Module:
        if (real := os.path.realpath(path)) not in self._modules:
            source = self._sources[real] if real in self._sources else read_text(path)
            source = source.removeprefix("\ufeff").replace("\r\n", "\n")
            self._modules[real] = _parsed(Path(os.path.abspath(path)), source)
        return self._modules[real]

    def follow(self, module: Module, specifier: str) -> Module | None:
        """The project's own module that a specifier names."""
        if (link := (module.path.parent, specifier)) not in self._links:
            self._links[link] = None
            with suppress(Refusal):
                path = self._resolve(module, specifier)
                self._links[link] = self.module(path) if path else None
        return self._links[link]

    def _resolve(self, module: Module, specifier: str) -> Path | None:
        importer = module.path.resolve() if module.path.is_symlink() else module.path
        names = (specifier, f"{specifier.removesuffix('.js')}.d")  # the second finds a file of declarations
        found = next(filter(None, (self._files.find(importer, name, python=False) for name in names)), None)
        if found is None or found.parts.count("node_modules") > importer.parts.count("node_modules"):
            return None
        compiled = found.with_suffix(".js")  # which is what Node would give to JavaScript
        prefers_compiled = module.grammar == "javascript" and not specifier.endswith(found.suffix)
        return compiled if prefers_compiled and os.path.isfile(compiled) else found

    def links(self, module: Module) -> dict[str, Module]:
        found = {specifier: self.follow(module, specifier) for specifier in module.specifiers}
        return {name: other for name, other in found.items() if other and not other.path.name.endswith(".d.ts")}

    def graph(self, entries: Iterable[Path]) -> list[Module]:
        """The entries and what they import, nearest first."""
        found = list(dict.fromkeys(map(self.module, entries)))
        for module in found:
            if len(found) < _MOST_FILES:
                found += [other for other in dict.fromkeys(self.links(module).values()) if other not in found]
        return found

    def find(self, module: Module, name: str, depth: int = 0) -> tuple[Module, str] | None:
        """The module that declares what `module` calls `name`, and its name there."""
        first, _, rest = name.partition(".")
        if first in module.declared or first not in module.imports:
            return module, name
        specifier, exported = module.imports[first]
        other = self.follow(module, specifier)
        there = rest if exported == "*" else exported + name[len(first) :]
        return self.exported(other, there, depth) if other else None

    def exported(self, module: Module, name: str, depth: int = 0) -> tuple[Module, str] | None:
        first = name.partition(".")[0]
        if depth > 8:
            return None
        if isinstance(local := module.exports.get(first), tuple):
            other = self.follow(module, local[0])
            return self.exported(other, local[1] + name[len(first) :], depth + 1) if other else None
        if local:
            return self.find(module, local + name[len(first) :], depth + 1)
        if first in module.declared or re.search(rf"@(typedef|callback)\b[^@]*?\b{re.escape(first)}\b", module.source):
            return module, name
        if first == "default" and (assigned := re.search(r"^module\.exports\s*=\s*([\w$]+);?$", module.source, re.M)):
            return module, assigned[1]
        others = filter(None, (self.follow(module, specifier) for specifier in module.stars))
        return next(filter(None, (self.exported(other, name, depth + 1) for other in others)), None)


def needs_build(modules: Iterable[Module]) -> bool:
    return any(module.grammar != "javascript" or module.has_jsx for module in modules)
