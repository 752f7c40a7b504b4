"""The files of a static site that replays recorded runs."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from polygraph import __version__
from polygraph.commands.status import unknown_run
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Note, Verdict
from polygraph.core.files import project_root, shown
from polygraph.core.reading import report_from_json
from polygraph.core.settings import load_settings
from polygraph.llm.privacy import Privacy
from polygraph.memory.store import Store, existing_store
from polygraph.render.html.overview import report_body
from polygraph.web.pages import app_page, static_text
from polygraph.web.pages.bundle import bundle
from polygraph.web.pages.places import Discretion

SITE_FORMAT = 1
#: Lists the site's files, so that a later export replaces those and no others.
_MANIFEST = "polygraph-site.json"
_POLICY = (
    "default-src 'none'; script-src 'self' file:; style-src 'self' file:; img-src 'self' file:; "
    "base-uri 'none'; form-action 'none'"
)
_LOADED = re.compile(r'"static/([\w./]+)"')
_LISTED = ("command", "state", "verdict", "findings", "started", "seconds")
_NAMING = ("target", "files", "old", "new")


def write_site(folder: Path, output: Path, wanted: Sequence[int]) -> int:
    """Gives how many runs it holds. With none `wanted`, that is all that have ended."""
    project, earlier = project_root(folder), _earlier_files(output)
    privacy = Privacy(project, secret_names=load_settings(folder).secret_names)
    with existing_store(folder) as store:
        runs = [_recording(project, *each, privacy) for each in _stored(store, wanted)]
    if not runs:
        remedy = "Run `polygraph check`, `probe` or `diff` first, or run this from the project that was examined."
        raise Refusal("no-runs", "This project has no finished run to export.", remedy)
    index = {"project": {"name": project.name, "version": __version__}, "runs": [entry for entry, _ in runs]}
    files = {f"runs/{entry['id']}.js": _script("polygraphRun", rest) for entry, rest in runs}
    files |= {f"static/{name}": static_text(name) for name in _LOADED.findall(app_page())}
    files |= {
        "static/app.js": bundle("app.js", {"api.js": "recorded.js"}),
        "runs/index.js": _script("polygraphRecording", index),
        "index.html": _front_page(),
    }
    try:
        # First, so that an export that is cut short can be run again.
        _write(output, {_MANIFEST: _manifest([*earlier, *files])} | files)
        for name in earlier - files.keys():
            (output / name).unlink(missing_ok=True)
        _write(output, {_MANIFEST: _manifest(list(files))})
    except OSError as error:
        message = f"The site cannot be written: {error.strerror}."
        raise Refusal("unwritable-file", message, "Choose another folder.", shown(output)) from None
    return len(runs)


def _stored(store: Store | None, wanted: Sequence[int]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    known = store.ids() if store else []
    for run in wanted:
        if run not in known:
            raise unknown_run(run, known)
    for run in known:
        if store and (run in wanted or not wanted) and (summary := store.summary(run)):
            if summary["state"] != "running":
                yield summary, {"command": summary["command"]} | store.report(run)
            elif wanted:
                raise Refusal("no-runs", f"Run {run} has not ended.", f"Wait for it, or `polygraph halt {run}`.")


def _recording(
    project: Path, summary: dict[str, Any], saved: dict[str, Any], privacy: Privacy
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A run's line in the index, and the rest, which is loaded when it is opened."""
    discretion = Discretion(project, summary, saved, privacy)
    saved = discretion.cleaned(saved)
    arguments = discretion.cleaned({key: summary["arguments"][key] for key in _NAMING if key in summary["arguments"]})
    report = report_from_json(saved)
    if summary["state"] == "lost":
        report.notes.append(Note("interrupted", "The run ended without a report.", verdict=Verdict.INCONCLUSIVE))
    words = [summary["command"], *map(str, arguments.values())]
    subjects = []
    for subject in report.subjects:
        words += [subject.name, *(f"{f.id} {f.kind} {f.name} {f.message[:500]}" for f in subject.findings)]
        ran = [each for each in subject.stages if each.status == "ran"]
        stages = [{"name": each.name, "detail": each.detail, "seconds": each.seconds or 0} for each in ran]
        stats = {key: subject.stats[key] for key in ("states", "depth", "calls") if key in subject.stats}
        subjects.append({"name": subject.name, "verdict": subject.verdict, "stages": stages, "stats": stats})
    entry = {key: summary[key] for key in _LISTED} | {"id": str(summary["id"]), "stored": summary["id"]}
    entry |= {"arguments": arguments, "words": " ".join(words).lower()}
    return entry, {"markup": str(report_body(report)), "subjects": subjects}


def _script(name: str, value: Any) -> str:
    return f"globalThis.{name} = {json.dumps(value, separators=(',', ':'))};\n"


def _front_page() -> str:
    scripts = '<script src="runs/index.js"></script>\n    <script defer src="static/app.js"></script>'
    page = app_page().replace('<script type="module" src="static/app.js"></script>', scripts)
    return page.replace("<title>", f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n    <title>')


def _manifest(names: list[str]) -> str:
    return json.dumps({"format": SITE_FORMAT, "files": sorted(set(names))}, indent=1) + "\n"


def _earlier_files(output: Path) -> set[str]:
    """Refuses a place that holds anything but an earlier export. Hidden files, such as `.git`, are left alone."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((output / _MANIFEST).read_bytes())
        if manifest["format"] > SITE_FORMAT:
            message = f"The site is in format {manifest['format']}, which is newer than this Polygraph."
            raise Refusal("newer-format", message, "Upgrade Polygraph, or choose another folder.", shown(output))
        return {name for name in manifest["files"] if os.path.dirname(name) in ("runs", "static", "static/shared")}
    if os.path.lexists(output) and not (output.is_dir() and not any(output.glob("[!.]*"))):
        message = "The site would be written over something that is not an exported site."
        raise Refusal("unwritable-file", message, "Give a new or empty folder.", shown(output))
    return set()


def _write(output: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        (output / name).write_bytes(text.encode())
