"""The language server, through a real client. One server serves the whole file."""

import importlib.util
import json
import os
import signal
from pathlib import Path

import pytest
from lsp_client import Editor
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from polygraph.cli.main import run
from polygraph.commands import COMMANDS
from polygraph.core.evidence import Location, Note, Subject, Verdict
from polygraph.core.monitor import Monitor
from polygraph.lsp.marks import marks_of
from polygraph.lsp.trust import distrust

ERROR, WARNING = types.DiagnosticSeverity.Error, types.DiagnosticSeverity.Warning
TILL = """\
from pathlib import Path
from polygraph import *
from limits import MOST
\f
STEP = int(Path("step.txt").read_text())  # from the project's folder
assert Path(__file__).with_name("limits.py").exists()

class Till(Machine):
    def __init__(self):
        self.coins = 0

    @action
    def add(self):
        require(self.coins < MOST, "full")
        self.coins += STEP

    @action
    def empty(self):
        self.coins = 0

    @invariant
    def holds_few(self):
        return self.coins <= 1  # 🪙🪙 é
""".replace("\n", "\r\n")
SHOP = '''\
def ticket(seat: int) -> str:
    return f"``` [🎫](command:x) {seat}"


def boxes(items: int) -> int:
    """pre: 1 <= items <= 50
    post: (result - 1) * 10 < items <= result * 10
    """
    return items // 10 + 1  # 📦
'''.replace("\n", "\r\n")
#: It says which process loaded it, and that one's parent, and its search never ends.
ENDLESS = """\
import os
from pathlib import Path
from time import sleep
from polygraph import *

Path(__file__).with_name(f"{os.getpid()}.pid").write_text(str(os.getppid()))

class Counter(Machine):
    def __init__(self):
        self.count = 0

    @action
    def up(self):
        sleep(0.05)
        self.count += 1
"""
#: No result may depend on how fast this machine is.
OPTIONS = {
    "glance": {"max_states": 30, "timeout": 300},
    "check": {"timeout": 3000, "step_timeout": 100},
    "probe": {"calls": 100, "repair_budget": 300, "call_timeout": 60},
    "chek": {},
}


def project(folder, **files):
    folder.mkdir(parents=True)
    for name, text in {"polygraph.toml": "", **{f"{name}.py": text for name, text in files.items()}}.items():
        (folder / name).write_bytes(text.encode())
    return folder


def trust(settings, *folders):
    settings.write_text(f"trusted_projects = {json.dumps(list(map(str, folders)), ensure_ascii=False)}", "utf-8")


def loaders(folder):
    return [int(file.stem) for file in folder.glob("*.pid")]


