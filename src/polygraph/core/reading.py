"""A report's JSON, as typed evidence again."""

from typing import Any

import msgspec

from polygraph.core.change import ChangeSubject
from polygraph.core.errors import Refusal, newer_format
from polygraph.core.evidence import REPORT_FORMAT, Cost, FunctionSubject, Note, Report, Subject
from polygraph.core.review import ReviewSubject

#: A key that only the subjects of that type have.
_TYPES: dict[str, type[Subject]] = {"patches": FunctionSubject, "ruling": ChangeSubject, "remarks": ReviewSubject}
_OWN_KEYS = ("format", "command", "verdict", "subjects", "notes", "cost")


def report_from_json(saved: Any, file: str | None = None) -> Report:
    """The inverse of `Report.to_json`. It also takes the bare `subjects` that a halted run leaves in the store."""
    try:
        if saved.get("format", REPORT_FORMAT) > REPORT_FORMAT:
            raise newer_format("report", saved["format"], file)
        return Report(
            msgspec.convert(saved.get("command", ""), str),
            [_subject(each) for each in msgspec.convert(saved["subjects"], list[dict[str, Any]])],
            msgspec.convert(saved.get("notes", []), list[Note]),
            {key: value for key, value in saved.items() if key not in _OWN_KEYS} or None,
            msgspec.convert(saved.get("cost", {}), Cost),
        )
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        remedy = "Give what a command wrote with --json."
        raise Refusal("bad-report", f"This is not a Polygraph report ({error}).", remedy, file) from None


def _subject(saved: dict[str, Any]) -> Subject:
    return msgspec.convert(saved, next((kind for key, kind in _TYPES.items() if key in saved), Subject))
