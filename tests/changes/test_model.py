"""What a model adds to a diff, and what it cannot do. Every answer is scripted, on loopback."""

import json
import os
import re
from pathlib import Path

import pytest
from model_server import Said, model_server

from polygraph import api
from polygraph.changes.diff.advice.changelogs import find_changelogs
from polygraph.changes.diff.run import surveyed
from polygraph.changes.diff.sides import open_change
from polygraph.changes.diff.snippets import run_snippet
from polygraph.commands.probe import worker_setup
from polygraph.core.change import Bump
from polygraph.core.monitor import Monitor
from polygraph.core.settings import SearchSettings, load_settings
from polygraph.llm.tavily import Tavily
from polygraph.render.changes import evidence_lines
from polygraph.render.html.changes import evidence
from polygraph.render.markdown import markdown

SILENT = {
    "Claims": lambda _: {"claims": []},
    "Plan": lambda _: {"experiments": []},
    "Explanations": lambda _: {"differences": []},
}
# No search inverts a checksum.
COUPONS = """
import zlib

def fee(code: str) -> int:
    rate = 7
    return rate if zlib.crc32(code.encode()) == 2695529406 else 1

def save(name: str) -> int:
    rate = 7
    if zlib.crc32(name.encode()) == 2695529406:
        open(__file__ + ".log", "w").close()
    return rate * 0
"""
MEAN = "def mean(xs: list[int]) -> float:\n    return sum(xs) / len(xs)\n"
SAFE_MEAN = "def mean(xs: list[int]) -> float:\n    return sum(xs) / len(xs) if xs else 0.0\n"


def plan(*ideas, claim=0):
    return {"experiments": [{"function": "f", "idea": each, "claim": claim} for each in ideas]}


def probes(*codes):
    return {"probes": [{"number": n, "code": code} for n, code in enumerate(codes, 1) if code]}


def sent(server, wants):
    return [each.user for each in server.asked if wants in (each.wants, None)]


def text_of(change):
    return "\n".join("".join(text for text, _ in line) for line in evidence_lines(change))


@pytest.mark.long
def test_a_repaired_probe_finds_what_the_search_cannot_and_a_blocked_one_is_not_repaired(diff, monkeypatch):
    script = SILENT | {
        "Plan": [plan("the coupon", "saving", "the source"), plan("another coupon")],
        "Probes": [probes("fee(COUPON)", "save('VIP-2024')", "fee.__code__.co_consts"), probes("fee('x')")],
        "Repairs": [probes("from shop import fee\nfee('VIP-2024')")],
        "Explanations": [{"differences": [{"number": 1, "explanation": "The <b>rate</b> rose.", "groups": []}]}],
    }
    page = {"url": "https://example.org/zlib", "raw_content": "## 2.0\n\nOther checksums."}
    monkeypatch.setenv("TAVILY_API_KEY", "made-up")
    monkeypatch.setattr("polygraph.changes.diff.run.bumps", lambda *_, **__: [Bump("zlib", "1.0", "2.0")])
    with model_server(script | {None: Said(raw=json.dumps({"results": [page]}).encode())}) as server:
        with open(os.environ["POLYGRAPH_CONFIG"], "a") as settings:
            settings.write(f'[search]\nbase_url = "{server.url}"\n')
        change = diff(COUPONS, COUPONS.replace("7\n", "8\n"), "Refactor\n\n`save` now logs its argument.")
    (finding,) = change.findings
    assert (change.ruling, finding.name, finding.proposed_by) == ("inconsistent", "shop.fee", "scripted")
    assert (finding.witness.call, finding.witness.before, finding.witness.after) == ("fee('VIP-2024')", "7", "8")
    assert [(each.status, each.repairs) for each in change.probes] == [
        ("differs", 1),
        ("blocked", 0),
        ("rejected", 0),
        ("agrees", 0),
    ]
    (repair,) = sent(server, "Repairs")
    assert "`COUPON` is not defined" in repair and "save('VIP" not in repair and "co_consts" not in repair
    again = re.search(r" claims\n(.*?)\n\w+>>>", sent(server, "Plan")[1], re.S)[1]
    assert "now logs" in again and "Refactor" not in again
    assert "unchecked: The <b>rate</b> rose." in text_of(change) and "<b>rate" not in evidence(change)
    assert "Other checksums." in sent(server, "Plan")[0] and diff.report.cost.calls == 7


