"""The `load` request: the project's modules, with lines added at their ends that hand the worker what it needs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tree_sitter import Node

from polygraph.core.errors import suggest
from polygraph.core.files import shown
from polygraph.execution.javascript import find_esbuild
from polygraph.functions.languages.contract import Conditions, Function, Signature
from polygraph.functions.languages.javascript.conditions import Condition
from polygraph.functions.languages.javascript.definitions import DEFAULT, Definition
from polygraph.functions.languages.javascript.describe import Formal, find_definition, formals
from polygraph.functions.languages.javascript.instrument import TRACE, Traced, prepared
from polygraph.functions.languages.javascript.literals import access
from polygraph.functions.languages.javascript.modules import CLASSES, Module, Project, field, needs_build
from polygraph.functions.source import syntax

_FIRST_CONDITION_SITE = 1_000_000
_MOST_VARIABLES = 50
_PROVIDED = {"self": "__self", "before": "__before", "result": "__result", "math": "Math"}


def entries_of(function: Function) -> list[Path]:
    """The function's file, and those of the classes that it needs."""
    files = [place["file"] for place in function.extra["classes"].values() if "file" in place]
    return list(map(Path, dict.fromkeys([function.signature.file, *files])))


def compiled_conditions(conditions: Conditions, definition: Definition) -> tuple[list[Condition], list[Condition]]:
    parameters = formals(definition.node)
    before = ("math", *["self"] * definition.owned)
    after = (*before, "result", *["before"] * definition.owned)
    pre = [Condition(source, parameters, before) for source in conditions.pre]
    return pre, [Condition(source, parameters, after) for source in conditions.post]


def module_file(project: Project, module: Module, text: str) -> dict[str, Any]:
    """A module as execution/node/loader.mjs takes it."""
    links = {specifier: str(other.path) for specifier, other in project.links(module).items()}
    lines = module.source.count("\n") + 1
    described = {"path": str(module.path), "text": text, "lines": lines, "links": links}
    return described | {"esm": module.esm, "broken": module.broken}


def _reader(path: tuple[str, ...] | list[str]) -> str:
    root = "__exports.default" if path[0] == DEFAULT else path[0]
    return f"(__exports) => {root}{''.join(map(access, path[1:]))}"


def _test(condition: Condition, parameters: list[Formal], expression: str) -> str:
    lines = [f"const {name} = {_PROVIDED[name]};" for name in sorted(condition.provided)]
    for binding in condition.bindings:
        value = binding.source
        if binding.index is not None:
            value = f"__args.slice({binding.index})" if parameters[binding.index].rest else f"__args[{binding.index}]"
        default = f" = {binding.default}" if binding.default else ""
        lines.append(f"const [{binding.target}{default}] = [{value}];")
    function = f"{'async ' * condition.awaits}(__args, __self, __result, __before)"
    names = ", ".join(f"{json.dumps(name)}: () => {name}" for name in condition.outer)
    return f"{{ names: {{ {names} }}, test: {function} => {{ {' '.join(lines)} return ({expression}); }} }}"


def _constants(module: Module, node: Node) -> list[str]:
    """The module's variables that the function mentions, itself or through what it mentions."""
    names: dict[str, None] = {}
    owner = next((above for above in syntax.ancestors(node) if above.type in CLASSES), node)
    for reached in (pending := [owner]):
        for name in sorted(syntax.names(reached) - names.keys()):
            names[name] = None
            pending += module.declared.get(name, [])
    # A name that is only a type cannot be read, so only those that are indexed count among the imports.
    indexed = {syntax.text(field(each, "object")) for reached in pending for each in syntax.walk(reached)}
    readable = module.declared.keys() | (module.imports.keys() & indexed)
    return [name for name in names if name in readable][:_MOST_VARIABLES]


def _handover(module: Module, definition: Definition, checks: tuple[list[Condition], ...], traced: bool) -> str:
    parameters, site, tests = formals(definition.node), _FIRST_CONDITION_SITE, []
    for conditions in checks:
        written = []
        for condition in conditions:
            expression, count = condition.traced(site) if traced else (syntax.text(condition.node), 0)
            written.append(_test(condition, parameters, expression))
            site += count
        tests.append(",\n".join(written))
    holder = _reader(definition.path[:-1] or definition.path)
    constants = ", ".join(f"() => {name}" for name in _constants(module, definition.node) if traced)
    return f"holder: {holder}, constants: [{constants}],\npre: [{tests[0]}],\npost: [{tests[1]}]"


def positional(signature: Signature) -> list[dict[str, Any]]:
    return [{"name": each.name, "rest": each.kind == "rest"} for each in signature.parameters]


def _described(conditions: list[Condition], module: Module) -> list[dict[str, Any]]:
    def hint(name: str, condition: Condition) -> str:
        if name == "result":
            return "Only a postcondition sees `result`."
        near = suggest(name, [*condition.known, *module.declared])
        return near if near.startswith("Did") else suggest(name, set(condition.known))

    return [{"text": each.source, "hints": {name: hint(name, each) for name in each.outer}} for each in conditions]


def load_request(
    function: Function,
    conditions: Conditions,
    sources: Mapping[str, str],
    traced: bool,
    watched: Mapping[str, frozenset[int]] | None = None,
) -> dict[str, Any]:
    project, entries = Project(sources), entries_of(function)
    modules = project.graph(entries)
    home, bundled = modules[0], needs_build(modules)
    definition = find_definition(home, function.target.name)
    pre, post = checks = compiled_conditions(conditions, definition)
    sites: list[list[Any]] = []
    functions: list[list[int]] = []
    files, comparisons, code = [], 0, Traced("")
    for module in reversed(modules):  # the function's own file is last, so that a patch to it renumbers no other
        marked = (watched or {}).get(str(module.path), frozenset())
        code = prepared(module, len(sites), comparisons, traced=traced, bundled=bundled, watched=marked)
        sites += [[len(sites) + at, str(module.path), *lines] for at, lines in enumerate(code.sites)]
        functions += code.functions.values()
        comparisons += code.comparisons
        places = function.extra["classes"].items()
        classes = [f"{json.dumps(k)}: {_reader(p['path'])}" for k, p in places if p.get("file") == str(module.path)]
        handed = [f"classes: {{ {', '.join(classes)} }}"] * bool(classes)
        handed += [_handover(module, definition, checks, traced)] if module is home else []
        addition = f"\n;{TRACE}.expose({{ {', '.join(handed)} }});\n" if handed else ""
        files.append(module_file(project, module, code.text + addition))
    inside = range(definition.node.start_byte, definition.node.end_byte)
    return {
        "title": function.target.name,
        "entries": list(map(str, entries)),
        "files": files,
        "shown": {str(module.path): shown(module.path) for module in modules},
        "esbuild": str(find_esbuild(home.path)) if bundled else None,
        "name": definition.path[-1] if len(definition.path) > 1 else None,
        "owned": definition.owned,
        "parameters": positional(function.signature),
        "makers": {
            label: {
                "builtin": function.extra["classes"][label].get("builtin"),
                "constructor": positional(maker.constructor),
                "methods": {name: positional(method) for name, method in maker.methods.items()},
            }
            for label, maker in function.makers.items()
        },
        "pre": _described(pre, home),
        "post": _described(post, home),
        "sites": sites,
        "functions": functions,
        "own": [site for start, ids in code.functions.items() if start in inside for site in ids],
    }
