"""What pyproject.toml, setup.cfg and setup.py say about a project, read without running any of them."""

import ast
import configparser
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from polygraph.changes.diff.universes import poetry
from polygraph.changes.diff.universes.cache import Unbuilt
from polygraph.changes.diff.universes.requirements import Wanted, dig, name_of, text_of, toml_of

_COMPILERS = {"maturin", "setuptools-rust", "scikit-build", "scikit-build-core", "meson-python", "cython", "pybind11"}
_VERSION = re.compile(r"""^(?:__version__|VERSION|version)\b[^=\n]*=.*?['"](\d[^'"]*)['"]""", re.MULTILINE)


@dataclass
class Manifest:
    folder: Path
    name: str = ""
    version: str = ""
    python: str = ""
    dependencies: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    #: Where packages lie, relative to `folder`; and those whose own folder has another name.
    roots: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    #: What a build would write from the repository's tags.
    version_files: list[str] = field(default_factory=list)
    #: Whether only a build can tell its dependencies, and whether a build makes files that it imports.
    is_dynamic: bool = False
    generates: bool = False
    #: The `tool` table of pyproject.toml.
    tool: dict[str, Any] = field(default_factory=dict)


def _lines(value: Any) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else value
    return [kept for line in lines if (kept := re.sub(r"(^|\s)#.*", "", line).strip())]


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value)


def _from_files(names: Any, folder: Path, tree: Path) -> list[str]:
    wanted = Wanted(tree)
    for name in _listed(names):
        wanted.read(folder / name.strip())
    return wanted.requirements


def _place_packages(manifest: Manifest, places: dict[str, str]) -> None:
    for package, place in places.items():
        parts, depth = Path(place).parts, package.count(".") + 1
        if not package:
            manifest.roots.append(place)
        elif ".".join(parts[-depth:]) == package:
            manifest.roots.append(str(Path(*parts[:-depth])))
        elif package.isidentifier():
            manifest.renamed[package] = place


