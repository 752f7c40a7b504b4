"""Runs one tool on one function, as a whole process."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from corpus import CASES, HERE, Case
from platformdirs import user_cache_path

PINS = ["hypothesis==6.177.3", "crosshair-tool==0.0.117", "annotated-types==0.8.0"]
SAMPLES = HERE / "samples.py"


@dataclass(frozen=True)
class Outcome:
    """`kinds` are the oracles that failed. `problem` says why the tool gave no answer."""

    kinds: tuple[str, ...] = ()
    repaired: bool = False
    problem: str = ""


class NoAnswerError(Exception):
    pass


@cache
def peers_python() -> Path:
    folder = user_cache_path("polygraph") / "benchmark-peers"
    python, stamp, wanted = folder / "bin" / "python", folder / "installed", " ".join([sys.version, *PINS])
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {', '.join(PINS)} in {folder} ...", file=sys.stderr)
        venv = [sys.executable, "-m", "venv", "--clear", folder]
        if subprocess.call(venv) or subprocess.call([python, "-m", "pip", "install", "-qq", *PINS]):
            sys.exit("The peers could not be installed. Check that pip can reach an index, or use --only polygraph.")
        stamp.write_text(wanted)
    return python


def _run(command: list[Any], folder: Path, environment: dict[str, str], seconds: float) -> tuple[str, str, float]:
    """Standard output, standard error and wall time."""
    start = time.perf_counter()
    try:
        done = subprocess.run(
            command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"still running after {seconds:.0f} s") from None
    return done.stdout, done.stderr, time.perf_counter() - start


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _answer(output: str, errors: str) -> Any:
    try:
        return json.loads(_last_line(output))
    except ValueError:
        raise NoAnswerError(_last_line(errors)) from None


def _peer(*words: Any, budget: float = 0) -> tuple[str, str, float]:
    with tempfile.TemporaryDirectory() as folder:
        environment = {"PYTHONPATH": str(HERE), "PYTHONHASHSEED": "1"}
        # Hypothesis takes seconds to build its Unicode tables, and a user keeps them.
        environment["HYPOTHESIS_STORAGE_DIRECTORY"] = str(peers_python().parent.parent / "hypothesis")
        return _run([peers_python(), "-m", *map(str, words)], Path(folder), environment, 60 + 4 * budget)


def _probe(file: Path, target: str, *options: str, budget: float = 0) -> tuple[dict[str, Any], float]:
    """The report's subject, and the wall time. In a project of its own, with no other tests and no earlier runs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(file, folder)
        command = [sys.executable, "-m", "polygraph", "probe", target, *options, "--json"]
        output, errors, seconds = _run(command, folder, {"POLYGRAPH_DIR": str(folder / ".polygraph")}, 300 + 4 * budget)
    try:
        report = json.loads(output)
    except ValueError:
        raise NoAnswerError(f"no report: {_last_line(errors)}") from None
    if report["verdict"] in ("refused", "error"):
        notes = [note for part in (report, *report["subjects"]) for note in part["notes"]]
        raise NoAnswerError(f"{report['verdict']}: {' '.join(note['message'] for note in notes)}")
    return report["subjects"][0], seconds


def calls_a_second(tool: str, budget: float) -> float:
    if tool == "Hypothesis":
        output, errors, _ = _peer("peers.speed", budget, budget=budget)
        return float(_answer(output, errors))
    subject, _ = _probe(SAMPLES, f"{SAMPLES.name}::parking_fee", f"--budget={budget}", budget=budget)
    return subject["stats"]["calls"] / next(s["seconds"] for s in subject["stages"] if s["name"] == "search")


def seconds_to_first_finding(tool: str) -> float:
    if tool == "Polygraph":
        subject, seconds = _probe(SAMPLES, f"{SAMPLES.name}::slices_each", "--repair-budget=0")
        said = json.dumps(subject["findings"])
    else:
        words = ["peers.speed"] if tool == "Hypothesis" else ["crosshair", "check", "peers.easy_contract"]
        output, errors, seconds = _peer(*words)
        said = output + errors
    if "ZeroDivisionError" not in said:
        raise NoAnswerError(f"the easy crash was not found: {_last_line(said)}")
    return seconds


def _probe_case(case: Case, budget: float, *options: str) -> dict[str, Any]:
    conditions = [*(f"--pre={text}" for text in case.pre), *(f"--post={text}" for text in case.post)]
    return _probe(CASES / case.file, case.target, *conditions, f"--budget={budget}", *options, budget=budget)[0]


def search(tool: str, case: Case, budget: float) -> Outcome:
    try:
        if tool == "Polygraph":
            subject = _probe_case(case, budget)
            kinds = tuple(finding["kind"] for finding in subject["findings"])
            return Outcome(kinds, subject["status"] == "confirmed_and_repaired")
        output, errors, _ = _peer("peers.search", tool, case.id, budget, budget=budget)
        kind = _answer(output, errors)
        return Outcome((kind,) if kind else ())
    except NoAnswerError as error:
        return Outcome(problem=str(error))


def approves_right_fix(case: Case, budget: float) -> bool:
    patches = _probe_case(case, budget, f"--patch={CASES / 'fixed' / case.file}")["patches"]
    return bool(patches) and patches[0]["approved"]
