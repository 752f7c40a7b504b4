"""Reads a machine's subject from a saved report, so that it can be drawn with no code run."""

import json
from pathlib import Path

import msgspec

from polygraph.core.errors import Refusal, describe, newer_format, suggest
from polygraph.core.evidence import REPORT_FORMAT, Note, Subject
from polygraph.core.files import read_text, shown
from polygraph.machines.draw.view import view_of

_REMEDY = "Give what `polygraph check --json` wrote."


def saved_subject(path: Path, name: str | None, finding: str | None) -> Subject:
    """The machine of that name, or the one that has that finding, or the only one."""
    file = shown(path)
    try:
        report = json.loads(read_text(path))
        if report["format"] > REPORT_FORMAT:
            raise newer_format("report", report["format"], file)
        machines = [each for each in report["subjects"] if "rules" in each.get("scope", {})]
        subjects, notes = msgspec.convert((machines, report.get("notes", [])), tuple[list[Subject], list[Note]])
        subject = _one(subjects, name, finding, file)
        subject.notes += [note for note in notes if note.code == "interrupted"]
        for each in (None, *subject.findings):  # a report that was edited fails here, and not while it is drawn
            view_of(subject, each)
        return subject
    except json.JSONDecodeError as error:
        raise Refusal("bad-report", f"The file is not JSON: {error.msg}.", _REMEDY, file, error.lineno) from None
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError, StopIteration) as error:
        raise Refusal("bad-report", f"The file is not a check's report ({describe(error)}).", _REMEDY, file) from None


def _one(subjects: list[Subject], name: str | None, finding: str | None, file: str) -> Subject:
    names = [subject.name.rpartition("::")[2] for subject in subjects]
    if not subjects:
        raise Refusal("bad-report", "The report has no machine that was checked.", _REMEDY, file)
    named = [subject for subject, own in zip(subjects, names, strict=True) if name in (None, own)]
    if not named:
        raise Refusal("no-machine", f"The report has no machine `{name}`.", suggest(name or "", names), file)
    named = [subject for subject in named if any(each.id == finding for each in subject.findings)] or named
    if len(named) > 1:
        message = f"The report has {len(named)} machines, and a picture shows one: {', '.join(names[:20])}."
        raise Refusal("no-machine", message, f"Name it, as in {file}::{names[0]}, or give --finding ID.", file)
    return named[0]
