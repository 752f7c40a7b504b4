"""Lists what Polygraph offers. `python tests/public_surface.py` records it, unless that would break a promise.

A line is a thing, then its parts. A part is a name, perhaps with `=` and its default, or `=required`.
"""

import dataclasses
import inspect
import re
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_type_hints

import click
import msgspec

from polygraph import api, pytest_plugin
from polygraph.cli.help import every_command
from polygraph.cli.line import build
from polygraph.core.settings import Settings
from polygraph.lsp.commands import offered
from polygraph.mcp.tools import tools
from polygraph.mcp.workflows import server as workflows
from polygraph.web.instances.openapi import description
from polygraph.web.openapi import description_of
from polygraph.web.policy import Policy

ROOT = Path(__file__).resolve().parent.parent
LISTING = ROOT / "tests" / "public_surface.txt"
REQUIRED = "required"
MODULES = ("", ".api", ".capture", ".extend", ".runtime", ".systems")
#: Polygraph makes these and the user reads them, so their constructors are not promised. Nor are those of errors.
HANDED_OVER = {"Entry", "History", "Instance", "Language", "Result", "Setup", "Task", "Verdict", *api.__all__}
#: Of these, docs/extending.md promises only some attributes.
IN_PART = {
    "Call": {"arguments", "status", "result", "failure"},
    "Ground": {"shape", "conditions", "examples", "calls", "dice"},
    "Setup": {"environment", "sandbox", "memory", "python", "folder"},
    "Situation": {"spec", "failure", "arguments"},
    "Specification": {"function", "conditions", "source", "node", "document"},
    "Failure": {"kind", "message", "frames", "exception"},
    "Candidate": {"document", "edits", "description", "cost"},
}


def _default(value):
    is_plain = value is None or type(value) in (bool, int, float, str, tuple, list, dict)
    return repr(value).replace(" ", "") if is_plain else "..."


