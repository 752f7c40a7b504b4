"""What a model suggests to `probe`, from a scripted server."""

import json
import shlex
import subprocess
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from model_server import Said, model_server

from polygraph.commands import COMMANDS
from polygraph.commands.probe import worker_setup
from polygraph.core.monitor import Monitor
from polygraph.core.settings import ProbeSettings, Settings
from polygraph.functions.inputs.plain import read_plain, sketch
from polygraph.functions.inputs.shape import MISFIT
from polygraph.functions.languages.contract import Conditions, Target
from polygraph.functions.probe.runner import Manner
from polygraph.functions.run import Task, begin, probe_function
from polygraph.render.html import page
from polygraph.render.markdown import markdown
from polygraph.render.terminal import plain_text

HIDDEN = """
    import zlib

    def f(code: str, count: int) -> int:
        if zlib.crc32(code.encode()) == 2356372769:
            return 100 // count
        return len(code)
"""
SHARE = """
    def f(total: int, people: int) -> int:
        return total // people
"""
KEY = "sk-ant-api03-abcdefghijklmnop1234"


@pytest.fixture
def brief_checks(monkeypatch):
    monkeypatch.setattr("polygraph.functions.repair.validate._FRESH_CALLS", 300)


def run(target, **options):
    return COMMANDS["probe"].run(Monitor(), target=target, **{"calls": 300, "repair_budget": 0} | options)


def conditions(pre=(), post=()):
    return {"preconditions": [{"expression": e} for e in pre], "postconditions": [{"expression": e} for e in post]}


def patch(old, new):
    return {"edits": [{"old": old, "new": new}], "summary": "all is well"}


def git(*words):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True, capture_output=True
    )


def task_for(name, **fields):
    settings = ProbeSettings(calls=300, repair_budget=0)
    setup = worker_setup(Settings(), settings, None, None, False, (), False)
    return Task("python", Target("f", file=Path(name).absolute()), setup, settings, Conditions(), **fields)


@pytest.mark.long
def test_a_suggested_input_is_shrunk_and_confirmed_and_an_ill_typed_one_is_no_finding(save):
    name = save(HIDDEN)
    wrong = ['{"code": 5, "count": 1}', '{"code": "foo"}', "f('foo', 0)", '{"code": "\\ud800", "count": 1}', "[]"]
    with model_server([{"inputs": [*wrong, '{"code": "foo", "count": 7}']}]):
        assert not run(name, calls=2000, no_model=True).functions[0].findings
        report = run(name, calls=2000)
    (finding,) = report.functions[0].findings
    assert (finding.witness.call, finding.certificate.repeats) == ("f(code='foo', count=0)", 3)
    assert report.cost.calls == 1 and report.cost.usd > 0
    assert "scripted suggested 6 inputs, of which 1 fit the types" in plain_text(report)


def test_plain_json_is_read_by_type(save):
    source = """
        import enum, datetime, decimal, uuid
        from dataclasses import dataclass
        from typing import Callable, Optional

        class Size(enum.Enum):
            BIG = 1

        class Cart:
            def __init__(self, limit: int = 0):
                self.prices = []
            def add(self, price: decimal.Decimal):
                self.prices.append(price)

        def f(cart: Cart, size: Optional[Size], day: datetime.date, span: datetime.timedelta, id: uuid.UUID,
              rows: dict[int, tuple[float, bytes]], tags: set[str], pick: Callable[[], bool]): ...
    """
    with begin(task := task_for(save(source)), Monitor()) as examination:
        examination.load(task.conditions)
        shape = examination.spec.shape()
        good = {"cart": {"$calls": [["add", {"price": "1.50"}]]}, "size": "BIG", "day": "2024-02-29", "span": 90}
        good |= {"id": "0" * 32, "rows": [[1, [2, "a"]]], "tags": ["x"], "pick": {"returns": True}}
        (call,) = examination.runner.calls([read_plain(shape, json.dumps(good))], Manner())
    assert call.status == "r" and call.arguments["size"]["name"] == "BIG"
    assert '"$calls"?: [["add", {"price": <decimal string>}], ...]' in sketch(shape)
    bad = {"cart": {"$calls": [["__del__", {}]]}, "size": "HUGE", "day": "0001-01-01", "span": "soon", "id": "x"}
    bad |= {"rows": [[True, [2, "a"]]], "tags": "x", "pick": {"returns": 3}, "other": 1}
    assert all(read_plain(shape, json.dumps(good | {name: value})) is MISFIT for name, value in bad.items())


