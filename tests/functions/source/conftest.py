import textwrap

import pytest

from polygraph.commands import COMMANDS
from polygraph.core.monitor import Monitor


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write files, by path, into a project in the working folder."""
    monkeypatch.delenv("POLYGRAPH_DIR", raising=False)
    (tmp_path / "pyproject.toml").touch()

    def project(files):
        for name, source in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).lstrip("\n").encode())
        return tmp_path

    return project


@pytest.fixture
def analyze():
    return lambda target=".", **options: COMMANDS["analyze"].run(Monitor(), target=target, **options).to_json()


@pytest.fixture
def calls(project, analyze):
    """Write files, and give what each call in the last resolves to, by `caller: text`."""

    def calls(files):
        project(files)
        report = analyze(list(files)[-1])
        assert report["notes"] == []
        return {f"{call['caller']}: {call['text']}": _target(call) for call in report["files"][0]["calls"]}

    return calls


def _target(call):
    return "{file}::{name}".format(**call["target"]) if call["resolution"] == "project" else call["resolution"]
