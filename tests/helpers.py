import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "polygraph"]


def polygraph(*words, env=None, **options):
    environment = os.environ | (env or {})
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, env=environment, **options)


def polygraph_json(*words, **options):
    done = polygraph(*words, "--json", **options)
    assert done.stderr == ""
    return json.loads(done.stdout) | {"status": done.returncode}


def found(subject):
    """The length of each finding's witness, by kind and name."""
    return {(finding.kind, finding.name): len(finding.witness.steps) for finding in subject.findings}


def codes(subject):
    return [note.code for note in subject.notes]


def counts(subject):
    return subject.stats["states"], subject.stats["transitions"]


def note(subject, code):
    (only,) = (note for note in subject.notes if note.code == code)
    return only


def witnesses(subject):
    return [(finding.kind, finding.witness.call) for finding in subject.findings]


def run_witness(finding, python=sys.executable):
    return subprocess.run([python, "-c", finding.witness.code], capture_output=True, text=True)