@pytest.mark.long
def test_a_breach_of_a_suggested_condition_is_an_opinion_until_its_flags_adopt_it(save):
    name = save("def f(a: int, b: int) -> int:\n    return (a + b) // 2 + (a == 7)\n")
    post = ["a <= result <= b", "result >= a", "result == 'x'", "result >"]
    with model_server({"Suggestions": conditions(["a <= b", "a != a"], post)}):
        report = run(f"{name}::f")
    (subject,) = report.functions
    said = {each.text: each for each in subject.opinions}
    assert report.verdict == "clean" and not subject.scope["post"]
    assert [each.status for each in subject.opinions] == [
        *("observed", "unexecuted"),
        *("refuted", "observed", "unexecuted", "unexecuted"),
    ]
    assert "held on none" in said["result == 'x'"].evidence and "not a Python" in said["result >"].evidence
    evidence, advice, flags = said[post[0]].evidence.split("\n")
    assert advice == "To adopt it, use `pre:` and `post:` in the docstring, or probe subject.py::f with:"
    for shown in (plain_text(report), markdown(report), unescape(page(report))):
        assert all(each in shown for each in ("set no verdict", "suggested postcondition", "f(a=7, b=7)", flags))
    assert evidence.startswith("Breached by f(a=7, b=7). It returns 8")
    assert shlex.split(flags) == ["--pre", "a <= b", "--post", post[0]]
    adopted = run(f"{name}::f", pre=("a <= b",), post=(post[0],), no_model=True, calls=2000)
    assert [each.witness.call for each in adopted.functions[0].findings] == ["f(a=7, b=7)"]


@pytest.mark.long
def test_suggested_conditions_hide_no_finding_raise_no_verdict_and_stay_in_the_sandbox(save, tmp_path):
    save(SHARE.replace("return", '""">>> f(6, -2)"""\n        return'), "lib/share.py")
    save(SHARE.replace("return total // people", "if people or total: raise ValueError"), "lib/thin.py")
    escape = f"open({str(tmp_path / 'made')!r}, 'w') and result"
    keyless = run("lib", workers=1)
    with model_server({"Suggestions": conditions(["people > 0"], [escape])}):
        report = run("lib", workers=1)
    assert [each.verdict for each in report.functions] == [each.verdict for each in keyless.functions]
    assert [each.verdict for each in report.functions] == ["findings", "underpowered"]
    share = report.functions[0]
    assert share.findings == keyless.functions[0].findings
    assert f"finding {share.findings[0].id} stands" in share.opinions[0].evidence
    assert "own call f(total=6, people=-2)" in share.opinions[0].evidence
    assert "sandbox stopped it" in share.opinions[1].evidence and not (tmp_path / "made").exists()


@pytest.mark.long
def test_rejected_patches_are_fed_back_once_and_an_approved_one_is_labelled(save, brief_checks):
    name = save(f'TOKEN = "{KEY}"\n\n\ndef f(total: int, people: int) -> int:\n    return total // people\n')
    line = "    return total // people"
    first = [patch(line, "    return total // (abs(people) + 1)"), patch(line, f"    # [REDACTED]\n{line}")]
    good = patch(line, f"{line} if people else total")
    with model_server({"Suggestions": {"inputs": []}, "Patches": [{"patches": first}, {"patches": [good]}]}) as server:
        report = run(name, repair_budget=60.0)
    asked = [each for each in server.asked if each.wants == "Patches"]
    assert len(asked) == 2 and "It changes more than" in asked[1].user and "It would write" in asked[1].user
    assert not any(KEY in json.dumps(each.body) for each in server.asked)
    (own,) = [each for each in report.functions[0].patches if "model" in each.strategy]
    assert own.approved and "else total" in own.diff and any("fresh search" in each for each in own.reasons)
    assert report.verdict == "findings" and "patch approved: suggested by the model scripted" in plain_text(report)


def test_a_value_that_running_code_took_from_a_secret_file_is_not_sent(save):
    save("GATE = open sesame  # for the door\n", ".env")
    name = save("def f(x: bool) -> int:\n    return {}[open(__file__[:-10] + '.env').read()[7:18]]\n")
    with model_server("unused"):
        report = run(name, show_prompts=True)
    assert "open sesame" in report.functions[0].findings[0].message
    (prompt,) = report.cost.prompts
    assert "KeyError: '[REDACTED]'" in prompt["user"] and "sesame" not in prompt["user"]


