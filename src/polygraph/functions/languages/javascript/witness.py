"""A finding as an ES module that fails while the finding stands."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from polygraph.core.evidence import CallWitness
from polygraph.execution.javascript import find_esbuild, find_package, is_es_module
from polygraph.functions.languages.contract import Conditions, Function
from polygraph.functions.languages.javascript.calls import Writer, reference, root_name
from polygraph.functions.languages.javascript.conditions import Condition
from polygraph.functions.languages.javascript.definitions import DEFAULT, EXPORTS, common_exports, exported_as
from polygraph.functions.languages.javascript.describe import find_definition
from polygraph.functions.languages.javascript.literals import access, quoted
from polygraph.functions.languages.javascript.loading import compiled_conditions
from polygraph.functions.languages.javascript.modules import Module, Project, has, needs_build
from polygraph.functions.source.syntax import text

_HANG_SECONDS = 5
TAKE = """\
async function take(items) {
  if (!items?.next) return items;
  const taken = [];
  for await (const item of items) if (taken.push(item) === 1000) break;
  return taken;
}"""
_FINITE = """\
const isFiniteThroughout = (value, seen = new Set()) =>
  typeof value === "number" || value instanceof Date
    ? Number.isFinite(+value)
    : typeof value !== "object" || value === null || seen.has(value) ||
      [...(value[Symbol.iterator]?.() ?? Object.values(value))]
        .every((item) => isFiniteThroughout(item, seen.add(value)));"""


def _relative(path: Path, start: Path) -> str:
    try:
        relative = Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()
    return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"


def _url(path: Path, start: Path) -> str:
    return quoted(re.sub(r"[%#?\\]", lambda found: quote(found[0]), _relative(path, start)))


def _listed(pairs: list[tuple[str, str]], joint: str) -> str:
    return "{ " + ", ".join(name if name == alias else f"{name}{joint}{alias}" for name, alias in pairs) + " }"


class Program:
    def __init__(self, project: Project, start: Path) -> None:
        """It will be run from the folder `start`."""
        self._project, self._start = project, start
        self.imports: list[str] = []
        self.setup: list[str] = []

    def need(self, names: str, module: str) -> None:
        if (statement := f"import {names} from {quoted(module)};") not in self.imports:
            self.imports.append(statement)

    def finished(self, function: Function, writer: Writer, roots: list[str], *parts: list[str]) -> str:
        """The whole text, with `roots` of the function's module in scope, and the classes that were written."""
        wanted = {self._project.module(Path(function.signature.file)): roots}
        for place in (function.extra["classes"][label] for label in writer.classes):
            wanted.setdefault(self._project.module(Path(place["file"])), []).append(place["path"][0])
        taken: set[str] = set()
        for module, names in wanted.items():
            wanted[module] = [name for name in dict.fromkeys(names) if name not in taken]
            taken |= set(names)
        self.load({module: names for module, names in wanted.items() if names})
        blocks = ("\n".join(block) for block in (self.imports, self.setup, *parts) if block)
        return "\n\n".join(blocks) + "\n"

    def load(self, wanted: dict[Module, list[str]]) -> None:
        """Bring these roots of each module into scope. Only the first module's may be unexported."""
        if needs_build(self._project.graph(module.path for module in wanted)):
            return self._built(wanted)
        for module, roots in wanted.items():
            (self._es_module if module.esm else self._common)(module, roots)
        return None

    def _es_module(self, module: Module, roots: list[str]) -> None:
        names = [(exported_as(module, root) or "", root_name(root)) for root in roots]
        hidden = [root for root in roots if not exported_as(module, root)]
        if not hidden and is_es_module(module.path):
            self.imports.append(f"import {_listed(names, ' as ')} from {_url(module.path, self._start)};")
        else:
            addition = quoted(f"\nexport {_listed([(root, f'__{root}') for root in hidden], ' as ')};" * bool(hidden))
            self.need("{ register }", "node:module")
            self.setup += [
                "// Loads the file as an ES module, with what is needed here exported.",
                f"const addition = {addition};",
                "register(`data:text/javascript,${encodeURIComponent(`export async function load(url, context, next) {",
                '  if (!url.endsWith("?exported")) return next(url, context);',
                '  const { source } = await next(url, { ...context, format: "module" });',
                '  return { format: "module", source: source + ${JSON.stringify(addition)} };',
                "}`)}`);",
                f"const {_listed([(name or f'__{alias}', alias) for name, alias in names], ': ')}"
                f' = await import({_url(module.path, self._start)[:-1]}?exported");',
            ]

    def _common(self, module: Module, roots: list[str]) -> None:
        exported, file = common_exports(module), quoted(_relative(module.path, self._start))
        self.need("{ createRequire }", "node:module")
        if all(root in exported for root in roots):
            for root in roots:
                path = "".join(map(access, exported[root]))
                self.setup.append(f"const {root_name(root)} = createRequire(import.meta.url)({file}){path};")
            return
        self.need("{ readFileSync }", "node:fs")
        self.need("{ dirname, resolve }", "node:path")
        self.need("{ compileFunction }", "node:vm")
        handed = quoted(f"\nreturn [{', '.join(roots)}];")
        self.setup += [
            "// Runs the file as a CommonJS module that also hands over what it does not export.",
            f"const [{', '.join(map(root_name, roots))}] = ((file, module) =>",
            f'  compileFunction(readFileSync(file, "utf8").replace(/^\\uFEFF?#!/, "//") + {handed},',
            '    ["module", "exports", "require", "__filename", "__dirname"], { filename: file },',
            "  )(module, module.exports, createRequire(file), file, dirname(file))",
            f")(resolve({file}), {{ exports: {{}} }});",
        ]

    def _built(self, wanted: dict[Module, list[str]]) -> None:
        (home, roots), *others = wanted.items()
        common = not home.esm and re.search(r"\b(module\.exports|exports\.\w+ *=)", home.source)
        names = [(root if root == DEFAULT else f"__{root_name(root)}", root_name(root)) for root in roots]
        if common or EXPORTS in roots:
            addition = f"\nmodule.exports = {_listed([(f'__{root_name(root)}', root) for root in roots], ': ')};"
        else:
            addition = f"\nexport {_listed([(root, f'__{root}') for root in roots if root != DEFAULT], ' as ')};"
        for module, classes in others:
            listed = _listed([(exported_as(module, root) or root, f"__{root}") for root in classes], " as ")
            addition += f"\nexport {listed} from {quoted(_relative(module.path, home.path.parent))};"
            names += [(f"__{root}", root) for root in classes]
        esbuild = find_esbuild(home.path)
        nearby = (found := find_package("esbuild", self._start / "witness.mjs")) and found.samefile(esbuild)
        if nearby:
            self.need("{ buildSync }", "esbuild")
        else:  # a pinned test goes to other machines, where the project may have its own, and the home folder differs
            main = esbuild / "lib/main.js"
            place = quoted(str(main))
            if main.is_relative_to(Path.home()):
                self.need("{ homedir }", "node:os")
                place = f"homedir() + {quoted('/' + main.relative_to(Path.home()).as_posix())}"
            fallback = f"import(pathToFileURL({place}))"
            self.setup.append(f'const {{ buildSync }} = await import("esbuild").catch(() => {fallback});')
        self.need("{ readFileSync }", "node:fs")
        self.need("{ pathToFileURL }", "node:url")
        loader = {"typescript": "ts", "tsx": "tsx"}.get(home.grammar, "jsx")
        extras = ', jsx: "automatic"' * bool(find_package("react", home.path))
        require = 'import { createRequire as __requirer } from "node:module"; const require = __requirer(${url});'
        defined = '"import.meta.url": url'
        if re.search(r"(meta\.|__)(dir|file)name", home.source):
            self.need("{ resolve }", "node:path")
            for name, path in (("dirname", home.path.parent), ("filename", home.path)):
                value = f"JSON.stringify(resolve({quoted(_relative(path, self._start))}))"
                defined += f', __{name}: {value}, "import.meta.{name}": {value}'
        file, folder = (quoted(_relative(each, self._start)) for each in (home.path, home.path.parent))
        self.setup += [
            f"const url = JSON.stringify(pathToFileURL({file}));",
            "const [built] = buildSync({",
            f'  stdin: {{ contents: readFileSync({file}, "utf8") + {quoted(addition)},',
            f'    loader: "{loader}", resolveDir: {folder}, sourcefile: {quoted(home.path.name)} }},',
            '  bundle: true, format: "esm", platform: "node", target: "node20", keepNames: true,',
            f'  write: false, logLevel: "error"{extras},',
            f"  define: {{ {defined} }},",
            f"  banner: {{ js: `{require}` }},",
            f"  footer: {{ js: {quoted('//# sourceURL=' + quote(home.path.name) + '.built')} }},",
            "}).outputFiles;",
            f"const {_listed(names, ': ')} = {'(' * bool(common)}"
            f"await import(`data:text/javascript,${{encodeURIComponent(built.text)}}`){').default' * bool(common)};",
        ]


