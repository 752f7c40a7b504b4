import json
import os
import pty
import select
import shutil
import subprocess
import time
import tomllib
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT, polygraph

from polygraph.cli.main import run
from polygraph.core.settings import load_settings

ENDLESS = """
    @dataclass
    class M(Machine):
        n: int = 0
        @action
        def up(self): self.n += 1
        @invariant
        def rule(self): return self.n != 5
"""
QUESTIONS = (b"each function? [5] ", b"(0 for none)? [20] ", b"(or none)? [tests/**] ")


@pytest.fixture(autouse=True)
def default_folder(isolated, monkeypatch):
    monkeypatch.delenv("POLYGRAPH_DIR", raising=False)


@pytest.fixture
def say(capsys):
    """Run a command line in this process, and give its exit status and what it printed."""

    def say(*words):
        status = run(list(words))
        text = capsys.readouterr().out
        return status, json.loads(text) if "--json" in words else text

    return say


@pytest.fixture
def long_check(write, say):
    """A check that has finished one machine, and is well into a second that never ends."""
    shutil.copy(ROOT / "examples" / "double_charge.py", "a.py")
    write(ENDLESS, "b.py")
    words = [*COMMAND, "check", ".", "--keep-going", "--engine", "reference", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": os.getcwd()}) as process:
        try:
            deadline, progress = time.monotonic() + 60, {}
            while progress.get("subject") != "b.py::M" or progress["states"] < 100:
                assert time.monotonic() < deadline
                time.sleep(0.05)
                progress = next((each["progress"] for each in say("status", "--json")[1]["runs"]), None) or {}
            yield process
        finally:
            process.kill()


@pytest.fixture
def project():
    files = ["src/shop/bill.py", "src/shop/cart.ts", "src/shop/cart.test.ts", "tool.py", "tests/test_bill.py"]
    for name in [*files, "node_modules/left/index.js", "env/pyvenv.cfg", "env/lib/site.py"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def converse(words, script):
    """Run in a terminal, typing each reply once its prompt has appeared. Gives the exit status and the screen."""
    ours, theirs = pty.openpty()
    # As a shell would, so that Ctrl-C is a signal.
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    process = subprocess.Popen([COMMAND[0], "-c", login, *COMMAND, *words], stdin=theirs)
    screen, read, deadline = b"", 0, time.monotonic() + 60
    try:
        while process.poll() is None or select.select([ours], [], [], 0)[0]:
            assert time.monotonic() < deadline, screen
            screen += os.read(ours, 65536) if select.select([ours], [], [], 0.02)[0] else b""
            if script and script[0][0] in screen[read:]:
                read = len(screen)
                os.write(ours, script.pop(0)[1])
    finally:
        process.kill()
        os.close(ours), os.close(theirs)
    assert not script, screen
    return process.returncode, screen.decode()


def test_a_check_is_recorded_with_its_report(say):
    shutil.copy(ROOT / "examples" / "double_charge.py", "order.py")
    assert say("check", "missing.py")[0] == 2 and not Path(".polygraph").exists()
    _, report = say("check", "order.py", "--max-depth", "9", "--json")
    status, answer = say("status", "1", "--json")
    assert (status, answer["report"]) == (0, report)
    assert answer["runs"][0]["arguments"] == {"target": "order.py", "max_depth": 9}
    assert "Run 1  check order.py: findings" in say("status")[1]
    assert f"[{report['subjects'][0]['findings'][0]['id']}]  order.py:42" in say("status", "1")[1]
    assert "already ended" in say("halt", "1")[1]


def test_halt_stops_a_run_which_reports_what_it_had(long_check, say):
    text = say("status")[1]
    assert "check .: running" in text and f"process {long_check.pid}" in text and " states, " in text
    done = polygraph("halt")
    assert done.returncode == 0 and "Asked 1 run to stop; 1 halted." in done.stdout
    report = json.loads(long_check.communicate(timeout=60)[0])
    assert [subject["verdict"] for subject in report["subjects"]] == ["findings", "findings"]
    assert say("status", "1", "--json")[1]["report"] == report
    assert "[interrupted]" in say("status", "1")[1]
    assert say("halt") == (0, "Nothing is running in this project.\n")


def test_a_killed_run_is_lost_and_keeps_the_subjects_that_it_finished(long_check, say):
    long_check.kill()
    long_check.wait()
    answer = say("status", "1", "--json")[1]
    assert (answer["runs"][0]["state"], answer["runs"][0]["verdict"]) == ("lost", None)
    assert [(each["name"], len(each["findings"])) for each in answer["report"]["subjects"]] == [("a.py::Order", 1)]
    assert "its process is gone" in say("status", "1")[1]
    assert say("halt", "--json")[1]["asked"] == []


@pytest.mark.parametrize(("word", "code"), [("7", "unknown-run"), ("latest", "usage")])
def test_a_run_that_does_not_exist_is_refused(say, word, code):
    status, report = say("status", word, "--json")
    assert (status, report["notes"][0]["code"]) == (2, code)


@pytest.mark.parametrize("name", ["a.py", "a.js", "a.mjs", "a.ts", "A.TSX"])
def test_output_never_replaces_a_source_file(say, name):
    Path(name).write_text("source")
    assert say("status", "--output", name)[0] == 2 and Path(name).read_text() == "source"


def test_init_describes_the_project_and_without_a_terminal_asks_nothing(project, say):
    status, answer = say("init", "--json")
    assert (status, answer["languages"]) == (0, {"python": 2, "typescript": 1})
    assert (answer["sources"], answer["tests"]) == (["src", "tool.py"], ["tests"])
    assert answer["next"] == "polygraph probe src" and answer["sandbox"] in ("bubblewrap", "landlock", "hook")
    assert "v" + answer["node"] == subprocess.check_output(["node", "--version"], text=True).strip()
    table = {"budget": 5, "repair_budget": 20, "exclude": ["tests/**"]}
    assert tomllib.loads(Path("polygraph.toml").read_text()) == {"format": 1, "probe": table}


def test_init_says_when_typescript_lacks_node(project, say, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "not found; JavaScript and TypeScript need Node 20" in say("init")[1]


def test_init_keeps_the_users_settings_and_odd_folder_names(say):
    Path(os.environ["POLYGRAPH_CONFIG"]).write_text("[probe]\nbudget = 0.5\nexclude = ['old/**']\n")
    Path('мой "проект", 😀/tests').mkdir(parents=True)
    Path('мой "проект", 😀/tests/test_bill.py').touch()
    assert say("init", "--yes")[0] == 0
    settings = load_settings(Path()).probe
    assert (settings.budget, settings.exclude) == (0.5, ["old/**", 'мой "проект", 😀/tests/**'])


@pytest.mark.parametrize(
    ("name", "text"), [("polygraph.toml", "# mine\n"), ("pyproject.toml", "[tool.polygraph.check]\ntimeout = 9\n")]
)
def test_init_neither_overwrites_nor_shadows_settings(say, monkeypatch, tmp_path, name, text):
    Path(name).write_text(text)
    Path("below").mkdir()
    monkeypatch.chdir("below")
    status, printed = say("init", "--yes")
    assert status == 0 and "nothing was written" in printed
    assert {path.name: path.read_text() for path in tmp_path.rglob("p*.toml")} == {name: text}


def test_the_wizard_takes_answers_and_defaults_and_asks_again_after_a_slip(project):
    replies = [(QUESTIONS[0], reply) for reply in (b"soon\n", b"0\n", b"2.5\n")]
    status, screen = converse(["init"], [*replies, (QUESTIONS[1], b"\n"), (QUESTIONS[2], b"old code/**, tool.py\n")])
    assert status == 0 and "`soon` will not do" in screen and "polygraph probe src" in screen
    settings = load_settings(Path()).probe
    assert (settings.budget, settings.repair_budget, settings.exclude) == (2.5, 20, ["old code/**", "tool.py"])


@pytest.mark.parametrize("key", [b"\x03", b"\x04"], ids=["Ctrl-C", "Ctrl-D"])
def test_leaving_the_wizard_writes_nothing(project, key):
    status, screen = converse(["init"], [(QUESTIONS[0], b"\n"), (QUESTIONS[1], key)])
    assert status == 3 and "interrupted" in screen and not Path("polygraph.toml").exists()


@pytest.mark.parametrize("flag", ["--yes", "--json"])
def test_a_terminal_is_not_asked_with(project, flag):
    status, screen = converse(["init", flag], [])
    assert status == 0 and "Seconds" not in screen and Path("polygraph.toml").exists()
