"""All that one side's Python declares, gathered from its manifests, requirements files and lock."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from polygraph.changes.diff.contract import Side
from polygraph.changes.diff.universes.cache import Unbuilt, content_digest, digest
from polygraph.changes.diff.universes.distributions import manifest_of, metadata_of
from polygraph.changes.diff.universes.locks import Lock, read_lock
from polygraph.changes.diff.universes.manifests import Manifest, read_manifest
from polygraph.changes.diff.universes.requirements import Wanted, dig, is_within, name_of, text_of

_RUN_FILES = ("requirements.txt", "requirements.in")
_RUN_KINDS = ("prod", "production", "base", "main", "common", "runtime", "default")
_TEST_KINDS = (("test", "tests", "testing"), ("dev", "develop", "development"))


@dataclass
class Project:
    #: The tree's own, and then those of the projects within it that it depends on.
    manifests: list[Manifest]
    run: Wanted
    tests: Wanted
    pins: list[str] = field(default_factory=list)
    #: From `.python-version`, as a specifier.
    python: str = ""

    @property
    def is_bare(self) -> bool:
        own = self.manifests[0]
        return not (own.name or own.is_dynamic or self.run.requirements or self.run.archives or self.python)

    @property
    def fingerprint(self) -> str:
        """Equal for two sides that declare the same run-time dependencies."""
        archives = list(map(content_digest, self.run.archives))
        pins = self.pins + self.run.constraints if self.run.requirements else []
        return digest([sorted(set(self.run.requirements)), sorted(pins), archives])


def _files(tree: Path, kinds: Iterable[str]) -> list[Path]:
    shapes = (
        "requirements-{}",
        "requirements_{}",
        "{}-requirements",
        "{}_requirements",
        "requirements/{}",
        "{}/requirements",
    )
    return [path for kind in kinds for shape in shapes if (path := tree / f"{shape.format(kind)}.txt").is_file()]


def _local_sources(manifest: Manifest, lock: Lock, tree: Path) -> dict[str, Path]:
    """The names that stand for something in the tree, and must never be asked of an index."""
    places = {name: tree / place for name, place in lock.folders.items()}
    for pattern in dig(manifest.tool, "uv.workspace.members"):
        for folder in tree.glob(pattern) if pattern not in ("", ".") else []:
            if folder.is_dir() and is_within(folder, tree):
                places[name_of(read_manifest(folder, tree).name)] = folder
    for name, source in dig(manifest.tool, "uv.sources").items():
        if path := dig(source, "path"):
            places[name_of(name)] = tree / path
    return places | {name_of(manifest.name): tree}


def _follow(wanted: Wanted, manifests: list[Manifest], places: dict[str, Path]) -> None:
    """Put what the tree's own projects need in place of the requirements that name them."""
    seen: set[tuple[Path, str]] = set()
    while True:
        for line in [line for line in wanted.requirements if name_of(line) in places]:
            wanted.requirements.remove(line)
            extras = match[1] if (match := re.match(r"[\w.-]+(\[.*?\])", line)) else ""
            wanted.add([f"./{os.path.relpath(places[name_of(line)], wanted.tree)}{extras}"], wanted.tree)
        if not wanted.folders:
            return
        folder, asked = wanted.folders.pop()
        if not (manifest := next((each for each in manifests if each.folder.samefile(folder)), None)):
            manifests.append(manifest := read_manifest(folder, wanted.tree))
            places[name_of(manifest.name)] = folder
        for extra in ("", *map(name_of, asked)):
            if (folder, extra) not in seen:
                seen.add((folder, extra))
                wanted.add(manifest.extras.get(extra, []) if extra else manifest.dependencies, folder)


def _read_tree(tree: Path, complete: Callable[[Manifest], None]) -> Project:
    own, lock = read_manifest(tree, tree), read_lock(tree)
    complete(own)
    project = Project([own], Wanted(tree), Wanted(tree))
    run, tests, listed, pinned = project.run, project.tests, Wanted(tree), Wanted(tree)
    for file in [tree / name for name in _RUN_FILES if (tree / name).is_file()][:1] or _files(tree, _RUN_KINDS)[:1]:
        listed.read(file)
    listed.add(lock.requirements, tree)
    pinned.add(lock.pins, tree)
    project.pins = pinned.requirements
    if own.dependencies:  # beside a manifest, a requirements file pins versions, and may also list tools
        run.add(own.dependencies, tree)
        run.indexes, run.constraints, run.archives = listed.indexes, listed.constraints, run.archives + listed.archives
        run.folders += listed.folders
        project.pins = project.pins or [re.sub(r"\[.*?\]", "", line) for line in listed.requirements]
    else:
        run = project.run = listed
    for kinds in _TEST_KINDS:
        for kind in kinds:
            lines = own.extras.get(kind, []) + own.groups.get(kind, [])
            tests.add([line.removeprefix("-e ") for line in lines], tree)
        for file in _files(tree, kinds):
            tests.read(file)
        if tests.requirements:
            break
    tests.add(lock.tests, tree)
    places = _local_sources(own, lock, tree)
    for wanted in (run, tests):
        _follow(wanted, project.manifests, places)
    if match := re.match(r"\s*(?:cpython[-@]|python)?(3\.\d+)", text_of(tree / ".python-version", tree)):
        project.python = f"=={match[1]}.*"
    return project


def release_info(side: Side) -> Path | None:
    return next(iter(sorted(side.tree.glob("*.dist-info"))), None) if side.release else None


def read_project(side: Side, complete: Callable[[Manifest], None] = lambda manifest: None) -> Project:
    """`complete` may add to the tree's manifest what only a build can tell."""
    try:
        if not (info := release_info(side)):
            return _read_tree(side.tree, complete)
        project = Project([own := manifest_of(metadata_of(info), side.tree)], Wanted(side.tree), Wanted(side.tree))
        project.run.add(own.dependencies, side.tree)
        _follow(project.run, project.manifests, {name_of(own.name): side.tree})
    except (AttributeError, KeyError, TypeError, ValueError, NotImplementedError, RecursionError) as error:
        raise Unbuilt(f"a manifest or lock file is malformed ({error})") from None
    return project
