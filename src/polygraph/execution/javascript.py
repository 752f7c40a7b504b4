"""Which Node runs the user's JavaScript, and which esbuild builds their TypeScript."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from polygraph.core.errors import Refusal

OLDEST_NODE = 20
ESBUILD_VERSION = "0.28.2"
_OLDEST_ESBUILD = (0, 18)
_INSTALL_SECONDS = 90
#: What node/loader.mjs needs to load modules afresh.
_NODE_OPTIONS = "--experimental-vm-modules --experimental-import-meta-resolve --no-warnings"


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


@cache
def _node_version(node: str) -> str:
    try:
        done = subprocess.run([node, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()


def find_node(environment: Mapping[str, str]) -> str:
    remedy = f"Install Node {OLDEST_NODE} or later, and put it first on PATH."
    if not (node := shutil.which("node", path=environment.get("PATH", os.defpath))):
        raise Refusal("no-node", "JavaScript and TypeScript need Node, and there is no `node` on PATH.", remedy)
    if _version(version := _node_version(node)) < (OLDEST_NODE,):
        problem = f"is {version}, which is too old" if version else "does not run"
        raise Refusal("no-node", f"The Node at `{node}` {problem}.", remedy)
    return os.path.abspath(node)


def node_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {**environment, "NODE_OPTIONS": f"{environment.get('NODE_OPTIONS', '')} {_NODE_OPTIONS}".strip()}


def find_package(name: str, file: Path) -> Path | None:
    """The folder of a package that `file` can import."""
    folders = (folder / "node_modules" / name for folder in file.resolve().parents)
    return next((folder for folder in folders if os.path.isfile(folder / "package.json")), None)


def manifest(folder: Path) -> dict[str, object]:
    """A folder's package.json, or nothing."""
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads((folder / "package.json").read_bytes()), dict):
            return found
    return {}


def is_es_module(file: Path) -> bool:
    """Whether its suffix or its package says so."""
    package = next((folder for folder in file.parents if os.path.isfile(folder / "package.json")), None)
    declared = package is not None and manifest(package).get("type") == "module"
    return file.suffix in (".mjs", ".mts") or (declared and file.suffix not in (".cjs", ".cts"))


def package_root(file: Path) -> Path:
    """The outermost folder of the file's repository that has a package.json, else the file's own."""
    root = None
    for folder in file.parents:
        if root and folder == Path.home():
            break
        if any(os.path.exists(folder / mark) for mark in ("package.json", "tsconfig.json")):
            root = folder
        if os.path.exists(folder / ".git") or folder.parent.name == "node_modules":
            break
    return root or file.parent


def find_esbuild(file: Path) -> Path:
    """The folder of the project's esbuild, else of the pinned one. Only a sandboxed worker runs either."""
    own = find_package("esbuild", file)
    if own and _version(str(manifest(own).get("version"))) >= _OLDEST_ESBUILD:
        return own
    from platformdirs import user_cache_path

    home = user_cache_path("polygraph") / f"esbuild-{ESBUILD_VERSION}"
    if not os.path.isfile(home / "node_modules/esbuild/package.json"):
        _install_esbuild(home)
    return home / "node_modules/esbuild"


def _install_esbuild(home: Path) -> None:
    """Into a folder of its own that is then renamed, so that processes may race."""
    options = ("--ignore-scripts", "--no-audit", "--no-fund", "--include=optional", "--update-notifier=false")
    patience = ("--fetch-retries=0", "--fetch-timeout=20000", "--prefer-offline")
    cause = "there is no `npm` on PATH"
    try:
        if npm := shutil.which("npm"):
            home.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=home.parent, ignore_cleanup_errors=True) as folder:
                (staged := Path(folder, "staged")).mkdir()
                command = [npm, "install", f"--prefix={staged}", *options, *patience, f"esbuild@{ESBUILD_VERSION}"]
                done = subprocess.run(
                    command, cwd=staged, stdin=subprocess.DEVNULL, capture_output=True, timeout=_INSTALL_SECONDS
                )
                code = re.search(r"\bcode (\w+)", done.stderr.decode(errors="replace"))
                cause = f"npm failed with {code[1]}" if code else "npm did not fetch its program"
                if not done.returncode and any(staged.glob("node_modules/@esbuild/*")):
                    staged.rename(home)
    except subprocess.TimeoutExpired:
        cause = "npm did not finish"
    except OSError as error:  # also when another process was first
        cause = f"{home} cannot be written ({error.strerror})"
    if not os.path.isfile(home / "node_modules/esbuild/package.json"):
        message = f"TypeScript and JSX are built with esbuild, which could not be installed: {cause}."
        remedy = "Run this once while online, or add it to the project with `npm install --save-dev esbuild`."
        raise Refusal("no-esbuild", message, remedy)