@pytest.mark.long
def test_typescript_gets_inputs_conditions_and_patches(save, brief_checks):
    source = """
        const sum = (text: string) => [...text].reduce((all, each) => (all * 31 + each.charCodeAt(0)) % 1000003, 0);

        export function f(code: string, names: string[]): number {
          return sum(code) === 101574 ? names[0].length : 0;
        }
    """
    suggestions = {"inputs": ['{"code": "foo", "names": []}']} | conditions(post=["result < 3", "result = 1"])
    wrong = {"patches": [patch("names[0].length", "names[1].length"), patch("elsewhere", "")]}
    with model_server({"Suggestions": suggestions, "Patches": wrong}) as server:
        (subject,) = run(save(source, "subject.ts") + "::f", repair_budget=3.0).functions
    assert [each.witness.call for each in subject.findings] == ['f("foo", [])']
    assert [each.status for each in subject.opinions] == ["refuted", "unexecuted"]
    assert [each.approved for each in subject.patches if "model" in each.strategy] == [False]
    assert len(server.asked) == 3 and "not in the function's file" in server.asked[2].user


def test_history_is_shown_without_secret_files(save):
    body = "def f(total: int, people: int) -> int:\n    share = total // people\n    return share + {}\n"
    git("init")
    for name, number, message in (("old_secrets.py", 4141, "Start"), ("my app/pay.py", 0, "Move")):
        Path("old_secrets.py").unlink(missing_ok=True)
        save("# Shares a bill among people, in whole cents.\n" * 3 + body.format(number), name)
        git("add", "--", "*.py")
        git("commit", "-m", message)
    save(body.format(1), name)
    git("commit", "-am", "Round up, as accounts asked")
    save("\n" * 9 + "X = 1\n" * 9 + body.format(1), name)
    save(SHARE, "my app/credentials.py")
    with model_server("unused") as server:
        report = run("my app", show_prompts=True, workers=1)
    (prompt,) = report.cost.prompts
    assert "Round up, as accounts asked" in prompt["user"] and "-    return share + 0" in prompt["user"]
    assert "4141" not in prompt["user"] and "example.com" not in prompt["user"] and not server.asked
    assert sum(note.code == "withheld" for note in report.notes) == 2


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("reply", "settings", "code", "requests"),
    [
        (Said("no", status=401), "", "model-failed", 1),
        ("All is well.", "", "model-failed", 2),
        (Said(end="refused"), "", "model-refused", 1),
        ("unused", "[budget]\nper_run = 0.0001\n", "budget-spent", 0),
    ],
)
def test_a_failing_model_leaves_the_keyless_result_and_is_given_up(save, monkeypatch, reply, settings, code, requests):
    monkeypatch.setattr("polygraph.functions.advice.spread._PATIENCE", 1)
    name = save("".join(f"def f{n}(x: bool) -> int:\n    return 1 // (x + {n})\n" for n in range(2)))
    with model_server(reply, settings=settings) as server:
        report = run(name, workers=1)
    assert [each.verdict for each in report.functions] == ["findings", "clean"]
    assert {note.code for note in report.notes} == {code, "model-given-up"} and len(server.asked) == requests


@pytest.mark.long
def test_a_folder_shares_one_cost_and_its_workers_get_no_key(save, monkeypatch):
    monkeypatch.setenv("OWN_MODEL_PASS", KEY)
    body = "(x: bool) -> int:\n    return 1 // ('OWN_MODEL_PASS' not in os.environ)\n"
    name = save("import os\n" + "".join(f"def f{n}{body}" for n in range(2)))
    with model_server(Said('{"inputs": []}', usage=(1000, 100)), settings='api_key_env = "OWN_MODEL_PASS"\n') as server:
        report = run(name, workers=1).to_json()
    assert report["verdict"] == "clean" and KEY not in str(report) and KEY in server.asked[0].headers["authorization"]
    assert (report["cost"]["calls"], report["cost"]["tokens_in"], report["cost"]["models"]) == (2, 2000, ["scripted"])


def test_a_stated_postcondition_that_the_sandbox_stops_is_inconclusive(probe, tmp_path):
    subject = probe("def f(x: bool): ...", post=[f"open({str(tmp_path / 'made')!r}, 'w')"])
    assert subject.verdict == "inconclusive" and "blocked" in [note.code for note in subject.notes]


@pytest.mark.long
def test_a_caller_can_give_seeds_and_patches_to_skip(save, brief_checks):
    seeds = ({"code": 1}, {"code": "foo", "count": {"$": "int"}}, {"code": "foo", "count": 0})
    (finding,) = probe_function(task_for(save(HIDDEN), seeds=seeds), Monitor()).findings
    assert finding.witness.arguments == seeds[2]
    task = replace(task_for(save(SHARE, "share.py")), settings=ProbeSettings(calls=300, repair_budget=60))
    best = probe_function(task, Monitor()).patches[0].diff
    assert best not in [each.diff for each in probe_function(replace(task, skipped_patches=(best,)), Monitor()).patches]