def _signature(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for at, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*" if each.kind is each.VAR_POSITIONAL else "**", ""
        else:
            key = {each.POSITIONAL_ONLY: f"{at}", each.KEYWORD_ONLY: each.name}.get(each.kind, f"{at}.{each.name}")
            yield key, REQUIRED if each.default is each.empty else _default(each.default)


def _class(title, cls):
    ours = [each for each in cls.__mro__ if each.__module__.startswith("polygraph")]
    names = {name for each in ours for name in (*vars(each), *inspect.get_annotations(each)) if name[0] != "_"}
    if issubclass(cls, BaseException):
        names = names - {"parts"} | {f"is-{each.__name__}" for each in ours if each.__name__ == "RuntimeRefusal"}
    if cls.__name__ in IN_PART:
        source = "".join(map(inspect.getsource, ours))
        names = {name for name in IN_PART[cls.__name__] if name in names or f"self.{name}" in source}
    yield title, dict.fromkeys(sorted(names), "")
    is_made_here = cls.__name__ in HANDED_OVER | IN_PART.keys() - {"Failure", "Candidate"}
    if not (is_made_here or (issubclass(cls, BaseException) and cls.__name__ != "Failed")):
        yield f"{title}()", dict(_signature(cls))
    for name in sorted(names):
        if inspect.isfunction(method := getattr(cls, name, None)):
            yield f"{title}.{name}()", dict(_signature(method))


def _python():
    for module in (import_module(f"polygraph{each}") for each in MODULES):
        for name in module.__all__:
            title, thing = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(thing):
                yield from _class(title, thing)
            else:
                yield (f"{title}()", dict(_signature(thing))) if callable(thing) else (title, {})


def _commands():
    for name, command in every_command(build()):
        parts = {}
        for at, each in enumerate(command.params):
            key, choices = each.opts[0] if isinstance(each, click.Option) else at, getattr(each.type, "choices", ())
            kind = "choice" if choices else each.type.name.split()[0]
            parts[f"{key}:{kind}"] = REQUIRED * each.required
            parts |= {f"{key}:{word}": "" for word in (*choices, *["repeated"] * (each.multiple or each.nargs < 0))}
        yield f"command {name}", parts


def _properties(schema):
    return {name: REQUIRED * (name in schema.get("required", ())) for name in schema.get("properties", ())}


def _servers():
    for server, described in (("web", description_of(Policy(ROOT))), ("run serve", description())):
        for path, item in described["paths"].items():
            for method, operation in (each for each in item.items() if each[0] != "parameters"):
                body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
                query = {f"?{each['name']}": "" for each in operation.get("parameters", ()) if each["in"] == "query"}
                yield f"{server} {method.upper()} {path}", query | _properties(body)
    for server, served in (("mcp", tools(allow_grants=True)), ("run mcp", workflows._TOOLS)):
        for name, tool in served.items():
            yield (
                f"{server} tool {name}",
                _properties((tool.listed() if server == "mcp" else tool.listed(name)).input_schema),
            )
    yield "lsp commands", dict.fromkeys(sorted(offered()), "")


def _kinds_in(hint):
    """The records that a value of this type can be, or can hold."""
    if dataclasses.is_dataclass(hint) or (inspect.isclass(hint) and issubclass(hint, msgspec.Struct)):
        yield hint
        for kind in (each for each in hint.__subclasses__() if each.__module__.startswith("polygraph.core")):
            yield from _kinds_in(kind)
    for each in get_args(hint):
        yield from _kinds_in(each)


def _records(title, kinds, above=()):
    inner = defaultdict(set)
    for kind in kinds:
        for name, hint in get_type_hints(kind).items():
            inner[name] |= set(_kinds_in(hint)) - {*kinds, *above}
    names = sorted(name for name in inner if name[0] != "_")
    yield title, dict.fromkeys(names, "")
    for name in (name for name in names if inner[name]):
        yield from _records(f"{title}.{name}", inner[name], (*kinds, *above))


def _elsewhere():
    options = []
    group = SimpleNamespace(addoption=lambda name, *_, **__: options.append(name))
    pytest_plugin.pytest_addoption(SimpleNamespace(addini=group.addoption, getgroup=lambda *_: group))
    yield "pytest", dict.fromkeys(options, "")
    for section in ("inputs", "outputs"):
        text = re.search(rf"(?ms)^{section}:\n(.*?)^\w", (ROOT / "action.yml").read_text())[1]
        yield f"action {section}", dict.fromkeys(re.findall(r"(?m)^  ([\w-]+):", text), "")
    documented = set(re.findall(r"POLYGRAPH_\w+", (ROOT / "docs" / "stability.md").read_text()))
    files = [*(ROOT / "src").rglob("*.py"), *(ROOT / "src").rglob("*.mjs"), *(ROOT / "ci").rglob("*.yml")]
    read = {name.decode() for file in files for name in re.findall(rb"POLYGRAPH_\w+", file.read_bytes())}
    yield "environment", dict.fromkeys(sorted(documented & read), "")


def offered_now():
    import_module("polygraph.core.review")  # its subjects are a report's too
    reports, settings = _records("report", {api.Report}), _records("settings", {Settings})
    return dict(sorted([*_python(), *_commands(), *_servers(), *reports, *settings, *_elsewhere()]))


def promised():
    rows = (line.partition(" |") for line in LISTING.read_text().splitlines())
    return {title: dict(part.partition("=")[::2] for part in parts.split()) for title, _, parts in rows}


def breaches(old, new):
    """What a user who relied on `old` would trip over in `new`."""
    for title, parts in old.items():
        if title not in new:
            yield f"{title} is gone"
            continue
        for key, value in parts.items():
            if key not in new[title]:
                yield f"{title} has lost {key}"
            elif value not in (REQUIRED, new[title][key]):
                yield f"{title} has changed {key}"
        added = (key for key, value in new[title].items() if value == REQUIRED and key not in parts)
        yield from (f"{title} now requires {key}" for key in added)


def as_text(surface):
    rows = ([title, "|", *(f"{k}={v}" if v else k for k, v in parts.items())] for title, parts in surface.items())
    return "".join(" ".join(row) + "\n" for row in rows)


if __name__ == "__main__":
    if broken := list(breaches(promised(), now := offered_now())):
        sys.exit("\n".join(["This would break what was promised:", *broken]))
    LISTING.write_text(as_text(now))
