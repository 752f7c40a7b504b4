"""Errors that say whose fault they are, what caused them and what to do."""

from __future__ import annotations

from collections.abc import Iterable

_LONGEST = 2000


def _shortened(text: str) -> str:
    """A message may quote the input, which can be of any length."""
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 505]} ... {text[-500:]}"


class PolygraphError(Exception):
    """`slug` names the error in docs/errors.md."""

    def __init__(self, slug: str, message: str, remedy: str, file: str | None = None, line: int | None = None) -> None:
        self.message = _shortened(message)
        super().__init__(self.message)
        self.slug = slug
        self.remedy = remedy
        self.file = file
        self.line = line

    @property
    def parts(self) -> tuple[str, str, str, str | None, int | None]:
        """The arguments that make it again in another process."""
        return self.slug, self.message, self.remedy, self.file, self.line


class Refusal(PolygraphError):
    """The input cannot be examined."""


class Fault(PolygraphError):
    """Polygraph itself went wrong."""

    def __init__(self, message: str) -> None:
        super().__init__("internal-error", message, "This is a bug in Polygraph. Please report it with the input.")


def newer_format(what: str, version: object, file: str | None, line: int | None = None) -> Refusal:
    """`what` names the stored thing, as in "archive"."""
    message = f"The {what} is in format {version}, which is newer than this Polygraph."
    return Refusal("newer-format", message, "Upgrade Polygraph.", file, line)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    folded = {candidate.lower(): candidate for candidate in names}
    if near := get_close_matches(name.lower(), folded, n=1):
        return f"Did you mean `{folded[near[0]]}`?"
    return f"Choose from: {', '.join(names[:20])}." if names else ""


def describe(error: BaseException) -> str:
    """An exception's class and message, even when its `__str__` is broken."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text[:500]}" if text else type(error).__name__
