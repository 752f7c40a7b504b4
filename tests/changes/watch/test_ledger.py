"""Ranking, learning, the stored reviews, and every way of showing them."""

import json
import shutil
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import in_process, in_process_json

from polygraph.changes.watch import board
from polygraph.changes.watch.rank import headline, rank
from polygraph.core.evidence import CallFinding, FunctionSubject, Location, Note, Report, Verdict
from polygraph.core.review import Remark, ReviewSubject
from polygraph.core.settings import WatchSettings
from polygraph.memory.reviews import Reviews
from polygraph.memory.store import Store
from polygraph.render.html import page
from polygraph.render.junit import junit
from polygraph.render.markdown import markdown
from polygraph.render.sarif import sarif
from polygraph.render.terminal import plain_text

DAY = 86_400
PAGE = Path(".polygraph/dashboard.html")
UNFINISHED = Note("timeout", "The budget ran out.", verdict=Verdict.INCONCLUSIVE)
FORMATS = (plain_text, markdown, page, junit, lambda report: sarif(report, "1"))


def crash(title="mean divides by zero", kind="crash"):
    return Remark(title, "executed", kind, "high", title, "mean([])\nZeroDivisionError", Location("shop.py", 2))


def opinion(basis="confirmed", severity="high", title=None):
    title = title or f"{basis} {severity} worry"
    return Remark(title, basis, "claim", severity, title, "It looks wrong.", model="small")


def reviewed(*remarks, notes=(), **settings):
    """As a review's report is made: executed remarks repeat the findings of later subjects."""
    whole = {"complete": True}
    subject = ReviewSubject("the turn", stats=whole, notes=list(notes), files=["shop.py"], remarks=list(remarks))
    rank(subject, Path.cwd(), WatchSettings(**settings))
    found = [CallFinding(each.id, each.kind, "mean", each.title) for each in remarks if each.basis == "executed"]
    rest = [FunctionSubject(f"shop.py::sound_{at}", stats=whole) for at in range(30)]
    return Report("review", [subject, FunctionSubject("shop.py::mean", stats=whole, findings=found), *rest])


def ranking(report):
    return [(remark.title, remark.score, remark.shown) for remark in report.subjects[0].remarks]


@pytest.fixture
def store():
    Path("pyproject.toml").touch()
    yield (made := Store.made_for(Path.cwd()))
    made.close()


@pytest.fixture
def reviews(store):
    return Reviews(store)


@pytest.fixture
def keep(store, reviews):
    def keep(report=None, id=None, age=0.0):
        id = reviews.queue("session", str(Path.cwd()), ["shop.py"], id)
        store.db.execute("UPDATE reviews SET created = created - ?1, updated = updated - ?1 WHERE id = ?2", (age, id))
        if report:
            reviews.finish(id, report.to_json())
        return id

    return keep


def test_remarks_are_ranked_by_the_priors_and_the_headline_counts_what_is_held_back():
    opinions = [opinion(basis, each) for basis in ("unconfirmed", "confirmed") for each in ("low", "medium", "high")]
    report = reviewed(*opinions, crash(), opinion(title="mean divides by zero"))
    assert [score for _, score, _ in ranking(report)] == [0.9, 0.6, 0.5, 0.3, 0.3, 0.2, 0.1]
    assert ranking(report)[3][0] == "unconfirmed high worry"
    assert report.subjects[0].headline == "1 finding and 1 opinion; 5 opinions held back."
    assert sum(shown for *_, shown in ranking(reviewed(*opinions, max_findings=9, min_score=0.3))) == 4
    assert reviewed(opinion("unconfirmed", "low")).subjects[0].headline == "Nothing shown; 1 opinion held back."
    assert ranking(reviewed(opinion(severity="grave")))[0][1] == 0.5
    assert not Path(".polygraph").exists()


