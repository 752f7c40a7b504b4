"""The JavaScript half of a universe: a `node_modules` of the tree's own, whose entries link into the cache."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from polygraph.changes.diff.contract import Package, Side, Universe
from polygraph.changes.diff.universes.cache import Stopped, Unbuilt, content_digest, digest
from polygraph.changes.diff.universes.installer import Installer
from polygraph.changes.diff.universes.problems import problem
from polygraph.changes.diff.universes.requirements import dig, is_within, text_of

_RUN_TIME = ("dependencies", "optionalDependencies", "peerDependencies")
_KEPT = (*_RUN_TIME, "devDependencies", "peerDependenciesMeta", "overrides", "resolutions", "workspaces", "pnpm")
_LOCKS = {"npm-shrinkwrap.json": "npm", "package-lock.json": "npm", "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}


def package_json(folder: Path, within: Path) -> dict[str, Any]:
    try:
        document = json.loads(text_of(folder / "package.json", within) or "{}")
    except (ValueError, RecursionError) as error:
        raise Unbuilt(f"package.json is not valid JSON: {error}") from None
    if not isinstance(document, dict) or not all(isinstance(document.get(key, {}), dict) for key in _KEPT[:4]):
        raise Unbuilt("package.json is malformed")
    return document


def _needs(document: dict[str, Any], keys: tuple[str, ...] = _RUN_TIME) -> dict[str, Any]:
    return {name: wanted for key in keys for name, wanted in document.get(key, {}).items()}


class _Plan:
    """The only files of a tree that an installer sees. Its scripts and its settings are not among them."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.manifests: dict[str, dict[str, Any]] = {}
        self.lock = next((name for name in _LOCKS if (tree / name).is_file()), "")
        self.files = [name for name in (self.lock, "pnpm-workspace.yaml") if name and is_within(tree / name, tree)]
        self._add(tree)
        given = self.manifests["."].get("workspaces", [])
        patterns = given if isinstance(given, list) else list(dig(given, "packages"))
        patterns = patterns + re.findall(r"(?m)^\s*-\s*['\"]?([\w@./*-]+)", text_of(tree / "pnpm-workspace.yaml", tree))
        for pattern in patterns:
            with suppress(ValueError, NotImplementedError):
                for file in sorted(tree.glob(f"{pattern}/package.json")):
                    self._add(file.parent)

    def _add(self, folder: Path) -> None:
        name = os.path.relpath(folder, self.tree)
        if (
            name in self.manifests
            or "node_modules" in name
            or name.startswith("..")
            or not is_within(folder, self.tree)
        ):
            return
        document = package_json(folder, self.tree)
        keys = (*_KEPT, "name") if name == "." else (*_KEPT, "name", "version")
        self.manifests[name] = {key: document[key] for key in keys if key in document}
        for wanted in _needs(document, _KEPT[:4]).values():
            if match := re.match(r"(?:file:|link:|(?=\.\.?/))(.+)", str(wanted)):
                path = Path(os.path.normpath(folder / match[1]))
                if path.is_dir():
                    self._add(path)
                elif path.is_relative_to(self.tree) and is_within(path, self.tree):
                    self.files.append(os.path.relpath(path, self.tree))

    def needs(self, keys: tuple[str, ...]) -> bool:
        return any(_needs(document, keys) for document in self.manifests.values())

    @property
    def fingerprint(self) -> str:
        return digest([self.manifests, {name: content_digest(self.tree / name) for name in self.files}])

    def write(self, folder: Path, with_tools: bool) -> None:
        for name, document in self.manifests.items():
            # With no lock to agree with, a tool that cannot be found need not stop the rest.
            kept = {k: v for k, v in document.items() if with_tools or self.lock or k != "devDependencies"}
            (folder / name).mkdir(parents=True, exist_ok=True)
            (folder / name / "package.json").write_text(json.dumps(kept), encoding="utf-8")
        for name in self.files:
            if (self.tree / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.tree / name, folder / name)


def _command(tool: str, plan: _Plan, with_tools: bool, is_frozen: bool) -> list[str]:
    if tool == "npm":
        words = ["ci" if is_frozen else "install", "--no-audit", "--no-fund", "--fetch-retries=0"]
        words += ["--include=dev" if with_tools else "--omit=dev"]
        return [tool, *words, "--ignore-scripts", *(["--legacy-peer-deps"] if plan.lock and not is_frozen else [])]
    if tool == "yarn" and "__metadata:" in text_of(plan.tree / plan.lock, plan.tree):
        return [tool, "install", "--mode=skip-build"]
    production = [] if with_tools else ["--prod" if tool == "pnpm" else "--production"]
    return [tool, "install", "--frozen-lockfile", "--ignore-scripts", *production]


def _variables(scratch: Path) -> dict[str, str]:
    """A dependency from git can run code despite `--ignore-scripts`, so no download cache outlives an install."""
    names = ("npm_config_cache", "npm_config_store_dir", "YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER", "XDG_CACHE_HOME")
    folders = {name: str(scratch / name) for name in (*names, "XDG_DATA_HOME", "XDG_STATE_HOME")}
    return folders | {"YARN_NODE_LINKER": "node-modules", "npm_config_update_notifier": "false", "CI": "true"}


