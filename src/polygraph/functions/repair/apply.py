"""`--apply`: the only code that changes a user's source."""

from pathlib import Path

from polygraph.core.errors import Refusal
from polygraph.core.evidence import FunctionSubject, Location, Note
from polygraph.core.files import shown
from polygraph.functions.repair.diffs import digest, hunks_by_name, patched, rewrite
from polygraph.functions.source.files import read_source


def apply_patches(subjects: list[FunctionSubject]) -> None:
    """Write each function's first approved patch."""
    #: For each file that was written: the digest of its text before the first patch, and after the last.
    written: dict[Path, tuple[str, str]] = {}
    diffs: set[str] = set()
    for subject in subjects:
        if patch := next((each for each in subject.patches if each.approved), None):
            try:
                for path, before, after in [] if patch.diff in diffs else _planned(subject, patch.diff, written):
                    _write(path, after)
                    written[path] = written.get(path, (digest(before),))[0], digest(after)
                    subject.notes.append(Note("applied", "The patch was written.", Location(shown(path))))
            except Refusal as refusal:
                subject.notes.append(Note.of(refusal))
            else:
                patch.applied = True
                diffs.add(patch.diff)


def _planned(subject: FunctionSubject, diff: str, written: dict[Path, tuple[str, str]]) -> list[tuple[Path, str, str]]:
    digests = {name.lstrip("/"): (Path(name), probed) for name, probed in subject.scope["digests"].items()}
    plan = []
    for name, hunks in hunks_by_name(diff).items():
        path, probed = digests[name.removeprefix("a/")]
        text = read_source(path)
        changed = Refusal(
            "file-changed",
            "The file has changed since it was probed, so the patch was not written.",
            "Probe it again.",
            shown(path),
        )
        if (probed, digest(text)) != written.get(path, (probed, probed)):
            raise changed
        try:
            plan.append((path, text, patched(text, hunks, shown(path))))
        except Refusal:  # an earlier patch of this run lies in the way
            raise changed from None
    return plan


def _write(path: Path, text: str) -> None:
    try:
        rewrite(path, text)
    except (OSError, ValueError, SyntaxError) as error:
        message = f"The patch cannot be written: {getattr(error, 'strerror', None) or error}."
        raise Refusal("unwritable-file", message, "Check the file's permissions and encoding.", shown(path)) from None