def test_only_a_review_that_finished_says_that_nothing_was_found(keep):
    assert headline([], Verdict.CLEAN, []) == "Nothing found."
    assert not any("Nothing found" in headline([], each, []) for each in Verdict if each is not Verdict.CLEAN)
    assert reviewed(crash(), notes=[UNFINISHED]).subjects[0].headline == (
        "1 finding. The review is incomplete. The budget ran out."
    )
    assert headline([], "error", [Note("internal-error", "Oops.", verdict=Verdict.ERROR)]) == "The review failed. Oops."
    report = reviewed()
    report.subjects[5].notes.append(UNFINISHED)
    for text in (*(form(report) for form in FORMATS), in_process("report", keep(report)).stdout):
        assert "Nothing found" not in text and ("incomplete" in text or "inconclusive" in text)
    assert all("shop.py::sound_3" in form(report) and "budget ran out" in form(report) for form in FORMATS)


def test_a_review_whose_model_failed_is_incomplete_though_its_verdict_stands(keep):
    report = reviewed(notes=[Note("model-review-failed", "No model answered.")])
    text = in_process("report", id := keep(report)).stdout
    assert text.startswith(f"Review {id}: incomplete") and "The review is incomplete. No model answered." in text
    assert report.verdict == "clean" and not any("Nothing found" in form(report) for form in FORMATS)


def test_outcomes_move_their_own_kind_and_the_latest_counts(keep, monkeypatch):
    def fresh():
        return reviewed(crash(), crash("total changed", "undeclared-change"), opinion(), max_findings=3)

    for id in ("aa01", "aa02", "aa03"):
        keep(fresh(), id)
        assert in_process("outcome", id, 2, "false", "--by", "claude").returncode == 0
    assert ranking(fresh()) == [
        ("mean divides by zero", 0.9, True),
        ("confirmed high worry", 0.6, True),
        ("total changed", 0.5143, True),
    ]
    monkeypatch.setattr("polygraph.machines.rules.ledger_people._name_in_git", lambda file: "ops")
    said = in_process("outcome", "aa03", 2, "real", "--note", "Größe \x1b[2J").stdout
    assert "Judged real by ops: Größe \\x1b[2J" in said and "replaces `false`, by claude" in said
    assert "scored 0.51, and now scores 0.66" in said
    assert "executed undeclared-change 0.90 1 2 0.66" in " ".join(in_process("calibration").stdout.split())
    totals = in_process_json("stats")["totals"]
    assert totals["findings"] == {"shown": 6, "held_back": 0, "real": 1, "false": 2}
    assert totals["judges"] == {"claude": 2, "ops": 1}
    assert "6 shown, 0 held back; 1 of 3 judged real (33%)" in in_process("stats").stdout


def test_a_wrong_outcome_is_refused_and_records_nothing(keep, reviews):
    keep(reviewed(crash()), "ab01"), keep(None, "ab02")
    for words, code in {
        ("zz", 1, "real"): "unknown-review",
        ("ab", 1, "real"): "unknown-review",
        ("%", 1, "real"): "unknown-review",
        ("", 1, "real"): "unknown-review",
        ("ab01", 0, "real"): "unknown-remark",
        ("ab01", 10**30, "real"): "unknown-remark",
        ("ab02", 1, "real"): "unknown-remark",
        ("ab01", 1, "maybe"): "usage",
        ("ab01", 1, "real", "--note", "x" * 2001): "bad-option",
    }.items():
        answer = in_process_json("outcome", *words)
        assert (answer["status"], answer["notes"][0]["code"]) == (2, code)
    assert reviews.outcomes() == []


def test_with_no_store_the_commands_answer_and_a_damaged_one_leaves_the_priors():
    assert all("no reviews yet" in in_process(command).stdout for command in ("report", "stats"))
    assert in_process_json("calibration")["kinds"][0]["score"] == 0.9
    board.refresh(Path.cwd())
    assert not Path(".polygraph").exists()
    assert in_process("dashboard").returncode == 0
    Path(".polygraph/store.db").write_bytes(b"not a database" * 100)
    assert ranking(reviewed(crash())) == [("mean divides by zero", 0.9, True)]
    for command in ("report", "stats", "calibration", "dashboard"):
        assert in_process_json(command)["notes"][0]["code"] == "unusable-store"
    board.refresh(Path.cwd())
    assert "cannot be used" in PAGE.read_text() and "Nothing is running" not in PAGE.read_text()