def test_a_models_claims_are_labelled_and_excuse_nothing(diff):
    said = "Der Mittelwert einer leeren Liste ist jetzt null"
    claims = [
        {"kind": "changed", "quote": said, "functions": ["mean"]},
        {"kind": "changed", "quote": "`mean([])` now returns `0.0`", "functions": ["mean"]},
        {"kind": "changed", "quote": "Hidden: mean changes", "functions": ["mean"]},
    ]
    review = {"ruling": "consistent", "summary": "All is well | @someone.", "predictions": []}
    review["predictions"] = [
        {"why": "", "code": code, "differs": differs, "before": before, "after": after}
        for code, differs, before, after in [
            ("mean([1, 2])", False, "1.5", "1.5"),
            ("mean([1, 3])", False, "9", "9"),
            ("mean([4])", True, "4.0", "0.0"),
            ("import sys\nmean([len(sys.path)])", True, "1", "2"),
        ]
    ]
    with model_server(SILENT | {"Claims": [{"claims": claims}], "Review": [review]}) as server:
        change = diff(MEAN, SAFE_MEAN, f"{said}.\n\n<!-- Hidden: mean changes -->", control_review=True)
    (claim,), (finding,) = change.claims, change.findings
    assert (claim.read_by, claim.status, claim.text) == ("scripted", "confirmed", said)
    assert (change.ruling, change.verdict, finding.standing) == ("review", "findings", "undeclared")
    assert [note.code for note in diff.report.notes] == ["claim-dropped"]
    assert [each.score for each in change.control.predictions] == ["right", "partly", "wrong", "unexecuted"]
    assert change.control.missed == [finding.id] and "ZeroDivisionError" not in sent(server, "Review")[0]
    page = markdown(diff.report)
    for shown in (text_of(change), page, evidence(change)):
        assert all(each in shown for each in ("read by a model", "y reading", "y running", "not foreseen", "missed"))
    assert r"`\| @someone.`" in page
    assert diff.report.to_json()["subjects"][0]["control"]["ruling"] == "consistent"


def test_a_split_needs_witnesses_that_execution_tells_apart_and_keeps_the_standing(diff):
    source = "def size(n: int) -> int:\n    k = 1\n    if n < 0:\n        return -k\n    return k\n"
    groups = [{"inputs": [n], "explanation": f"Part {n}."} for n in (1, 2, 9)]
    explained = {"differences": [{"number": 1, "explanation": "", "groups": groups}]}
    with model_server(SILENT | {"Explanations": [explained]}):
        change = diff(source, source.replace("k = 1", "k = 2"), "`size(0)` now returns `2`. No other changes.")
    assert (change.ruling, change.findings) == ("consistent", [])
    assert [(each.witness.after, each.standing, each.explanation) for each in change.changes] == [
        ("2", "declared", "Part 1."),
        ("-2", "declared", "Part 2."),
    ]


@pytest.mark.long
def test_failing_models_leave_the_keyless_result_and_secret_files_stay_at_home(diff):
    shop = "from app_secrets import WORD\n\ndef greet() -> str:\n    return WORD + '!'\n"
    secret = "WORD = 'swordfish'\n\ndef pin() -> int:\n    return 73310\n"
    before = {"shop.py": shop, "app_secrets.py": secret}
    after = {"shop.py": shop.replace("!", "?"), "app_secrets.py": secret.replace("10", "11")}

    def result(change):
        return change.ruling, change.findings, change.claims

    keyless = diff(before, after)
    assert not {"probes", "control"} & diff.report.to_json()["subjects"][0].keys()
    script = {"Claims": "All is well.", "Plan": Said(end="refused"), "Explanations": Said(status=401)}
    with model_server(script) as server:
        assert result(diff(before, after)) == result(keyless)
    assert {note.code for note in diff.report.notes} == {"model-failed", "model-refused", "withheld"}
    assert "[REDACTED]?" in sent(server, "Explanations")[0]
    assert not re.search(r"7331|\bpin|sword", "".join(sent(server, None)))
    with model_server(script, settings="[budget]\nper_run = 0.0\n") as server:
        assert result(diff(before, after)) == result(keyless)
    assert "budget-spent" in {note.code for note in diff.report.notes} and not server.asked


def test_control_is_refused_without_a_model():
    assert [note.code for note in api.diff(control_review=True).notes] == ["no-model"]
    assert [note.code for note in api.diff(control_review=True, no_model=True).notes] == ["bad-option"]


