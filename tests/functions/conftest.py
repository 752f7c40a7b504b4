import textwrap
from pathlib import Path

import pytest

from polygraph import api


@pytest.fixture
def save():
    def save(source, name="subject.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return name

    return save


@pytest.fixture
def probe(save):
    """Probe `f` in some source, by count and without repair unless asked, and give its subject."""

    def probe(source, function="f", name="subject.py", **options):
        report = api.probe(f"{save(source, name)}::{function}", **{"calls": 1500, "repair_budget": 0} | options)
        assert not report.notes
        (subject,) = report.functions
        return subject

    return probe
