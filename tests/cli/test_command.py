import json
import os
import pkgutil
import pty
import re
import select
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT, in_process, in_process_json, polygraph, polygraph_json

from polygraph import commands
from polygraph.commands import COMMANDS

BROKEN, MENDED = (ROOT / "examples" / f"{name}_charge.py" for name in ("double", "single"))
ENDLESS = """
    import os, pathlib
    @dataclass
    class M(Machine):
        n: int = 0
        @action
        def up(self):
            self.n += 1
            if self.n == 3000:
                pathlib.Path(f"pid-{os.getpid()}").touch()
        @invariant
        def rule(self): return self.n != BAD
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def in_terminal(*words, env=None, until=None):
    """What the command prints. It is interrupted once that matches `until`."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"} | (env or {})
    process = subprocess.Popen([*COMMAND, *map(str, words)], stdout=theirs, stderr=theirs, env=environment)
    output = b""
    while process.poll() is None or select.select([ours], [], [], 0)[0]:
        output += os.read(ours, 65536) if select.select([ours], [], [], 0.05)[0] else b""
        if until and re.search(until, output):
            process.send_signal(signal.SIGINT)
            until = None
    os.close(ours), os.close(theirs)
    return output.decode()


def test_the_json_report_has_the_documented_shape():
    report = polygraph_json("check", BROKEN)
    assert (report["format"], report["command"], report["verdict"], report["status"]) == (1, "check", "findings", 1)
    (subject,) = report["subjects"]
    assert subject["name"].endswith("double_charge.py::Order")
    assert {"name": "liveness", "status": "not-run", "detail": "no rule"} in subject["stages"]
    assert subject["stats"].items() >= {"states": 15, "transitions": 22, "depth": 6, "complete": True}.items()
    (finding,) = subject["findings"]
    assert finding["location"]["line"] == 42
    last = finding["witness"]["steps"][-1]
    assert (last["action"], last["args"], last["state"]["charges"]) == ("bank_replies", {"approved": True}, 2)


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["check"], "usage"),
        (["chek", "x.py"], "usage"),
        (["check", "x.py", "--engine", "fast"], "usage"),
        (["check", "x.py"], "missing-file"),
        (["check", "."], "no-machine"),
        (["check", MENDED, "--max-states", "0"], "bad-option"),
        (["check", MENDED, "--timeout", "nan"], "bad-option"),
        (["check", MENDED, "--max-memory", "lots"], "bad-option"),
        (["check", MENDED, "--set", "N"], "bad-constant"),
        (["check", MENDED, "--python", "no-such-python"], "bad-interpreter"),
        (["check", MENDED, "--python", "/bin/false"], "bad-interpreter"),
        (["check", f"{MENDED}::Ordre"], "no-machine"),
        (["check", MENDED, "--pin", MENDED], "unwritable-file"),
        (["check", MENDED, "--output", MENDED], "unwritable-file"),
        (["rerun", MENDED], "bad-report"),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(Path(word).name for word in value),
)
def test_a_refusal_is_one_json_object_and_exit_status_two(words, code):
    report = in_process_json(*words)
    (refusal,) = report["notes"] + [note for subject in report["subjects"] for note in subject["notes"]]
    assert (report["verdict"], report["status"], refusal["code"]) == ("refused", 2, code)
    assert refusal["remedy"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_json(name):
    assert "--json" in in_process(*name.split(), "--help").stdout


def imported_by(*words):
    """The modules of the command's own process."""
    script = "import sys; from polygraph.cli.main import run; run(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script, *map(str, words)], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_a_small_check_imports_no_other_command_and_nothing_heavy():
    modules = imported_by("check", MENDED)
    homes = {command.function.__module__ for command in COMMANDS.values()}
    assert modules & homes == {"polygraph.commands.check"}
    ours = "cli.running commands.check_folder core.change execution.executor functions llm lsp mcp web"
    assert not modules & {"llvmlite", "numba", "numpy", "rich", *(f"polygraph.{name}" for name in ours.split())}


def test_the_version_is_told_without_the_command_line():
    assert not {"click", "polygraph.commands"} & imported_by("--version")


def test_the_registry_knows_the_module_of_every_command():
    """One that it did not would be missing from a process that had not imported it by chance."""
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"polygraph.commands.{module.name}")
    assert {name: each.function.__module__.rpartition(".")[2] for name, each in COMMANDS.items()} == COMMANDS.homes


