import json
import os
import sys
from pathlib import Path

import pytest

from polygraph.functions.source import servers

LOOP = """
    class Cart:
        def add(self): pass
    def fill(given):
        for cart, word in [(Cart(), "a")]:
            print("😀😀😀😀😀😀", cart.add(), word.upper(), given())
"""


def configure(*words):
    Path(os.environ["POLYGRAPH_CONFIG"]).write_text(f"[language_servers]\npython = {json.dumps(words)}")


def resolutions(report):
    return {call["text"]: (call["resolution"], call.get("by")) for call in report["files"][0]["calls"]}


@pytest.mark.long
def test_a_real_server_resolves_what_the_resolver_cannot(project, analyze, monkeypatch, tmp_path):
    project({"a b.py": LOOP, "pylsp.py": "raise SystemExit('the project is not to be run')"})
    assert resolutions(analyze("a b.py"))["cart.add"] == ("unresolved", None)
    configure(sys.executable, "-m", "pylsp")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    for limit in ("START_SECONDS", "ANSWER_SECONDS", "TOTAL_SECONDS"):
        monkeypatch.setattr(servers, limit, 300)
    report = analyze("a b.py", callers="Cart.add", callees="fill")
    assert report["notes"] == []
    assert [call["caller"] for call in report["callers"][0]["calls"]] == ["fill"]
    found = resolutions({"files": report["callees"]})
    assert found["cart.add"] == ("project", "language-server")
    assert found["word.upper"] == ("builtin", "language-server")
    assert (found["Cart"], found["given"]) == (("project", None), ("unresolved", None))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["no-such-language-server"], "could not be started"),
        ([sys.executable, "-c", "pass"], "exited"),
        ([sys.executable, "-c", "print('Welcome')"], "not the language server protocol"),
    ],
)
def test_a_failing_server_leaves_one_note_and_the_rest_of_the_answer(project, analyze, monkeypatch, words, cause):
    project({"a.py": LOOP, "b.py": LOOP})
    configure(*words)
    monkeypatch.setattr(servers, "START_SECONDS", 300)
    report = analyze()
    (note,) = report["notes"]
    assert (report["verdict"], note["code"]) == ("clean", "language-server")
    assert cause in note["message"]
    assert resolutions(report)["Cart"] == ("project", None)


def test_a_server_that_hangs_is_ended(project, analyze, monkeypatch, tmp_path):
    project({"a.py": LOOP})
    configure("sh", "-c", 'echo $$ > "$0"; exec sleep 600', str(tmp_path / "pid"))
    monkeypatch.setattr(servers, "START_SECONDS", 1)
    assert "gave no answer" in analyze()["notes"][0]["message"]
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_a_cloned_project_cannot_name_a_server(project, analyze):
    project({"a.py": LOOP, "polygraph.toml": "[language_servers]\npython = ['sh']"})
    assert analyze()["notes"][0]["code"] == "untrusted-setting"
