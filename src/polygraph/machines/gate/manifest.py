"""The committed hashes of what last passed. It shows what has been edited since, and vouches for nothing."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.files import read_text, shown
from polygraph.core.rules import migrations_file, rules_file
from polygraph.machines.admission.decisions import approvals_file
from polygraph.machines.corpus.windows import corpus_files
from polygraph.machines.gate.plan import Plan, Unit
from polygraph.machines.project.hashing import Sources
from polygraph.machines.rules.ledger_file import ledger_path

MANIFEST, FORMAT = "polygraph.lock", 1
RESTAMP = f"Run `polygraph gate --stamp`, and commit {MANIFEST}."
#: For each role, the SHA-256 of each file, by its path from the project's root.
Hashes = dict[str, dict[str, str]]
_HEADER = "# Written by `polygraph gate --stamp`. After a merge conflict, run that again.\n"


class Stamp(msgspec.Struct, forbid_unknown_fields=True):
    tool: str
    provenance: dict[str, str]
    hashes: Hashes


class _Manifest(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    machines: dict[str, Stamp] = {}


def hashes_in(plan: Plan) -> dict[str, Hashes]:
    sources = Sources(plan.root)
    return {name: _hashes(unit, plan.root, sources) for name, unit in plan.units.items()}


def _hashes(unit: Unit, root: Path, sources: Sources) -> Hashes:
    found, hashes = unit.found, Hashes()
    roles = dict.fromkeys(sources.files_of(found), "imports")
    special = {rules_file(found.file): "rules", migrations_file(found.file): "migrations", found.file: "machine"}
    special |= dict(zip(found.companions, ("contract", "rules"), strict=False))
    roles |= {file: role for file, role in special.items() if file in roles}
    roles |= dict.fromkeys(_trace_files(unit), "traces")
    for file, role in roles.items():
        hashes.setdefault(role, {})[Path(os.path.relpath(file, root)).as_posix()] = _digest(file)
    return hashes


def _trace_files(unit: Unit) -> list[Path]:
    files = []
    for path in unit.traces.values():
        with suppress(Refusal):  # which its replay reports
            files += corpus_files(path)
    return files


def own_files(unit: Unit) -> list[Path]:
    """Those that mean nothing apart from the machine."""
    file = unit.found.file
    beside = [rules_file(file), migrations_file(file), approvals_file(file), ledger_path(file)]
    return [*beside, *unit.found.companions, *_trace_files(unit), *unit.snapshots.values()]


def _digest(file: Path) -> str:
    """The same whichever line endings the checkout has."""
    digest = hashlib.sha256()
    try:
        with file.open("rb") as lines:
            for at, line in enumerate(lines):
                digest.update((line if at else line.removeprefix(b"\xef\xbb\xbf")).replace(b"\r\n", b"\n"))
    except OSError as error:
        message = f"The file cannot be read: {error.strerror}."
        raise Refusal("unreadable-file", message, "Check the path and its permissions.", shown(file)) from None
    return digest.hexdigest()


def differences(before: Hashes, after: Hashes) -> Iterator[str]:
    old, new = ({file: each[file] for each in hashes.values() for file in each} for hashes in (before, after))
    for file in sorted(old.keys() | new.keys()):
        if old.get(file) != new.get(file):
            yield f"{file} {'is new' if file not in old else 'changed' if file in new else 'is gone'}"


def read_manifest(root: Path) -> dict[str, Stamp] | None:
    """None if there is none."""
    if not os.path.lexists(file := root / MANIFEST):
        return None
    text = read_text(file)
    try:
        table = tomllib.loads(text)
        if isinstance(table.get("format"), int) and table["format"] > FORMAT:
            raise newer_format("manifest", table["format"], shown(file))
        return msgspec.convert(table, _Manifest).machines
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        cause = "has a merge conflict" if re.search("^<{7} ", text, re.M) else f"is damaged: {error}"
        raise Refusal("bad-manifest", f"The manifest {cause}.", RESTAMP, shown(file)) from None


def write_manifest(root: Path, stamps: Mapping[str, Stamp]) -> None:
    """Nothing is said of the whole, and fixed lines part the entries, so stamps of different machines merge."""
    lines = [f"{_HEADER}format = {FORMAT}"]
    for name, stamp in sorted(stamps.items()):
        lines += ["", f"[machines.{_quoted(name)}]", f"tool = {_quoted(stamp.tool)}"]
        lines += [f"provenance = {{ {', '.join(f'{_key(k)} = {_quoted(v)}' for k, v in stamp.provenance.items())} }}"]
        for role, files in sorted(stamp.hashes.items()):
            lines += [f'hashes.{role}.{_quoted(file)} = "{digest}"' for file, digest in sorted(files.items())]
    file, draft = root / MANIFEST, root / f".{MANIFEST}.{os.getpid()}"
    try:
        draft.write_bytes("\n".join([*lines, ""]).encode())
        draft.replace(file)
    except (OSError, UnicodeEncodeError) as error:
        draft.unlink(missing_ok=True)
        message = f"The manifest cannot be written: {getattr(error, 'strerror', 'a file name is not UTF-8')}."
        raise Refusal("unwritable-file", message, "Mend that, and stamp again.", shown(file)) from None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(text: str) -> str:
    return text if re.fullmatch("[a-z]+", text) else _quoted(text)