def test_a_folder_is_checked_machine_by_machine_and_other_files_are_not_run(write):
    action = "    @action\n    def act(self): pass\n    @invariant\n    def rule(self): return {}\n"
    write("class A(Machine):\n" + action.format(True) + "class B(Machine):\n" + action.format(False), "two.py")
    write(
        "class Bad(Machine):\n    pass\nclass Good(Machine):\n" + action.format("constant('OK', False)"), "sub/mixed.py"
    )
    write("class Hidden(Machine):\n" + action.format(False), ".venv/hidden.py")
    Path("script.py").write_text("open('ran', 'w')\n")
    report = in_process_json("check", ".")
    verdicts = {subject["name"]: subject["verdict"] for subject in report["subjects"]}
    assert verdicts == {
        "two.py::A": "clean",
        "two.py::B": "findings",
        "sub/mixed.py::Bad": "refused",
        "sub/mixed.py::Good": "findings",
    }
    assert report["status"] == 2 and not Path("ran").exists()
    assert in_process_json("check", "two.py::A")["status"] == 0


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("bom.py", lambda text: b"\xef\xbb\xbf" + text.encode()),
        ("crlf.py", lambda text: text.replace("\n", "\r\n").encode()),
        ("utf16.py", lambda text: text.encode("utf-16")),
        ("мой проект/with space.v2.py", lambda text: (text + "\n\n# 注文\n").encode()),
        ("queue.py", str.encode),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_as_people_save_it_gives_the_same_result(name, encode):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(encode(BROKEN.read_text()))
    (subject,) = in_process_json("check", name, "--engine", "tables")["subjects"]
    assert (subject["stats"]["states"], subject["stats"]["engine"]) == (15, "tables")
    assert subject["findings"][0]["location"] == {"file": name, "line": 42, "source": "return self.charges <= 1"}


def test_a_machine_in_a_package_can_import_relatively_and_leaves_no_files(write):
    write("", "src/shop/__init__.py")
    write("LIMIT = 3\n", "src/shop/limits.py")
    name = write(
        "from .limits import LIMIT\nclass M(Machine):\n    @action(n=range(LIMIT))\n    def act(self, n): pass\n",
        "src/shop/m.py",
    )
    before = set(Path().rglob("*"))
    report = polygraph_json("check", name, env={"PYTHONDONTWRITEBYTECODE": ""})
    assert report["subjects"][0]["stats"]["transitions"] == 3
    assert {path for path in Path().rglob("*") if ".polygraph" not in path.parts} == before


def test_a_users_text_cannot_drive_the_terminal(write):
    source = "class M(Machine):\n    @action\n    def act(self): raise ValueError('\\x1b[2J[bold]\\n\\udc80clean')\n"
    output = in_terminal("check", write(source))
    assert r"\x1b[2J[bold]\n\udc80clean" in output and "\x1b[2J" not in output


def test_colour_is_for_terminals_and_honours_no_color():
    assert "\x1b[1;32mclean" in in_terminal("check", MENDED)
    assert not re.search(r"\x1b\[[\d;]*m", in_terminal("check", MENDED, env={"NO_COLOR": "1"}))
    assert "\x1b" not in polygraph("check", MENDED).stdout