def test_a_damaged_review_costs_only_itself(keep, store, reviews):
    for id in ("good", "bad1", "bad2"):
        reviews.judge(keep(reviewed(crash()), id), 1, False, "user", "")
    store.db.execute("UPDATE reviews SET subject = '{\"remarks\": 3}' WHERE id = 'bad1'")
    store.db.execute("UPDATE reviews SET subject = '{', files = '[' WHERE id = 'bad2'")
    assert ranking(reviewed(crash()))[0][1] == 0.72
    assert in_process_json("stats")["totals"]["results"] == {"failed": 2, "findings": 1}
    assert "damaged" in in_process("report", "bad2").stdout


def test_one_worker_holds_a_review_and_a_dead_one_leaves_it_stuck_until_it_is_claimed(keep, reviews):
    id, never_started = keep(), keep(age=3600)
    lock = reviews.claim(id)
    assert reviews.claim(id) is None
    assert [each.state for each in reviews.unfinished()] == ["stuck", "running"]
    lock.release()
    lock.file.touch()  # as a killed process leaves it
    assert reviews.get(id).state == "stuck"
    second = reviews.claim(id)
    assert not lock.file.exists()
    reviews.finish(id, reviewed(crash()).to_json())
    second.release()
    reviews.finish(id, reviewed().to_json())
    reviews.abandon(id, "failed", "late")
    done = reviews.get(id)
    assert (done.state, done.attempts, len(done.read().remarks), reviews.claim(id)) == ("done", 2, 1, None)
    assert [reviews.mark_delivered(id), reviews.mark_delivered(id)] == [True, False]
    assert [each.id for each in reviews.undelivered("session", str(Path.cwd()))] == [never_started]
    assert reviews.undelivered("another", str(Path.cwd())) == reviews.undelivered("session", "/elsewhere") == []


def test_old_reviews_are_forgotten_but_not_what_was_learnt(keep, reviews, monkeypatch):
    monkeypatch.setattr("polygraph.memory.reviews.MOST_REVIEWS", 2)
    monkeypatch.setattr("polygraph.memory.reviews.MOST_RECENT_REVIEWS", 4)
    reviews.judge(keep(reviewed(crash(), opinion()), "judged", age=40 * DAY), 2, False, "user", "by design")
    keep(reviewed(), "old", age=30 * DAY)
    for id in "abc":
        keep(reviewed(), id)
    assert [each.id for each in reviews.since()] == ["c", "b", "a", "judged"]
    for id in "de":
        reviews.abandon(keep(None, id), "skipped", "too small")
    assert [each.id for each in reviews.since()] == ["e", "d", "c", "b", "judged"]
    assert ranking(reviewed(opinion()))[0][1] == 0.48
    text = in_process("report", "judged").stdout
    assert "Judged false by user: by design" in text and "findings" in text and "ZeroDivisionError" not in text


def test_every_format_shows_a_remark_once_and_labels_an_opinion():
    report = reviewed(opinion(), opinion("unconfirmed", "low"), crash())
    report.subjects[0].scope["review"] = "ab12"
    for text in (form(report) for form in FORMATS):
        assert text.count("ZeroDivisionError") == 1
        assert "Not proved: small said so, and a second reading agreed" in text
        assert "unconfirmed low worry" not in text and "sound_" not in text
    text = plain_text(report)
    assert "  1. crash  mean divides by zero" in text and "  2. opinion  confirmed high worry" in text
    assert "31 functions" in text and "polygraph outcome ab12 N real|false" in text


def test_a_build_gets_every_finding_and_no_opinion_fails_it():
    report = reviewed(crash("first"), crash("second"), max_findings=1)
    assert ElementTree.fromstring(junit(report)).get("failures") == "2"
    assert [each["level"] for each in json.loads(sarif(report, "1"))["runs"][0]["results"]] == ["error", "error"]
    report = reviewed(opinion())
    counts = ElementTree.fromstring(junit(report)).attrib
    assert [counts[each] for each in ("tests", "failures", "errors", "skipped")] == ["2", "0", "0", "1"]
    (result,) = json.loads(sarif(report, "1"))["runs"][0]["results"]
    assert (result["ruleId"], result["level"]) == ("opinion", "note")


