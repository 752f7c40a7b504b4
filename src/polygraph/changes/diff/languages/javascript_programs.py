"""A difference as an ES module that prints what differs."""

import re
from pathlib import Path

from polygraph.changes.diff.languages.contract import SCRIPT, Focus
from polygraph.functions.languages.contract import Arguments, Function, Signature, Target
from polygraph.functions.languages.javascript.calls import Writer, reference
from polygraph.functions.languages.javascript.definitions import definitions
from polygraph.functions.languages.javascript.describe import find_definition
from polygraph.functions.languages.javascript.literals import access, quoted
from polygraph.functions.languages.javascript.modules import Project
from polygraph.functions.languages.javascript.witness import TAKE, Program

_SHOW = "const show = (value) => inspect(value, { depth: 9, breakLength: Infinity, compact: true });"


def _reached(value: str, focus: Focus, writer: Writer) -> str:
    for kind, step in focus.steps:
        if kind == "field":
            value = f"String({value})" if step == "str()" else value + access(step)
        else:
            value = f"[...{value}]" if kind == "content" else f"{value}[{writer.value(step)}]"
    return f"{value}?.constructor.name" if focus.of_class else f"show({value})"


def observing(function: Function, arguments: Arguments, focus: Focus, tree: Path) -> str:
    project, writer = Project(), Writer(function)
    home, program = project.module(Path(function.signature.file)), Program(project, tree)
    definition = find_definition(home, function.target.name)
    roots, lines, callee = [definition.path[0]], [], reference(definition.path)
    if SCRIPT in arguments:
        code = "\n;".join(arguments[SCRIPT])
        roots += [name for name in home.declared if name in home.exports and re.search(rf"\b{re.escape(name)}\b", code)]
        call = f"await eval({quoted(code)})"
    else:
        if definition.owned:
            made, calls = writer.steps(arguments["self"])
            lines, callee = (
                [f"const self = {made};", *(f"self{each};" for each in calls)],
                f"self{access(definition.path[-1])}",
            )
        if focus.part == "arguments" and focus.name != "self":
            lines.append(f"const {focus.name} = {writer.value(arguments[focus.name])};")
            arguments = arguments | {focus.name: {"$": "opaque", "text": focus.name}}
        call = f"await {callee}({writer.arguments(function.signature, arguments)})"
    call = f"await take({call})" if focus.is_lazy else call
    plain = f"try {{ {call}; }} catch {{}}" if focus.may_raise else f"{call};"
    if focus.part in ("result", "raised"):
        shown = f"console.log({_reached(f'({call})' if focus.steps or focus.of_class else call, focus, writer)});"
        caught = '  console.log(`raises ${error?.constructor?.name}: ${error?.message}`.split("\\n")[0]);'
        lines += ["try {", f"  {shown}", "} catch (error) {", caught, "}"] if focus.may_raise else [shown]
    elif focus.part == "arguments":
        lines += [plain, f"console.log({quoted(f'{focus.name} becomes')}, {_reached(focus.name, focus, writer)});"]
    elif focus.part == "seconds":
        lines += ["const started = performance.now();", plain, "console.log(`${performance.now() - started} ms`);"]
    elif focus.part == "warnings":
        lines += ["const warned = [];", "process.emitWarning = (warning) => warned.push(String(warning));", plain]
        lines.append('console.log("warns", show(warned));')
    else:
        stream = f"process.{focus.part}"
        lines += [
            f"const {{ write }} = {stream};",
            'let printed = "";',
            f"{stream}.write = (text) => (printed += text);",
        ]
        lines += [plain, f"{stream}.write = write;", 'console.log("prints", JSON.stringify(printed));']
    program.need("{ inspect }", "node:util")
    return program.finished(function, writer, roots, [_SHOW, *[TAKE] * focus.is_lazy], lines)


def inspecting(file: Path, name: str, aspect: str, tree: Path) -> str:
    """The parameters are printed as the count of those that are needed, which is all that JavaScript keeps of them."""
    project = Project()
    known, program = definitions(project.module(file)).get(name), Program(project, tree)
    path = known.path if known else (name,)
    value = reference((*path[:-1], "prototype", path[-1]) if known and known.owned else path)
    function = Function(Target(name, file=file), Signature(file=str(file)), extra={"classes": {}})
    needed = f"console.log(`needs ${{{value}.length}} arguments`);"
    line = needed if aspect == "parameters" else f'console.log({value} === undefined ? "is missing" : "exists");'
    return program.finished(function, Writer(function), [path[0]], [line])