def is_running(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    status = Path(f"/proc/{process}/status")
    return not (status.exists() and "(zombie)" in status.read_text())


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    (home := tmp_path_factory.mktemp("editor").resolve() / "my code é").mkdir()
    trust(home.parent / "settings.toml", home)
    return home


@pytest.fixture(scope="module")
def environment(home):
    return {"POLYGRAPH_CONFIG": str(home.parent / "settings.toml"), "XDG_STATE_HOME": str(home.parent / "state")}


@pytest.fixture(scope="module")
def editor(home, environment):
    editor = Editor(home, environment, OPTIONS)
    yield editor
    assert editor.leave() == (0, "")


def test_written_rules_are_checked_though_their_machine_is_closed(editor, home):
    lamp = "from polygraph import *\nclass Lamp(Machine):\n    @action\n    def press(self): pass\n"
    rules = "from polygraph import *\nFORMAT = 1\nclass Rules:\n    machine = 'Lamp'\n    @invariant\n"
    rules += "    def never(self): return False\n"
    file = project(home / "lamp", lamp=lamp, **{"lamp.rules": rules}) / "lamp.rules.py"
    editor.open(file)
    assert editor.shown(file, "invariant").range.start.line == 5
    editor.close(file)
    editor.until(lambda: not editor.diagnostics(file))


def test_a_machine_is_checked_as_it_is_opened_edited_and_saved(editor, home, monkeypatch):
    folder = project(home / "the till", till=TILL, limits="MOST = 3\n")
    (folder / "step.txt").write_text("1")
    till, limits = folder / "till.py", folder / "limits.py"
    editor.open(till)
    found = editor.shown(till, "invariant")
    assert (found.severity, editor.text_at(till, found.range)) == (ERROR, "return self.coins <= 1  # 🪙🪙 é")
    assert found.message == "holds_few is false\nAfter 2 steps: add(), add()"
    assert [(editor.text_at(till, step.location.range), step.message) for step in found.related_information[1:]] == [
        ("def add(self):", "1. add(): coins: 0 -> 1"),
        ("def add(self):", "2. add(): coins: 1 -> 2"),
    ]
    assert [lens.command.title for lens in editor.lenses(till)] == ["Check: 1 finding"]
    with monkeypatch.context() as patch:
        patch.chdir(folder)
        assert run(["check", "till.py", "--output", str(report := home / "report.json")]) == 1
    assert found.data == {"finding": json.loads(report.read_text())["subjects"][0]["findings"][0]["id"]}

    # Of two quick edits only the last is checked, as it is in the buffer.
    editor.change(till, "class Till", "class (Till")
    editor.change(till, "class (Till", "\r\n\r\nclass Till")
    moved = editor.shown(till, "invariant")
    assert (moved.range.start.line, moved.data) == (found.range.start.line + 2, found.data)
    assert {each.code for sent in editor.published[till.as_uri()] for each in sent.diagnostics} == {"invariant"}
    assert editor.click(editor.lenses(till)[0])["notes"][0]["code"] == "unsaved-file"

    pin = next(each for each in editor.actions(till, moved.range.start.line) if "pin" in each.title)
    (pinned,) = editor.click(pin)["files"]
    assert found.data["finding"] in (folder / pinned).read_text()

    # So is a module that it imports. A search that is cut short is not clean.
    editor.open(limits)
    editor.change(till, "<= 1", "<= 40")
    editor.change(limits, "3", "40")
    short = editor.shown(till, "inconclusive")
    assert (short.severity, editor.text_at(till, short.range)) == (WARNING, "class Till(Machine):")
    for words in ("not clean", "bound of 30 states", "Save the file", "Undecided: holds_few", "Skipped: vacuity"):
        assert words in short.message
    assert editor.lenses(till)[0].command.title.startswith("Check: inconclusive")
    assert (till.read_bytes(), limits.read_text()) == (TILL.encode(), "MOST = 3\n")
    assert [each["command"] for each in editor.execute("polygraph.status", {}, till.as_uri())["runs"]] == ["check"]

    editor.save(limits)
    editor.save(till)
    editor.until(lambda: not editor.diagnostics(till))
    assert editor.lenses(till)[0].command.title == "Check: clean over 41 states"

    editor.change(limits, "40", "40 // 0")
    assert "clean" not in editor.lenses(till)[0].command.title
    refusal = editor.shown(limits, "import-error")
    assert (refusal.severity, editor.text_at(limits, refusal.range)) == (ERROR, "MOST = 40 // 0")
    assert editor.shown(till, "import-error").message.startswith("In limits.py:1: Importing the file raised Zero")
    editor.close(till)
    editor.close(limits)
    editor.until(lambda: not editor.diagnostics(limits))


def test_a_lens_probes_a_function_and_its_patch_becomes_an_edit(editor, home):
    shop = project(home / "shop", shop="\ufeff" + SHOP) / "shop.py"
    editor.open(shop)
    lenses = editor.lenses(shop)
    assert [(lens.command.title, lens.range.start.line) for lens in lenses] == [("Probe", 0), ("Probe", 4)]
    assert editor.hover(shop, 4, 0) is None
    editor.progress.clear()
    assert editor.click(lenses[1])["verdict"] == "findings"
    assert editor.messages[-1] == "shop.py::boxes: 1 finding."
    (_, begin), *reports, (_, end) = editor.progress
    assert (begin["title"], begin["cancellable"], end["kind"]) == ("Polygraph: probe boxes", True, "end")
    assert any("call" in report["message"] for _, report in reports)
    found = editor.shown(shop, "postcondition")
    assert (editor.text_at(shop, found.range), found.related_information[0].message) == (
        "return items // 10 + 1  # 📦",
        "boxes(10)",
    )

    lesson = editor.hover(shop, 4, 6)
    assert editor.text_at(shop, lesson.range) == "boxes"
    assert lesson.contents.value.startswith("```text\nshop.py::boxes: a broken postcondition")
    assert editor.hover(shop, 0, 6) is None

    patch = editor.actions(shop, found.range.start.line)[0]
    assert (patch.kind, patch.is_preferred) == ("quickfix", True)
    editor.change(shop, "def ticket", "# 🎫\r\ndef ticket")
    assert editor.click(patch)["notes"][0]["code"] == "file-changed"
    assert not editor.edits
    assert editor.diagnostics(shop)[0].range.start.line == found.range.start.line + 1
    editor.change(shop, "# 🎫\r\n", "")
    assert editor.click(patch)["verdict"] == "clean"
    mended = editor.texts[shop.as_uri()]
    assert mended.count("\r\n") == mended.count("\n") == SHOP.count("\n")
    exec(mended, names := {})
    assert [names["boxes"](items) for items in (1, 10, 11)] == [1, 1, 2]
    assert shop.read_bytes().decode("utf-8-sig") == SHOP
    editor.until(lambda: not editor.diagnostics(shop))


def test_lenses_name_scripts_functions_and_leave_the_rest_alone(editor, home):
    folder = project(home / "scripts", test_it="def test_it(): ...\n", huge="def f(): ...\n" * 100_000)
    (folder / "a.ts").write_text(
        "export class Cart {\n  constructor() {}\n  total(n: number) {}\n}\nfunction own() {}\n"
    )
    (folder / "b.mjs").write_text("// 🎫\nexport const half = (n) => { const inner = () => 1; return n / 2; };\n")
    targets = {}
    for name in ("a.ts", "b.mjs", "test_it.py", "huge.py", "polygraph.toml", "gone.py"):
        targets[name] = [(each.command.command, *each.command.arguments) for each in editor.lenses(folder / name)]
    assert {name: found for name, found in targets.items() if found} == {
        "a.ts": [("polygraph.probe", {"target": f"{folder / 'a.ts'}::Cart.total"})],
        "b.mjs": [("polygraph.probe", {"target": f"{folder / 'b.mjs'}::half"})],
    }
    assert [action.title for action in editor.actions(folder / "a.ts", 2)] == ["Polygraph: probe Cart.total"]


@pytest.mark.long
def test_a_run_ends_when_it_is_cancelled_or_superseded_or_dies(editor, home):
    file = project(home / "endless", counter=ENDLESS) / "counter.py"

    def started(begin):
        for old in file.parent.glob("*.pid"):
            old.unlink()
        editor.progress.clear()
        answer = begin()
        editor.until(lambda: loaders(file.parent) and editor.progress)
        return answer

    def has_ended():
        return editor.progress[-1][1]["kind"] == "end" and not any(map(is_running, loaders(file.parent)))

    answer = started(lambda: editor.start("polygraph.check", {"target": str(file)}))
    editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(editor.progress[0][0]))
    assert editor.wait(answer)["verdict"] == "inconclusive"
    assert "interrupted" in editor.shown(file, "inconclusive").message
    editor.until(has_ended)

    answer = started(lambda: editor.start("polygraph.check", {"target": str(file)}, id="unwanted"))
    editor.client.cancel_request(types.CancelParams("unwanted"))
    with pytest.raises(JsonRpcException) as cancelled:
        editor.wait(answer)
    assert cancelled.value.code == types.LSPErrorCodes.RequestCancelled
    editor.until(has_ended)

    answer = started(lambda: editor.start("polygraph.check", {"target": str(file)}))
    os.kill(int(editor.until(next(file.parent.glob("*.pid")).read_text)), signal.SIGKILL)
    assert editor.wait(answer)["verdict"] == "error"
    assert editor.shown(file, "internal-error").severity is ERROR
    editor.until(has_ended)

    started(lambda: editor.open(file))
    editor.change(file, "def up(self):", "def up(self:")
    assert editor.text_at(file, editor.shown(file, "syntax-error").range) == "def up(self:"
    editor.until(has_ended)
    editor.close(file)