def _setup_arguments(source: str) -> dict[str, Any]:
    """Those that are not literals, or names given to one literal and never touched again, are `...`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return {"install_requires": ...}
    uses = [node.id for node in nodes if isinstance(node, ast.Name)]
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup")]
    found: dict[str, Any] = {} if len(calls) == 1 else {"install_requires": ...}
    for keyword in calls[0].keywords if len(calls) == 1 else []:
        value = keyword.value
        if isinstance(value, ast.Name) and uses.count(value.id) == 2:
            value = assigned.get(value.id, value)
        try:
            found[keyword.arg or "install_requires"] = ast.literal_eval(value) if keyword.arg else ...
        except (ValueError, TypeError):
            found[keyword.arg or "install_requires"] = ...
    return found


def _read_setup_py(manifest: Manifest, source: str) -> None:
    given = _setup_arguments(source)
    known = {key: value for key, value in given.items() if value is not ... and value is not None}
    manifest.is_dynamic = given.get("install_requires") is ... or "pbr" in given
    manifest.generates = bool(re.search(r"\b(ext_modules|rust_extensions|cffi_modules)\b", source))
    manifest.generates |= given.get("use_scm_version") is ... or given.get("package_dir") is ...
    manifest.name = known.get("name", manifest.name)
    manifest.version = str(known.get("version", manifest.version))
    manifest.python = known.get("python_requires", manifest.python)
    manifest.dependencies += _lines(known.get("install_requires", []))
    for extra, lines in known.get("extras_require", {}).items():
        if extra.startswith(":"):
            manifest.dependencies += [f"{line} ; {extra[1:]}" for line in _lines(lines)]
        else:
            manifest.extras[extra] = _lines(lines)
    manifest.groups["test"] = _lines(known.get("tests_require", []))
    if isinstance(points := known.get("entry_points"), dict):
        manifest.entry_points |= {group: _pairs(lines) for group, lines in points.items()}
    manifest.version_files += filter(
        None, (dig(known, f"use_scm_version.{key}") for key in ("write_to", "version_file"))
    )
    _place_packages(manifest, known.get("package_dir", {}))


def _pairs(lines: Any) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in _lines(lines))}


def _read_setup_cfg(manifest: Manifest, text: str, tree: Path) -> None:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        raise Unbuilt("setup.cfg cannot be parsed") from None
    sections = {name: dict(parser[name]) for name in parser.sections()}
    options = {key.replace("-", "_"): value for key, value in sections.get("options", {}).items()}

    def listed(value: str) -> list[str]:
        return _from_files(value[5:].split(","), manifest.folder, tree) if value.startswith("file:") else _lines(value)

    manifest.name = dig(sections, "metadata.name") or ""
    manifest.version = dig(sections, "metadata.version") or ""
    manifest.python = options.get("python_requires", "")
    manifest.dependencies = listed(options.get("install_requires", ""))
    manifest.extras = {extra: listed(value) for extra, value in sections.get("options.extras_require", {}).items()}
    manifest.entry_points = {group: _pairs(value) for group, value in sections.get("options.entry_points", {}).items()}
    _place_packages(manifest, _pairs(options.get("package_dir", "")))
    manifest.roots += _lines(sections.get("options.packages.find", {}).get("where", ""))


def _group(groups: dict[str, Any], name: str, seen: tuple[str, ...] = ()) -> Iterator[str]:
    for item in groups.get(name, []) if name not in seen else []:
        yield from [item] if isinstance(item, str) else _group(groups, item.get("include-group"), (*seen, name))


def _read_poetry(manifest: Manifest, table: dict[str, Any]) -> None:
    dependencies = dig(table, "dependencies")
    manifest.name, manifest.version = table.get("name", manifest.name), table.get("version", manifest.version)
    manifest.python = poetry.specifier(dependencies.get("python", "")) or manifest.python
    manifest.dependencies += poetry.requirements(dependencies)
    optional = list(poetry.requirements(dependencies, optional=True))
    for extra, names in dig(table, "extras").items():
        manifest.extras[extra] = [line for line in optional if name_of(line) in map(name_of, names)]
    groups = {"dev": {"dependencies": dig(table, "dev-dependencies")}} | dig(table, "group")
    manifest.groups |= {name: list(poetry.requirements(dig(each, "dependencies"))) for name, each in groups.items()}
    manifest.entry_points |= dig(table, "plugins")
    manifest.roots += [package["from"] for package in dig(table, "packages") if "from" in package]
    manifest.generates |= isinstance(table.get("build"), str) or bool(dig(table, "build.script"))


def _read_backends(manifest: Manifest, tool: dict[str, Any]) -> None:
    _place_packages(manifest, dig(tool, "setuptools.package-dir"))
    for keys in ("setuptools.packages.find.where", "pdm.build.package-dir", "maturin.python-source"):
        manifest.roots += _listed(dig(tool, keys))
    manifest.roots += _listed(dig(tool, "uv.build-backend.module-root"))
    for build in (dig(tool, "hatch.build"), dig(tool, "hatch.build.targets.wheel")):
        manifest.roots += [str(Path(package).parent) for package in dig(build, "packages")]
        manifest.roots += _listed(dig(build, "sources"))
        manifest.version_files += _listed(dig(build, "hooks.vcs.version-file"))
        manifest.generates |= bool(dig(build, "hooks.vcs.template") or set(dig(build, "hooks")) - {"vcs", "mypyc"})
    scm = dig(tool, "setuptools_scm")
    manifest.version_files += [scm[key] for key in ("write_to", "version_file") if key in scm]
    manifest.generates |= any(key.endswith("_template") for key in scm)
    made_by_a_build = (
        "setuptools.ext-modules",
        "pdm.version.write_to",
        "versioningit.write",
        "pdm.build.run-setuptools",
    )
    manifest.generates |= any(dig(tool, keys) for keys in made_by_a_build)


def _read_pyproject(manifest: Manifest, document: dict[str, Any], tree: Path) -> None:
    project, tool = dig(document, "project"), dig(document, "tool")
    manifest.tool = tool
    _read_poetry(manifest, dig(tool, "poetry"))
    _read_backends(manifest, tool)
    flit, dynamic = dig(tool, "flit.metadata"), dig(tool, "setuptools.dynamic")
    manifest.name = project.get("name") or flit.get("dist-name") or flit.get("module") or manifest.name
    manifest.version = project.get("version", manifest.version)
    manifest.python = project.get("requires-python", manifest.python)
    manifest.dependencies += flit.get("requires", [])
    if files := dig(dynamic, "dependencies.file"):
        manifest.dependencies, manifest.is_dynamic = _from_files(files, manifest.folder, tree), False
    elif "dependencies" in dig(project, "dynamic"):
        manifest.is_dynamic |= not manifest.dependencies
    elif "dependencies" in project:
        manifest.dependencies, manifest.is_dynamic = _listed(project["dependencies"]), False
    for extra, table in dig(dynamic, "optional-dependencies").items():
        manifest.extras[extra] = _from_files(dig(table, "file"), manifest.folder, tree)
    manifest.extras |= dig(flit, "requires-extra") | dig(project, "optional-dependencies")
    groups = dig(tool, "pdm.dev-dependencies") | dig(document, "dependency-groups")
    manifest.groups |= {name: list(_group(groups, name)) for name in groups}
    manifest.groups["dev"] = [*manifest.groups.get("dev", []), *dig(tool, "uv.dev-dependencies")]
    manifest.entry_points |= dig(project, "entry-points")
    manifest.entry_points |= {"console_scripts": project["scripts"]} if "scripts" in project else {}
    manifest.generates |= bool(_COMPILERS.intersection(map(name_of, dig(document, "build-system.requires"))))


def _written_version(manifest: Manifest, tree: Path) -> str:
    """A version that is kept in a source file."""
    kind, _, pointer = manifest.version.partition(":")
    attribute = pointer.strip() if kind == "attr" else dig(manifest.tool, "setuptools.dynamic.version.attr")
    module = (attribute.rpartition(".")[0] if attribute else name_of(manifest.name)).replace(".", "/").replace("-", "_")
    names = [pointer.strip()] if kind == "file" else []
    for keys in ("hatch.version.path", "pdm.version.path", "setuptools.dynamic.version.file"):
        names += _listed(dig(manifest.tool, keys))
    for root in (*manifest.roots, "src", "."):
        names += [f"{root}/{module}{end}.py" for end in ("", "/__init__", "/_version", "/version", "/__version__")]
    for name in names:
        text = text_of(manifest.folder / name, tree)
        if match := _VERSION.search(text) or re.fullmatch(r"\s*(\d\S*)\s*", text):
            return match[1]
    return ""


def read_manifest(folder: Path, tree: Path) -> Manifest:
    manifest = Manifest(folder)
    _read_setup_cfg(manifest, text_of(folder / "setup.cfg", tree), tree)
    if has_script := bool(re.search(r"setuptools|distutils|skbuild", source := text_of(folder / "setup.py", tree))):
        _read_setup_py(manifest, source)
    _read_pyproject(manifest, toml_of(folder / "pyproject.toml", tree), tree)
    manifest.generates |= has_script and not manifest.name
    texts = [manifest.name, manifest.version, manifest.python, *manifest.roots, *manifest.version_files]
    texts += [target for table in manifest.entry_points.values() for target in table.values()]
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise TypeError("a name, a version or a path is not text")
    if not manifest.version[:1].isdigit():
        manifest.version = _written_version(manifest, tree) if manifest.name else ""
    manifest.extras = {canonicalize_name(extra): lines for extra, lines in manifest.extras.items()}
    return manifest
