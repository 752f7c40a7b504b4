"""The versions that a lock file records."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from polygraph.changes.diff.universes import poetry
from polygraph.changes.diff.universes.requirements import dig, name_of, text_of, toml_of


@dataclass
class Lock:
    #: Each is `name==version` or `name @ address`, perhaps with a marker.
    pins: list[str] = field(default_factory=list)
    #: What to install, from a lock that needs no manifest beside it.
    requirements: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    #: Projects within the tree, by name.
    folders: dict[str, str] = field(default_factory=dict)


def _address(package: dict[str, Any]) -> str:
    source, vcs = dig(package, "source"), dig(package, "vcs")
    inner = source.get("subdirectory") or vcs.get("subdirectory") or package.get("subdirectory")
    if "git" in source:  # uv: address?rev=tag&subdirectory=folder#commit
        parts = urlsplit(source["git"])
        inner = parse_qs(parts.query).get("subdirectory", [""])[0]
        address = f"git+{parts.scheme}://{parts.netloc}{parts.path}@{parts.fragment}"
    elif source.get("type") == "git":
        address = f"git+{source['url']}@{source['resolved_reference']}"
    elif "git" in package:
        address = f"git+{package['git']}@{package['revision']}"
    elif vcs:
        address = f"git+{vcs['url']}@{vcs['commit-id']}"
    else:
        is_index = source.get("type", "url") != "url"
        address = "" if is_index else source.get("url") or dig(package, "archive.url") or ""
    return address + (f"#subdirectory={inner}" if inner and address else "")


def _marker(package: dict[str, Any]) -> str:
    marker = package.get("marker") or package.get("markers") or ""
    marker = " or ".join(f"({each})" for each in package.get("resolution-markers", [])) or marker
    marker = marker.get("main", "") if isinstance(marker, dict) else marker
    return f" ; {marker}" if marker and "extra" not in marker and "dependency_groups" not in marker else ""


def read_lock(tree: Path) -> Lock:
    lock = Lock()
    for file in ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"):
        document = toml_of(tree / file, tree)
        for package in document.get("package") or document.get("packages") or []:
            name, source = name_of(package["name"]), dig(package, "source")
            places = [source.get(key) for key in ("editable", "virtual", "directory", "path")]
            places += [source.get("type") in ("directory", "file") and source["url"], dig(package, "directory.path")]
            if place := next(filter(None, [*places, package.get("path")]), None):
                lock.folders[name] = place
            elif address := _address(package):
                lock.pins.append(f"{name} @ {address}{_marker(package)}")
            elif "version" in package:
                lock.pins.append(f"{name}=={package['version']}{_marker(package)}")
        if document:
            lock.requirements = lock.pins if file == "pylock.toml" else []
            return lock
    pipfile = toml_of(tree / "Pipfile", tree)
    locked = json.loads(text_of(tree / "Pipfile.lock", tree) or "{}")
    lock.requirements = list(poetry.requirements(locked.get("default") or dig(pipfile, "packages")))
    lock.tests = list(poetry.requirements(locked.get("develop") or dig(pipfile, "dev-packages")))
    lock.pins = [line for line in lock.requirements if locked and "==" in line.partition(";")[0]]
    return lock