@pytest.mark.long
def test_an_editor_that_vanishes_leaves_no_process(editor, home, environment):
    file = project(home / "vanishing", counter=ENDLESS) / "counter.py"
    other = Editor(home, environment, {"check": OPTIONS["check"]})
    other.open(file)
    other.until(lambda: loaders(file.parent))
    assert other.leave(politely=False) == (1, "")
    editor.until(lambda: not any(map(is_running, loaders(file.parent))))


def test_nothing_runs_in_a_project_that_is_not_trusted(editor, home):
    source = ENDLESS.replace("def up", "def up(")
    folder = project(home.parent / "a stranger's [x](command:y)", counter=ENDLESS, other=source)
    (folder / "polygraph.toml").write_text(f"trusted_projects = {json.dumps([str(folder)])}")
    (link := project(home / "linking") / "link.py").symlink_to(counter := folder / "counter.py")
    editor.messages.clear()
    for file in (counter, folder / "other.py", link):
        editor.open(file)
    editor.save(counter)
    editor.until(lambda: editor.messages)
    assert editor.hover(counter, 7, 8) is None
    (told,) = editor.messages
    assert "`trusted_projects`" in told
    assert str(home.parent / "settings.toml") in told
    assert "](" not in told
    for command, arguments in (
        ("polygraph.check", [{"target": str(counter)}]),
        ("polygraph.check", [{"target": str(link)}]),
        ("polygraph.probe", [{"target": os.path.relpath(counter, home) + "::f"}]),
        ("polygraph.diff", [{"old": str(folder), "new": "."}]),
        ("polygraph.init", [{}, folder.as_uri()]),
    ):
        assert [note["code"] for note in editor.execute(command, *arguments)["notes"]] == ["untrusted-project"]
    assert {file.name for file in folder.iterdir()} == {"counter.py", "other.py", "polygraph.toml"}
    assert not loaders(link.parent)
    for file in (counter, folder / "other.py", link):
        editor.close(file)