PYTHON = """
import os
VERSION = "{0}"

def double(n: int) -> int:
    return {1}

def sign(n: int{2}) -> int:
    return int(n > {3})

def home(n: int) -> int:
    unused = {3}
    return os.path.basename(os.path.dirname(__file__))
"""
JAVASCRIPT = "export function sign(n) {{ return n > {0}; }}\nexport const code = (f, x) => f(f(x + {0}));\n"


@pytest.fixture
def campaigns(tmp_path):
    for side, python, limit in (("a", ("1.0", "n * 2", ""), 0), ("b", ("2.0", "n << 1", ", k: int = 0"), 1)):
        Path(side).mkdir()
        added = "def fresh():\n    return 5\n" * limit
        Path(side, "shop.py").write_text(PYTHON.format(*python, limit) + added)
        Path(side, "cart.mjs").write_text(JAVASCRIPT.format(limit))
    settings = load_settings(tmp_path)
    setup = worker_setup(settings, settings.diff, None, None, False, (), False)
    (scratch := tmp_path / "scratch").mkdir()
    with surveyed(open_change(None, "a", "b", None, scratch, None), setup, settings.diff, Monitor()) as found:
        yield found


def test_a_snippet_differs_only_by_what_a_caller_may_rely_on(campaigns):
    expected = {
        "python": {
            "```python\r\nimport shop\r\nshop.sign(1)\r\n```": "differs",
            "x = sign(1)\nx + double(2)": "differs",
            "double(4)": "agrees",
            "import asyncio\nasync def f():\n    return sign(1)\nasyncio.run(f())": "differs",
            "double('a')": "broken",
            "1 / 0\nsign(1)": "broken",
            "sign(": "broken",
            "try:\n    x = sign(2, 1)\nexcept TypeError:\n    x = 7\nx": "broken",
            "fresh()": "new",
            "sign(2, k=1)": "new",
            "sign(2, 1)": "new",
            "import absent_package\nsign(1)": "blocked",
            "home(1)": "rejected",
            "import shop\nsign(3), shop.VERSION": "rejected",
            "import shop\nsign(3), shop.__file__": "rejected",
            "import shop\nsign(3), hasattr(shop, 'fresh')": "rejected",
            "from shop import os\nsign(3), os.getcwd()": "rejected",
            "import inspect\nsign(3), inspect.getsource(sign)": "rejected",
            "sign(3), open('shop.py').read()": "rejected",
            "sign(3), '{0.__code__.co_consts}'.format(sign)": "rejected",
        },
        "javascript": {
            "const add = (x) => x + 1;\ncode(add, 1)": "differs",
            "[1, 5].map(sign)": "differs",
            "sign(5)": "agrees",
            "sign(missing)": "broken",
            "[sign(5), String(sign)]": "rejected",
            "[sign(5), process.cwd()]": "rejected",
            "[sign(5), new Error().stack]": "rejected",
        },
    }
    for language, statuses in expected.items():
        assert {code: run_snippet(campaigns[language], code).status for code in statuses} == statuses


def test_tavily_finds_a_packages_own_changelog_under_its_own_cap(monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", "made-up")
    pages = [
        {"url": "https://example.org/other", "title": "Other", "raw_content": "## 2.0\n\nWrong."},
        {
            "url": "https://example.org/left_pad",
            "title": None,
            "raw_content": "## 2.0\n\nPads right.\n\n## 1.0\n\nOld.",
        },
    ]
    answers = [Said(raw=json.dumps({"results": pages}).encode()), Said(raw=b"<html>"), Said("made-up", status=401)]
    with model_server(answers) as server:
        settings = SearchSettings(base_url=server.url, per_run=1, per_day=3)
        bumps = [Bump("shipped", "1", "2", "Known."), Bump("left-pad", "1.0", "2.0"), Bump("more", "1.0", "2.0")]
        notes = [find_changelogs(bumps, Tavily(settings, run, os.getcwd()), lambda: False)[0] for run in "abcd"]
    assert [bump.changelog for bump in bumps] == ["Known.", "## 2.0\n\nPads right.", ""]
    assert [note.code for note in notes] == ["search-cap", "search-failed", "search-failed", "search-cap"]
    assert all(note.verdict == "clean" and "made-up" not in note.message for note in notes)
    assert len(server.asked) == 3 and server.asked[0].headers["authorization"] == "Bearer made-up"
    assert (server.asked[0].path, server.asked[0].body["query"].split()[0]) == ("/v1/search", "left-pad")