def _check(condition: Condition, function: Function, writer: Writer, witness: CallWitness) -> list[str]:
    lines = ["const math = Math;"] * ("math" in condition.provided)
    if "before" in condition.provided:
        lines.append(f"const before = {writer.value(witness.arguments['self'])};")
    for binding in condition.bindings:
        value = binding.source
        if binding.index is not None:
            parameter = function.signature.parameters[binding.index]
            given = witness.arguments.get(parameter.name, [] if parameter.kind == "rest" else {"$": "undefined"})
            value = binding.default if given == {"$": "undefined"} and binding.default else writer.value(given)
        lines.append(f"const {binding.target} = {value};")
    lines.append(f"assert.ok({text(condition.node)}, {quoted(condition.source)});")
    return ["{", *(f"  {line}" for line in lines), "}"] if len(lines) > 1 else lines


def witness_code(function: Function, conditions: Conditions, kind: str, witness: CallWitness) -> str:
    project, writer = Project(), Writer(function)
    home, program = project.module(Path(function.signature.file)), Program(project, Path.cwd())
    definition = find_definition(home, function.target.name)
    roots, lines, helpers, callee = [definition.path[0]], [], [], reference(definition.path)
    if definition.owned:
        made, calls = writer.steps(witness.arguments["self"])
        lines, callee = (
            [f"const self = {made};", *(f"self{call};" for call in calls)],
            f"self{access(definition.path[-1])}",
        )
    call = f"await {callee}({writer.arguments(function.signature, witness.arguments)})"
    if has(definition.node, "*") or function.extra.get("is_lazy"):
        helpers, call = [TAKE], f"await take({call})"

    if kind in ("postcondition", "nan", "determinism"):
        program.need("assert", "node:assert/strict")
    if kind == "postcondition":
        failed = Conditions(post=(witness.condition,) if witness.condition else conditions.post)
        lines.append(f"const result = {call};")
        for condition in compiled_conditions(failed, definition)[1]:
            lines += _check(condition, function, writer, witness)
            roots += [name for name in condition.outer if name in home.declared or name in home.imports]
    elif kind == "nan":
        scalar = isinstance(witness.result, dict) and witness.result.get("$") == "float"
        test = 'typeof result !== "number" || Number.isFinite(result)' if scalar else "isFiniteThroughout(result)"
        helpers += [] if scalar else [_FINITE]
        lines += [f"const result = {call};", f'assert.ok({test}, "NaN, infinity or an invalid Date");']
    elif kind == "determinism":
        program.need("{ inspect }", "node:util")
        whole = "{ sorted: true, depth: null, maxArrayLength: null, maxStringLength: null }"
        body = (f"  {line}" for line in (*lines, f"return inspect({call}, {whole});"))
        lines = ["async function outcome() {", *body, "}", "assert.equal(await outcome(), await outcome());"]
    elif kind == "timeout":
        program.need("{ Worker }", "node:worker_threads")
        milliseconds = round(function.extra.get("call_timeout", _HANG_SECONDS) * 1000)
        alarm = f"setTimeout(() => process.kill(process.pid, 'SIGKILL'), {milliseconds})"
        lines = [f'new Worker("{alarm}", {{ eval: true }}).unref(); // ends the call if it hangs', *lines, f"{call};"]
    else:
        lines.append(f"{call};")

    return program.finished(function, writer, roots, helpers, lines)