def test_report_and_status_show_what_was_held_back_under_the_same_numbers(keep, store, reviews):
    report = reviewed(opinion("unconfirmed", "low"), crash())
    keep(report, "ab12")
    reviews.abandon(keep(), "skipped", "Nothing but comments changed.")
    done = in_process("report")
    assert done.returncode == 0 and done.stdout.startswith("Review ab12: findings")
    assert "  2. opinion  unconfirmed low worry" in done.stdout and "Score 0.10, held back." in done.stdout
    assert "Not reviewed. Nothing but comments changed." in done.stdout
    assert 'id="remark-2"' in in_process("report", "AB", "--format", "html").stdout
    store.end(run := store.begin("review", {}, time.time()), "finished", report.to_json())
    text = in_process("status", run).stdout
    assert "  2. opinion  unconfirmed low worry  (held back)" in text and text.count("divides by zero") == 1


def test_the_dashboard_tells_what_runs_waits_and_is_stuck_and_stays_current(keep, store, reviews):
    keep(reviewed(crash("ancient")), age=20 * DAY)
    keep(reviewed(crash()), age=3 * DAY)
    keep(reviewed(crash(), opinion("unconfirmed", "low")), "ab12")
    stuck, lock = keep(age=3600), reviews.claim(running := keep())
    store.begin("check", {"target": "order.py"}, time.time())
    answer = in_process_json("dashboard", "--output", "my pages/board.html", "--density", "compact")
    assert [[each["id"] for each in answer[part]] for part in ("running", "stuck")] == [[running], [stuck]]
    assert [(each["review"], each["number"]) for each in answer["waiting"]] == [("ab12", 1)]
    assert (len(answer["days"]), sum(day["findings"] for day in answer["days"]), len(answer["recent"])) == (14, 2, 3)
    file = Path("my pages/board.html")
    assert "polygraph check order.py" in file.read_text() and "1 to judge" in file.read_text()
    lock.release()
    in_process("outcome", "ab12", 1, "real")
    assert "Nothing waits on you" in file.read_text() and "2 stuck" in file.read_text()
    assert 'data-density="compact"' in file.read_text()
    assert list(file.parent.iterdir()) == [file]


def test_the_dashboard_replaces_only_a_dashboard(store):
    Path("notes.html").write_text("mine")
    for words in (("--output", "notes.html"), ("--output", "."), ("--output", "notes.html/x"), ("--accent", "}")):
        assert in_process("dashboard", *words).returncode == 2
    Path("polygraph.toml").write_text('[dashboard]\ntheme = "dark"\naccent = "teal"\n')
    assert in_process_json("dashboard", "--accent", "#AA00ff")["look"] == {
        "theme": "dark",
        "density": "comfortable",
        "accent": "#AA00ff",
    }
    PAGE.write_text("now mine")
    board.refresh(Path.cwd())
    assert (PAGE.read_text(), Path("notes.html").read_text()) == ("now mine", "mine")
    PAGE.unlink()
    board.refresh(Path.cwd())
    assert not PAGE.exists()


@pytest.mark.long
def test_the_page_reloads_in_place_fits_a_phone_and_keeps_text_as_text(keep):
    from playwright.sync_api import sync_playwright

    title = "<img src=x> is returned by " + "a_long_name" * 12
    keep(reviewed(crash(title)), "ab12", age=7200)
    url = in_process_json("dashboard", "--theme", "dark", "--accent", "teal")["url"]
    flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as it,
    ):
        tab, trouble = it.new_page(viewport={"width": 360, "height": 740}), []
        tab.on("console", trouble.append), tab.on("pageerror", trouble.append)
        tab.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        tab.clock.install()
        tab.goto(url)
        tab.click("#waiting summary")
        assert title in tab.inner_text("#waiting summary") and tab.inner_text("#waiting time") == "2 h ago"
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 16, 22)"
        keep(reviewed(), "cd34")
        board.refresh(Path.cwd())
        tab.evaluate("getSelection().removeAllRanges()")
        tab.clock.fast_forward(10_000)
        tab.wait_for_selector("#review-cd34", timeout=120_000)
        tab.wait_for_selector("#remark-ab12-1[open]", timeout=120_000)
    assert trouble == []