def test_progress_is_shown_in_a_terminal(write):
    """That it never is when piped, the long runs of the next test show."""
    output = in_terminal("check", write(ENDLESS.replace("BAD", "-1")), "--engine", "reference", until=b"/s, depth ")
    assert "/s, depth " in output and " MiB, " in output


@pytest.mark.sampled(2)
@pytest.mark.parametrize("engine", ["reference", "tables"])
@pytest.mark.parametrize(("bad", "verdict", "status"), [(5, "findings", 1), (-1, "inconclusive", 3)])
def test_ctrl_c_prints_what_was_found_and_is_never_clean(write, engine, bad, verdict, status):
    words = ["check", write(ENDLESS.replace("BAD", str(bad))), "--keep-going", "--json", "--engine", engine]
    process = subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_for(lambda: list(Path().glob("pid-*")))
    time.sleep(2 * (engine == "tables"))
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=60)
    (subject,) = json.loads(output)["subjects"]
    assert (subject["verdict"], process.returncode, errors) == (verdict, status, b"")
    assert subject["stats"]["states"] > 1000 and "interrupted" in [note["code"] for note in subject["notes"]]


def test_workers_die_with_their_parent(write):
    process = subprocess.Popen(
        [*COMMAND, "check", write(ENDLESS.replace("BAD", "-1"))], env=os.environ | {"TMPDIR": "."}
    )
    worker = wait_for(lambda: list(Path().glob("pid-*")))[0].name.removeprefix("pid-")
    process.kill()
    process.wait()

    def gone():
        state = subprocess.run(["ps", "-o", "stat=", "-p", worker], capture_output=True, text=True).stdout
        return not state or state.startswith("Z")

    assert wait_for(gone)


def run_pin(*options):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests", *options]
    return subprocess.run(command, capture_output=True, text=True)


PINNED = """
    import random
    from typing import Literal
    MENDED = {mended}
    @dataclass
    class M(Machine):
        n: Literal[0, 1, 2] = 0
        @action(by=[(1, "'\\"\\n")])
        def up(self, by):
            require(self.n < constant("TOP", 0) - MENDED, "top")
            self.n += by[0]
        @action
        def divide(self):
            require(self.n == 1, "no")
            1 / MENDED
        @terminal
        def rests(self): return MENDED
        @reachable
        def goal(self): return MENDED
        @invariant
        def rule(self): return self.n < 3
    constant("TOP", 0)
"""


@pytest.mark.long
def test_a_pin_fails_until_each_finding_is_mended(write):
    name = write(PINNED.format(mended=False), "my models/m.py")
    report = in_process_json("check", name, "--set", "TOP=3", "--pin", "tests/test_pin.py")
    assert {finding["kind"] for finding in report["subjects"][0]["findings"]} == {
        "invariant",
        "crash",
        "type",
        "deadlock",
        "unreachable",
    }
    failed = run_pin()
    assert "5 failed" in failed.stdout and "ZeroDivisionError" in failed.stdout
    write(PINNED.format(mended=True), name)
    assert "5 passed" in run_pin().stdout
    write(PINNED.format(mended=True).replace("def rule", "def renamed"), name)
    assert "1 failed, 1 passed" in run_pin("-k", "rule or divide").stdout


def test_a_saved_report_can_be_rerun(write):
    Path("order.py").write_text(BROKEN.read_text())
    in_process("check", "order.py", "--json", "--output", "report.json")
    Path("report.json").write_bytes(Path("report.json").read_text().replace("\n", "\r\n").encode("utf-16"))
    assert in_process_json("rerun", "report.json")["verdict"] == "findings"
    Path("order.py").write_text(BROKEN.read_text().replace("self.charges += 1", "self.charges = 1"))
    assert in_process_json("rerun", "report.json")["verdict"] == "clean"
    assert in_process_json("rerun", "report.json", "--finding", "nothing")["verdict"] == "refused"
    assert polygraph_json("rerun", "-", input='{"format": 2}')["notes"][0]["code"] == "newer-format"
