import os
import zipfile
from pathlib import Path

import pytest
from asking import configure
from model_server import dead_address, model_server

from polygraph.commands import COMMANDS
from polygraph.core.evidence import Verdict
from polygraph.core.monitor import Monitor
from polygraph.execution.sandbox import strongest_level
from polygraph.render.terminal import plain_text


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """Stand-ins for Node and Java, and none of the developer's keys."""
    (folder := tmp_path / "bin").mkdir()
    for name, version in {"node": "v22.1.0", "java": 'openjdk version "21.0.2"'}.items():
        (folder / name).write_text(f"#!/bin/sh\necho '{version}'\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for name in ("ANTHROPIC_API_KEY", "POLYGRAPH_JAVA", "POLYGRAPH_TLA_JAR"):
        monkeypatch.delenv(name, raising=False)


def doctor():
    report = COMMANDS["doctor"].run(Monitor())
    found = {}
    for check in report.answer["checks"]:
        found[check["name"]] = found.get(check["name"], "") + "{status}: {detail} {remedy}".format(**check)
    return report, found


def test_what_is_optional_and_absent_is_no_problem():
    report, found = doctor()
    assert report.verdict is Verdict.CLEAN and "claude code" not in found
    assert found["models"].startswith("absent") and strongest_level() in found["sandbox"]
    assert found["node"].startswith("ok: 22.1.0") and found["java"].startswith("ok: 21.0.2")


@pytest.mark.sampled(2)
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_an_endpoint_is_asked_for_its_models_and_sent_no_prompt(provider, monkeypatch):
    monkeypatch.setenv("MINE", "made-up-key-1")
    with model_server([""], provider, 'api_key_env = "MINE"\n[models.wirte]\nmodel = "scripter"') as server:
        report, found = doctor()
        server.listing_status = 401
        refused, again = doctor()
    assert report.verdict is Verdict.CLEAN and found["models.default"].startswith("ok") and not server.asked
    assert all(words in found["models.wirte"] for words in ("`write`?", "`scripted`?", "no known price"))
    assert refused.verdict is Verdict.INCONCLUSIVE and "Check the key" in again["models.default"]
    assert "MINE is set" in plain_text(report) and "made-up" not in plain_text(report) + plain_text(refused)


def test_a_dead_server_and_a_missing_program_are_problems(tmp_path):
    with dead_address() as address:
        configure(
            f'[models.plan]\nprovider = "ollama"\nmodel = "m"\nbase_url = "{address}"\n'
            f'[models.write]\nprovider = "claude-code"\nmodel = "opus"\ncommand = ["{tmp_path}/none"]'
        )
        report, found = doctor()
    assert "Found 2 problems" in plain_text(report) and "Start the server" in found["models.plan"]
    assert "Install Claude Code" in found["models.write"] and "repair, explain" in found["roles"]


def test_a_global_anthropic_key_is_warned_of(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key-1")
    report, found = doctor()
    assert found["claude code"].startswith("warning") and "bills that key" in found["claude code"]
    assert report.verdict is Verdict.CLEAN and "made-up" not in plain_text(report)


def test_broken_settings_an_old_java_and_a_wrong_jar_are_all_reported(monkeypatch):
    configure("[budget]\nper_week = 1")
    Path("bin/java").write_text("#!/bin/sh\necho 'java version \"1.8.0_402\"'\n")
    zipfile.ZipFile("other.jar", "w").close()
    monkeypatch.setenv("POLYGRAPH_TLA_JAR", "other.jar")
    _, found = doctor()
    assert [name for name, text in found.items() if text.startswith("problem")] == ["settings", "java", "tlc"]
    assert ".settings.toml:2" in found["settings"]