def _entries(modules: Path) -> Iterator[Path]:
    for entry in modules.iterdir() if modules.is_dir() else ():
        is_scope = entry.name.startswith("@") and entry.is_dir() and not entry.is_symlink()
        yield from entry.iterdir() if is_scope else [entry]


def _link(installed: Path, plan: _Plan) -> None:
    """A workspace's link must lead to its code in the tree, and not to the bare manifest beside the install."""
    for name in plan.manifests:
        own = plan.tree / name / "node_modules"
        if own.is_symlink():
            own.unlink()
        shutil.rmtree(own, ignore_errors=True)
        for entry in _entries(installed / name / "node_modules"):
            member = os.path.relpath(os.path.realpath(entry), os.path.realpath(installed))
            link = plan.tree / entry.relative_to(installed)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(plan.tree / member if member in plan.manifests else entry, entry.is_dir())


def _packages(plan: _Plan, installed: Path) -> dict[str, Package]:
    """Breadth first, so that of two versions of a package the one nearer the project is listed."""
    found: dict[str, Package] = {}
    waiting = [(plan.tree / name, each) for name, document in plan.manifests.items() for each in _needs(document)]
    for start, name in waiting:
        places = (folder / "node_modules" / name for folder in (start, *start.parents))
        folder = next((place.resolve() for place in places if (place / "package.json").is_file()), None)
        if f"npm:{name}" in found or not folder or not is_within(folder, installed):
            continue
        with suppress(Unbuilt):
            document = package_json(folder, installed)
            requires = tuple(f"npm:{each}" for each in _needs(document))
            found[f"npm:{name}"] = Package(str(document.get("version", "")), (name,), folder, requires)
            waiting += [(folder, each) for each in _needs(document)]
    return {
        key: Package(each.version, each.modules, each.folder, tuple(filter(found.__contains__, each.requires)))
        for key, each in sorted(found.items())
    }


def _install(universe: Universe, plan: _Plan, theirs: str, installer: Installer, with_tests: bool) -> Path | None:
    tool = _LOCKS.get(plan.lock, "npm")
    search = installer.environment.get("PATH", os.defpath)
    is_same = theirs == plan.fingerprint
    if tool != "npm" and not shutil.which(tool, path=search):
        message = f"`{tool}` is not on PATH, so npm chose the versions, which may not be those of {plan.lock}"
        problem(universe, message, f"Install {tool}.", is_grave=not is_same and plan.needs(_RUN_TIME))
        tool = "npm"
    if not shutil.which(tool, path=search):
        raise Unbuilt("there is no `npm` on PATH")
    is_locked = _LOCKS.get(plan.lock) == tool
    occasion = None if is_locked else sorted([plan.fingerprint, theirs]) if theirs else date.today()

    def install(with_tools: bool) -> Path:
        def make(entry: Path) -> None:
            plan.write(entry, with_tools)
            try:
                installer.confined(_command(tool, plan, with_tools, is_locked), entry, _variables)
            except Unbuilt as error:
                if tool != "npm" or not is_locked or not re.search("EUSAGE|ERESOLVE", str(error)):
                    raise
                installer.confined(_command(tool, plan, with_tools, False), entry, _variables)

        registry = [value for name, value in installer.environment.items() if name.lower() == "npm_config_registry"]
        return installer.cached("node", [plan.fingerprint, tool, with_tools, occasion, registry], make)

    if with_tests and plan.needs(("devDependencies",)):
        try:
            return install(True)
        except Stopped:
            raise
        except Unbuilt as error:
            problem(universe, f"the development dependencies could not be installed: {error}")
    return install(False) if plan.needs(_RUN_TIME) else None


def build_node(
    universe: Universe, installer: Installer, checkout: Path | None, other: Side | None, tests: bool
) -> None:
    tree, plan, theirs = universe.side.tree, None, ""
    with suppress(Unbuilt, OSError):
        theirs = _Plan(other.tree).fingerprint if other else ""
    try:
        plan = _Plan(tree)
        universe.version = universe.version or str(package_json(tree, tree).get("version", ""))
        if not plan.needs(_KEPT[:4] if tests else _RUN_TIME):
            return
        installed = _install(universe, plan, theirs, installer, tests)
    except (Unbuilt, OSError) as error:
        installed = checkout if plan and checkout and (checkout / "node_modules").is_dir() else None
        consequence = f". It runs with the node_modules of {checkout} instead" if installed else ""
        is_grave = not (plan and installed and theirs == plan.fingerprint)
        problem(universe, f"node_modules could not be installed: {error}{consequence}", is_grave=is_grave)
    if plan and installed:
        _link(installed, plan)
        universe.packages |= _packages(plan, installed)
        universe.readable += tuple(str(installed / name / "node_modules") for name in plan.manifests)
