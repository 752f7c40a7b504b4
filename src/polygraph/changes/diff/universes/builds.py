"""Makes a source tree behave as if it were installed, while its code is still imported from where it lies."""

import os
import re
import shutil
import zipfile
from email import message_from_string
from pathlib import Path

from packaging.version import InvalidVersion, Version

from polygraph.changes.diff.contract import Side
from polygraph.changes.diff.universes.cache import Unbuilt, content_digest
from polygraph.changes.diff.universes.distributions import manifest_of
from polygraph.changes.diff.universes.installer import Installer, scratch_folder
from polygraph.changes.diff.universes.interpreters import Interpreter
from polygraph.changes.diff.universes.manifests import Manifest
from polygraph.changes.diff.universes.requirements import is_within, name_of

#: How each tool that reads git's tags is told a version instead.
_PRETENCES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)


def described_version(side: Side) -> str:
    try:
        return str(Version(side.described))
    except InvalidVersion:
        return "0.0.0"


def roots_of(manifest: Manifest, tree: Path) -> list[Path]:
    folder = manifest.folder
    usual = [folder / name for name in ("src", "lib", "python") if not (folder / name / "__init__.py").exists()]
    found = [folder / root for root in manifest.roots] + [each for each in usual if any(each.rglob("*.py"))]
    return [Path(os.path.normpath(root)) for root in (*found, folder) if root.is_dir() and is_within(root, tree)]


def _create(path: Path, data: bytes, tree: Path) -> None:
    if not os.path.lexists(path) and is_within(path, tree):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def write_generated(manifest: Manifest, side: Side) -> None:
    """What needs no build: setuptools-scm's version file, and a name for a package whose folder has another."""
    version = described_version(side)
    source = (
        f"__version__ = version = {version!r}\n"
        f"__version_tuple__ = version_tuple = {Version(version).release!r}\n"
        "__commit_id__ = commit_id = None\n"
    )
    for name in manifest.version_files:
        _create(manifest.folder / name, (source if name.endswith(".py") else version).encode(), side.tree)
    for package, place in manifest.renamed.items():
        if is_within(manifest.folder / place, side.tree) and not os.path.lexists(manifest.folder / package):
            (manifest.folder / package).symlink_to(place, target_is_directory=True)


def write_metadata(manifest: Manifest, version: str, installer: Installer) -> Path:
    """A folder to put on the path, for `importlib.metadata`."""
    lines = ["Metadata-Version: 2.1", f"Name: {manifest.name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {line}" for line in manifest.dependencies]
    points = [
        line
        for group, table in manifest.entry_points.items()
        for line in (f"[{group}]", *(f"{name} = {target}" for name, target in table.items()))
    ]

    def make(folder: Path) -> None:
        stem = name_of(manifest.name).replace("-", "_") + "-" + re.sub(r"[^\w.+!]", "_", version)
        (info := folder / f"{stem}.dist-info").mkdir()
        (info / "METADATA").write_text("\n".join(lines) + "\n", encoding="utf-8")
        (info / "entry_points.txt").write_text("\n".join(points) + "\n", encoding="utf-8")

    return installer.cached("metadata", [lines, points], make)


def _wheel(manifest: Manifest, side: Side, interpreter: Interpreter, installer: Installer) -> Path:
    version = described_version(side)

    def make(entry: Path) -> None:
        with scratch_folder() as work:  # a copy, so that the build cannot change what is compared
            shutil.copytree(side.tree, work / "tree", symlinks=True, ignore=shutil.ignore_patterns("node_modules"))
            words = ["build", "--wheel", "--no-sources", "--python", interpreter.path, "--out-dir", "out", "tree"]
            installer.uv(words, work, builds=True, more=dict.fromkeys(_PRETENCES, version))
            if not (wheels := [wheel for wheel in work.glob("out/*.whl") if is_within(wheel, work)]):
                raise Unbuilt("the build made no wheel")
            shutil.copyfile(wheels[0], entry / "built.whl")

    return installer.cached("builds", [content_digest(side.tree), version, interpreter], make) / "built.whl"


def build(manifest: Manifest, side: Side, interpreter: Interpreter, installer: Installer) -> None:
    """Build a wheel, complete `manifest` from it, and give the tree the files that only the wheel has."""
    try:
        with zipfile.ZipFile(_wheel(manifest, side, interpreter, installer)) as wheel:
            names = [name for name in wheel.namelist() if not name.endswith("/")]
            for name in names:
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                    built = manifest_of(message_from_string(wheel.read(name).decode(errors="replace")), side.tree)
                    manifest.name, manifest.version, manifest.extras = built.name, built.version, built.extras
                    manifest.dependencies = built.dependencies if manifest.is_dynamic else manifest.dependencies
            names = [name for name in names if not re.match(r"[^/]+\.(dist-info|data)/", name)]
            for top in sorted({name.partition("/")[0] for name in names} - set(manifest.renamed)):
                own = [name for name in names if name.partition("/")[0] == top]
                root = _root_of(own, manifest, side.tree)
                for name in own:
                    _create(root / name, wheel.read(name), side.tree)
    except zipfile.BadZipFile:
        raise Unbuilt("the build made a broken wheel") from None


def _root_of(names: list[str], manifest: Manifest, tree: Path) -> Path:
    """The folder that holds the sources of these files of a wheel, so that none is ever imported from a copy."""
    roots = roots_of(manifest, tree)
    sources = [name for name in names if name.endswith(".py")]
    for root in (*roots, *sorted(tree.glob("*/")), *sorted(tree.glob("*/*/"))):
        if is_within(root, tree) and root.name != "build" and any((root / name).is_file() for name in sources):
            manifest.roots += [] if root in roots else [str(root.relative_to(tree))]
            return root
    return roots[0]
