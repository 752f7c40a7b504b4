"""The packages whose versions differ between two universes, and what their changelogs say."""

import io
import re
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.request import url2pathname

from packaging.version import InvalidVersion, Version

from polygraph.changes.diff.contract import Package, Universe
from polygraph.changes.diff.universes.cache import Unbuilt
from polygraph.changes.diff.universes.changelogs import as_markdown, entries_between
from polygraph.changes.diff.universes.distributions import files_of, lenient_text, metadata_of
from polygraph.changes.diff.universes.downloads import download
from polygraph.changes.diff.universes.installer import Installer, scratch_folder
from polygraph.changes.diff.universes.interpreters import choose_interpreter
from polygraph.changes.diff.universes.node import package_json
from polygraph.changes.diff.universes.project import release_info
from polygraph.changes.diff.universes.requirements import dig, name_of, toml_of
from polygraph.core.change import Bump
from polygraph.execution.sandbox import strongest_level

_FILE = re.compile(r"(?i)(change_?-?(s|log)|history|news|release[-_]?(s|notes)|whats_?new|versions)(\.(md|rst|txt))?")
_LABEL = re.compile(r"(?i)change|release ?-?_?notes|history|what.?s ?new|^news$|^releases$")
_TEXT_BYTES = 2 * 2**20
_SDIST_BYTES = 20 * 2**20
#: For all that must be downloaded, however many packages changed.
_SECONDS = 12
#: The text of what may be a changelog, and where it was found.
_Source = tuple[str, str]


def _members(data: bytes) -> Iterator[tuple[str, bytes]]:
    def is_changelog(name: str) -> bool:
        return name.count("/") <= 3 and bool(_FILE.fullmatch(PurePosixPath(name).name))

    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from (
                (name, archive.open(name).read(_TEXT_BYTES)) for name in archive.namelist() if is_changelog(name)
            )
        return
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        for member in tar:
            if member.offset_data + member.size > 10 * _SDIST_BYTES:
                return
            if member.isfile() and is_changelog(member.name) and (file := tar.extractfile(member)):
                yield member.name, file.read(_TEXT_BYTES)


class _Finder:
    def __init__(self, universe: Universe, follow_links: bool, cancelled: Callable[[], bool]) -> None:
        self._deadline = time.monotonic() + _SECONDS
        self._follow_links = follow_links
        self._cancelled = cancelled
        self._installer = Installer(universe.environment, strongest_level(), self._is_late)

    def _is_late(self) -> bool:
        return self._cancelled() or time.monotonic() > self._deadline

    def _sdist(self, name: str, version: str, needs: str) -> bytes:
        """uv says where the index keeps it, but only if it is allowed to build."""
        if self._is_late():
            raise Unbuilt("time ran out")
        with scratch_folder() as work:
            (work / "wanted.in").write_text(f"{name_of(name)}=={Version(version)}\n", encoding="utf-8")
            words = ["pip", "compile", "wanted.in", "--no-deps", "-o", "pylock.toml", "--quiet", "--python"]
            self._installer.uv([*words, choose_interpreter(None, None, [[needs]]).path], work, builds=True)
            packages = toml_of(work / "pylock.toml", work).get("packages", [])
            sdist = dig(next(iter(packages), {}), "sdist")
            url = sdist.get("url", "")
            if "path" in sdist or url.startswith("file://"):
                with (work / (sdist.get("path") or url2pathname(url[7:]))).open("rb") as file:
                    return file.read(_SDIST_BYTES)
        if not url or sdist.get("size", 0) > _SDIST_BYTES:
            return b""
        if not (data := download(url, _SDIST_BYTES, self._deadline - time.monotonic(), is_trusted=True)):
            raise Unbuilt("the sdist could not be downloaded")
        return data

    def _in_sdist(self, name: str, version: str, needs: str) -> Iterator[_Source]:
        def make(entry: Path) -> None:
            data = self._sdist(name, version, needs)
            with suppress(tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
                for _, (path, text) in zip(range(8), _members(data), strict=False):
                    if not (file := entry / PurePosixPath(path).name).exists() or file.stat().st_size < len(text):
                        file.write_bytes(text)

        with suppress(Unbuilt, OSError, InvalidVersion):
            entry = self._installer.cached("changelogs", [name, version], make)
            for file in sorted(entry.iterdir()):
                yield lenient_text(file, entry), f"{file.name} in the sdist"

    def _python(self, info: Path, links: list[str]) -> Iterator[_Source]:
        metadata = metadata_of(info)
        for label, _, url in (str(each).partition(",") for each in metadata.get_all("Project-URL", [])):
            links += [url.strip()] if _LABEL.search(label) and re.fullmatch(r"\s*https?://\S+\s*", url) else []
        for name in files_of(info):
            if _FILE.fullmatch(PurePosixPath(name).name):
                yield lenient_text(info.parent / name, info.parent), name
        folded = re.sub(r"\n {7}[ |]", "\n", str(metadata.get("Description", "")))
        yield folded or str(metadata.get_payload()), "the package's description"
        name, version, needs = (str(metadata.get(key, "")) for key in ("Name", "Version", "Requires-Python"))
        yield from self._in_sdist(name, version, needs)
        for link in links[:2] if self._follow_links else []:
            if not self._is_late():
                raw = re.sub(r"^(https://(?:github|gitlab)\.com/[^?#]+?)/blob/", r"\1/raw/", link)
                page = download(raw, _TEXT_BYTES, min(5, self._deadline - time.monotonic()))
                yield as_markdown(page.decode("utf-8-sig", "replace")), link

    def _npm(self, folder: Path, links: list[str]) -> Iterator[_Source]:
        document = package_json(folder, folder)
        repository = dig(document, "repository.url") or document.get("repository", "")
        if match := re.search(r"github(?:\.com)?[:/]([\w.-]+/[\w.-]+?)(\.git)?(#.*)?$", str(repository)):
            links.append(f"https://github.com/{match[1]}/releases")
        files = sorted(folder.iterdir())
        for pattern in (_FILE, re.compile(r"(?i)readme(\.\w+)?")):
            yield from ((lenient_text(file, folder), file.name) for file in files if pattern.fullmatch(file.name))

    def bump(self, key: str, old: Package, new: Package) -> Bump:
        bump, links = Bump(key.removeprefix("npm:"), old.version, new.version), list[str]()
        folder = new.folder
        with suppress(InvalidVersion):
            folder = old.folder if Version(old.version) > Version(new.version) else folder
        with suppress(Unbuilt, OSError):
            for text, place in (self._npm if key.startswith("npm:") else self._python)(folder, links) if folder else ():
                if entries := entries_between(text, old.version, new.version):
                    bump.changelog, bump.link = entries, place
                    return bump
        bump.link = links[0] if links else ""
        return bump


def bumps(
    old: Universe, new: Universe, cancelled: Callable[[], bool] = lambda: False, *, follow_links: bool = True
) -> list[Bump]:
    """Two releases of one distribution come first. With `follow_links`, a changelog's web address may be fetched."""
    pairs = {key: (old.packages[key], package) for key, package in new.packages.items() if key in old.packages}
    before, after = old.side.release, new.side.release
    if before and after and name_of(before[0]) == name_of(after[0]):
        own = (
            Package(old.version or before[1], folder=release_info(old.side)),
            Package(new.version or after[1], folder=release_info(new.side)),
        )
        pairs = {name_of(after[0]): own, **pairs}
    finder = _Finder(new, follow_links, cancelled)
    return [finder.bump(key, *pair) for key, pair in pairs.items() if pair[0].version != pair[1].version]