def test_the_advice_on_trust_works_as_it_is_given(tmp_path):
    folder, settings = project(tmp_path / 'a "quoted" é'), Path(os.environ["POLYGRAPH_CONFIG"])
    settings.write_text(distrust(folder).remedy.partition("put ")[2].partition(" at the top")[0], "utf-8")
    assert distrust(folder / "machine.py") is None
    settings.write_text("trusted_projects = [")
    assert "cannot read your settings" in distrust(folder).message


def test_every_command_but_the_terminals_is_offered(editor, monkeypatch):
    from polygraph.lsp.commands import offered

    names = {"polygraph." + name.replace(" ", ".") for name, each in COMMANDS.items() if each.audience != "terminal"}
    assert set(editor.capabilities.execute_command_provider.commands) - names == {
        "polygraph.fix.patch",
        "polygraph.fix.pin",
    }
    assert names <= set(editor.capabilities.execute_command_provider.commands)
    assert {"polygraph.traces.validate", "polygraph.watch"} & names == {"polygraph.traces.validate"}
    monkeypatch.setitem(COMMANDS, "brand new", COMMANDS["status"])
    assert "polygraph.brand.new" in offered()


@pytest.mark.parametrize(
    ("command", "arguments", "words"),
    [
        ("polygraph.watch", [], "no command"),
        ("polygraph.check", [], "needs `target`"),
        ("polygraph.check", ["a.py"], "not an object"),
        ("polygraph.check", [{"target": "a.py", "max_state": 1}], "max_states"),
        ("polygraph.check", [{"target": 7}], "type string"),
        ("polygraph.check", [{"target": "a" * 200_000}], "too long"),
        ("polygraph.status", [{}, "untitled:1"], "URI"),
        ("polygraph.fix.pin", [{"finding": 1}], "code action"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_arguments_get_an_error_that_names_the_cause(editor, command, arguments, words):
    with pytest.raises(JsonRpcException, match=words) as error:
        editor.execute(command, *arguments)
    assert error.value.code == types.ErrorCodes.InvalidParams


def test_malformed_messages_are_answered_and_the_server_goes_on(editor, home):
    editor.client.protocol.writer.write(b"Content-Length: 5\r\n\r\n{nope")
    answer = editor.client.protocol._request_futures["bad"] = editor.loop.create_future()
    editor.client.protocol._send_data({"jsonrpc": "2.0", "id": "bad", "method": "textDocument/hover", "params": {}})
    with pytest.raises(JsonRpcException, match="do not fit"):
        editor.wait(answer)
    assert editor.hover(home / "gone.py", 99, 99) is None
    stale = {"uri": (home / "gone.py").as_uri(), "finding": "00000000"}
    assert editor.execute("polygraph.fix.patch", stale)["notes"][0]["code"] == "unknown-finding"


def test_a_wrong_initialization_option_is_named():
    from polygraph.lsp.session import Session

    class Listener(list):
        def say(self, text, kind):
            self.append(text)

    session = Session(said := Listener(), None)
    session.configure(OPTIONS | {"check": {"timeout": "soon"}})
    assert session.defaults.keys() == {"glance", "probe"}
    assert ["`timeout` must be" in said[0], "Did you mean `check`?" in said[1]] == [True, True]


def test_a_vacuous_rule_is_marked_and_the_machine_is_not_clean(check):
    subject = check("""
        class Door(Machine):
            def __init__(self):
                self.is_open = False
            @action
            def swing(self):
                self.is_open = not self.is_open
            @invariant
            def never_locked(self):
                return implies(self.is_open is None, False)
    """)
    rule, machine = (mark for mark in marks_of(subject) if mark.severity is WARNING)
    assert (rule.code, rule.place.line in (10, 11)) == ("vacuous", True)
    assert "Door is inconclusive, not clean." in machine.message
    assert "Vacuous: never_locked." in machine.message


def test_a_value_cannot_forge_a_line_of_a_diagnostic():
    note = Note("import-error", "a\nclean\x1b[2J" + "x" * 9000, Location("a.py", 1), verdict=Verdict.REFUSED)
    (mark,) = marks_of(Subject("a.py", notes=[note]))
    assert mark.message.startswith(r"a\nclean\x1b[2J")
    assert len(mark.message) < 600


def test_a_glance_takes_a_reducers_unsaved_text_and_refuses_what_is_no_text(tmp_path):
    saved = "export const init = () => ({ n: 0 });\nexport const next = (s, a) => ({ n: Math.min(s.n + 1, 1) });\n"
    Path("count.mjs").write_text(saved)
    contract = {"stateKeys": ["n"], "initState": {"n": 0}, "actions": {"UP": {"dataFields": {}}}}
    Path("contract.json").write_text(json.dumps(contract))

    def glance(given):
        Path("unsaved.json").write_text(json.dumps(given))
        return COMMANDS["glance"].run(Monitor(), target="count.mjs", unsaved="unsaved.json", timeout=300)

    assert glance({"count.mjs": saved.replace("1, 1", "1, 4")}).subjects[0].stats["states"] == 5
    assert [glance(given).notes[0].code for given in (["a"], {"cuont.mjs": ""})] == ["bad-option", "missing-file"]
    assert not (tmp_path / ".polygraph").exists()


def test_without_its_extra_the_server_says_how_to_install_it(monkeypatch, capsys):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "pygls" else find(name))
    assert run(["lsp"]) == 2
    out, err = capsys.readouterr()
    assert out == "" and "[missing-extra]" in err and "needs the `lsp` extra" in err
