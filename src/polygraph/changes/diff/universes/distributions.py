"""What installed Python packages say about themselves."""

import re
from collections.abc import Iterable, Iterator
from email import message_from_string
from email.message import Message
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from polygraph.changes.diff.contract import Package
from polygraph.changes.diff.universes.manifests import Manifest
from polygraph.changes.diff.universes.requirements import is_within, name_of

_EXTRA = re.compile(r"""\bextra\s*==\s*['"]([^'"]+)['"]""")


def lenient_text(file: Path, folder: Path) -> str:
    """Enough of a package's file, in whatever encoding, unless it is a link that leads out of `folder`."""
    if not file.is_file() or not is_within(file, folder):
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        return opened.read(4 * 2**20)


def metadata_of(info: Path) -> Message:
    return message_from_string(lenient_text(info / "METADATA", info.parent))


def files_of(info: Path) -> list[str]:
    lines = lenient_text(info / "RECORD", info.parent).splitlines()
    return [line.rsplit(",", 2)[0].strip('"') for line in lines]


def manifest_of(metadata: Message, folder: Path) -> Manifest:
    name, version, python = (str(metadata.get(key, "")) for key in ("Name", "Version", "Requires-Python"))
    manifest = Manifest(folder, name, version, python)
    for line in metadata.get_all("Requires-Dist", []):
        for extra in _EXTRA.findall(line):
            manifest.extras.setdefault(name_of(extra), []).append(_EXTRA.sub("python_version >= '3'", line))
        if not _EXTRA.search(line):
            manifest.dependencies.append(line)
    return manifest


def _modules(info: Path) -> tuple[str, ...]:
    files = [file for file in files_of(info) if file.endswith((".py", ".so", ".pyd"))]
    return tuple(sorted({top for file in files if (top := re.split(r"[./]", file)[0]).isidentifier()}))


def _parsed(lines: Iterable[str], python: str) -> Iterator[Requirement]:
    facts = {"python_version": python.rpartition(".")[0], "python_full_version": python} if python else {}
    for line in lines:
        try:
            requirement = Requirement(line)
            if not requirement.marker or requirement.marker.evaluate(facts):
                yield requirement
        except (InvalidRequirement, ValueError, KeyError):
            continue


def installed_packages(environment: Path, requirements: Iterable[str], python: str) -> dict[str, Package]:
    """Those that `requirements` lead to, under this version of Python."""
    infos = [*environment.glob("lib/python*/site-packages/*.dist-info"), *environment.glob("Lib/site-packages/*-info")]
    folders = {name_of(info.name.partition("-")[0]): info for info in infos}
    packages: dict[str, Package] = {}
    waiting, seen = list(_parsed(requirements, python)), set()
    while waiting:
        requirement = waiting.pop()
        name, extras = name_of(requirement.name), frozenset(map(name_of, requirement.extras))
        if name not in folders or (name, extras) in seen:
            continue
        seen.add((name, extras))
        manifest = manifest_of(metadata_of(folders[name]), folders[name])
        lines = manifest.dependencies + [line for extra in extras for line in manifest.extras.get(extra, [])]
        waiting += (needed := list(_parsed(lines, python)))
        requires = {name_of(each.name) for each in needed}.union(packages[name].requires if name in packages else ())
        found = tuple(sorted(requires.intersection(folders) - {name}))
        packages[name] = Package(manifest.version, _modules(folders[name]), folders[name], found)
    return dict(sorted(packages.items()))
