"""The web app and its export, in Chromium."""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

import pytest
from helpers import ROOT, in_process, in_process_json
from playwright.sync_api import expect
from surfaces.browsing import DESKTOP, PHONE, chromium, violations

from polygraph.commands import COMMANDS
from polygraph.commands.registry import Help, command
from polygraph.core.change import ChangeFinding, ChangeSubject, ChangeWitness, Claim
from polygraph.core.evidence import Location, Note, Report, Stage
from polygraph.core.review import Remark, ReviewSubject
from polygraph.memory.reviews import Reviews
from polygraph.memory.store import Store
from polygraph.web.policy import Policy
from polygraph.web.server import Server

CODE, KEY = "open-sesame-1234", "sk-not-a-real-key-0123456789"
MARKUP = "</script><img src=x onerror=alert(1)>"
PATIENCE = 15_000
SOURCES = {
    "pyproject.toml": "",
    "bill.py": "def share(total: int, diners: int) -> int:\n    return total // diners\n",
    "wall.py": f"""
from polygraph import Machine, action, invariant, require

class Wall(Machine):
    def __init__(self):
        self.text = ""

    @action(text=[{MARKUP!r}])
    def post(self, text):
        require(not self.text, {MARKUP!r})
        self.text = text

    @invariant
    def is_blank(self):
        return not self.text
""",
    "endless.py": """
import time
from polygraph import Machine, action, invariant

class Endless(Machine):
    def __init__(self):
        self.count = 0

    @action
    def tick(self):
        time.sleep(0.02)
        self.count += 1

    @invariant
    def is_natural(self):
        return self.count >= 0
""",
}


@pytest.fixture(scope="module", autouse=True)
def isolated(tmp_path_factory):
    """The tests share one project."""
    project = tmp_path_factory.mktemp("my shop")
    for name, text in SOURCES.items():
        (project / name).write_text(text)
    shutil.copy(ROOT / "examples/double_charge.py", project)
    (project / ".settings.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        patch.setenv("POLYGRAPH_CONFIG", str(project / ".settings.toml"))
        patch.setenv("POLYGRAPH_DIR", str(project / ".polygraph"))
        patch.setenv("POLYGRAPH_NO_MEMORY", "1")
        patch.setenv("XDG_STATE_HOME", str(project / ".state"))
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"):
            patch.delenv(name, raising=False)
        yield project


@pytest.fixture(scope="module")
def recorded(isolated):
    """Run 1 is a check, 2 a probe and 3 a change. There is also a review."""
    check = in_process_json("check", "double_charge.py")
    in_process_json("probe", "bill.py::share", "--calls", "200")
    outside = isolated.parent / "private-library"
    witness = ChangeWitness(call="slug('/usr/bin')", before=MARKUP, after=f"'{isolated}/x' {KEY}")
    finding = ChangeFinding("0a1b2c3d", "undeclared-change", "slug", "It gives another result.", witness=witness)
    finding.location = Location(str(outside / "slugs.py"), 3, "return title")
    claim = Claim("kept", MARKUP, "description", status="contradicted")
    change = ChangeSubject("a..b", findings=[finding], claims=[claim], stages=[Stage("search", "ran", MARKUP)])
    change.notes.append(Note("remark", f"It ran under {sys.executable}, from {Path.home()}/code."))
    store = Store.made_for(isolated)
    run = store.begin("diff", {"target": "https://me:hunter2@github.com/o/r/pull/1", "python": sys.executable}, 1.7e9)
    store.end(run, "finished", Report("diff", [change]).to_json())
    remark = Remark("r", "executed", "crash", "high", MARKUP, MARKUP, score=0.9, shown=True)
    review = Reviews(store).queue("session", str(isolated), ["bill.py"], None)
    subject = ReviewSubject("the turn", remarks=[remark], headline="1 finding.")
    Reviews(store).finish(review, Report("review", [subject]).to_json())
    store.close()
    return {"finding": check["subjects"][0]["findings"][0]["id"], "review": review}


@pytest.fixture(scope="module")
def server(isolated, recorded):
    with Server(Policy(isolated, code=CODE), port=0) as server:
        yield server


@pytest.fixture(scope="module")
def shared_tab():
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        tab = browser.new_page(viewport=DESKTOP, reduced_motion="reduce")
        tab.set_default_timeout(PATIENCE)
        yield tab


@pytest.fixture
def tab(shared_tab):
    """No page may throw, break its policy, or ask another site for anything."""
    trouble = []
    listeners = {
        "console": lambda message: re.search(r"status of 4|^\[DOM\]", message.text) or trouble.append(message.text),
        "pageerror": lambda error: trouble.append(error),
        "request": lambda asked: re.match(r"http://127\.0\.0\.1:|file:|data:", asked.url) or trouble.append(asked.url),
    }
    for event, listener in listeners.items():
        shared_tab.on(event, listener)
    yield shared_tab
    for event, listener in listeners.items():
        shared_tab.remove_listener(event, listener)
    assert trouble == []


@pytest.fixture
def visit(tab, server):
    assert tab.request.post(f"{server.url}/api/session", data={"code": CODE}).ok

    def visit(address, ready):
        tab.evaluate("document.querySelector('main')?.replaceChildren()")
        if tab.url == (url := f"{server.url}/#/{address}"):
            tab.reload()
        tab.goto(url)
        tab.wait_for_selector(ready)

    return visit


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).first.click()


def shows_markup_as_text(tab, selector):
    expect(tab.locator(selector).first).to_contain_text(MARKUP)
    return tab.locator("main img, main script").count() == 0


def is_usable(tab):
    """Accessible in both themes, and no wider than a phone."""
    assert violations(tab) == []
    tab.emulate_media(color_scheme="dark")
    tab.set_viewport_size(PHONE)
    try:
        assert violations(tab, "color-contrast", "scrollable-region-focusable") == []
        return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    finally:
        tab.emulate_media(color_scheme="light")
        tab.set_viewport_size(DESKTOP)


def test_a_wrong_code_is_explained_and_the_right_one_leads_to_the_page_that_was_asked_for(tab, server):
    tab.context.clear_cookies()
    tab.goto(f"{server.url}/#/runs/1")
    expect(tab.get_by_label("Access code")).to_be_focused()
    tab.keyboard.type("wrong\n")
    expect(tab.get_by_role("alert")).to_contain_text("code")
    assert is_usable(tab)
    tab.keyboard.type(f"{CODE}\n")
    expect(tab.locator("h1")).to_have_text("1 finding")
    press(tab, "Sign out")
    expect(tab.locator("h1")).to_have_text("Sign in")


def test_a_check_started_by_keyboard_finds_what_the_command_line_does_and_can_be_stepped_through(tab, visit, recorded):
    visit("start/check", ".choices")
    expect(tab.locator(".choices b")).to_have_text(["Order", "Endless", "Wall"])
    assert is_usable(tab)
    tab.fill("#field-target", "../elsewhere.py")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("outside")
    tab.fill("#field-target", "order")
    tab.keyboard.press("Enter")
    expect(tab.locator(".anchor")).to_have_text(recorded["finding"])
    assert re.search(r"#/runs/\d+$", tab.url)
    assert is_usable(tab)
    tab.keyboard.press("ArrowLeft")
    expect(tab.locator(".moment")).to_have_text("After step 4")
    tab.click(".anchor")
    assert tab.url.endswith(f"?at=finding-{recorded['finding']}")
    press(tab, "Pin as a test")
    expect(tab.locator(".done")).to_contain_text(pinned := f"test_pinned_{recorded['finding']}.py")
    assert Path(pinned).is_file()


@pytest.mark.long
def test_the_explorer_takes_over_a_witness_and_gives_reasons_and_undoes(tab, visit):
    visit("runs/1", ".witness")
    press(tab, "Previous step")
    press(tab, "Explore from this step")
    expect(tab.locator(".now .moment")).to_have_text("After 4 steps")
    refused, fatal = (tab.locator(".move", has_text=label) for label in ("pay()", "approved=True"))
    expect(refused).to_contain_text("refused: cannot pay now")
    expect(refused).to_be_disabled()
    expect(fatal).to_contain_text("breaks charged_at_most_once")
    fatal.press("Enter")
    expect(tab.locator(".now .changed", has_text="charges")).to_contain_text("2 was 1")
    expect(fatal).to_be_focused()
    tab.reload()
    expect(tab.locator(".now .ending.bad")).to_contain_text("charged_at_most_once")
    assert is_usable(tab)
    press(tab, "Undo")
    expect(tab.locator(".now .ending.bad")).to_have_count(0)
    tab.locator(".path button").nth(1).click()
    expect(tab.locator(".now tr", has_text="status")).to_contain_text("'waiting'")
    tab.get_by_role("link", name="Graph", exact=True).click()
    expect(tab.locator(".graph img")).to_have_attribute("src", re.compile("bank_replies"))


@pytest.mark.long
def test_a_live_run_shows_its_stages_is_rejoined_by_a_reload_and_is_never_clean_once_cancelled(tab, visit):
    visit("start/check", ".choices")
    tab.get_by_role("radio", name="Endless").check()
    press(tab, "Check")
    expect(tab.locator(".stages [aria-current]")).to_contain_text("Exploring")
    tab.reload()
    expect(tab.locator(".stages [aria-current]")).to_contain_text("Exploring")
    expect(tab.locator(".figures")).to_contain_text(re.compile(r"[1-9]\d* states"))
    assert is_usable(tab)
    press(tab, "Cancel")
    expect(tab.locator("h1")).to_have_text("Inconclusive")
    expect(tab.locator(".aside")).to_contain_text("cancelled")


def test_a_function_has_its_certificate_and_its_patch_is_applied_by_a_click(tab, visit):
    visit("runs/2", ".patch")
    expect(tab.locator(".certificate .good b")).to_have_text(["admissible", "sound", "reproducible"])
    expect(tab.locator(".line.fault")).to_contain_text("total // diners")
    assert is_usable(tab)
    added = tab.locator(".patch .added").first.text_content()[1:]
    assert added not in Path("bill.py").read_text()
    press(tab, "Apply this patch")
    expect(tab.locator(".done")).to_be_visible()
    assert added in Path("bill.py").read_text()


def test_markup_in_values_claims_reasons_and_addresses_stays_text(tab, visit):
    visit("runs/3", ".sides")
    assert shows_markup_as_text(tab, ".before")
    assert shows_markup_as_text(tab, ".listing li")
    before, after = (tab.locator(side).bounding_box() for side in (".before", ".after"))
    assert before["y"] == after["y"]
    assert is_usable(tab)
    visit("machine/explorer?target=wall.py::Wall", ".move")
    tab.click(".move")
    assert all(shows_markup_as_text(tab, part) for part in (".move.refused small", ".now td", ".path"))
    tab.evaluate("name => location.hash = `#/runs/${encodeURIComponent(name)}`", MARKUP)
    expect(tab.locator("h1")).to_have_text("Nothing here")
    tab.evaluate("name => location.hash = `#/start/${encodeURIComponent(name)}`", MARKUP)
    assert shows_markup_as_text(tab, ".problem")


@pytest.mark.long
def test_history_is_searched_and_keeps_its_search_over_a_reload(tab, visit):
    visit("history", ".runs")
    assert is_usable(tab)
    tab.get_by_role("searchbox").fill("ZeroDivisionError")
    expect(tab.locator(".runs code")).to_have_text(["bill.py::share"])
    tab.reload()
    expect(tab.locator(".runs code")).to_have_text(["bill.py::share"])
    tab.get_by_label("Verdict").select_option("clean")
    expect(tab.locator(".blank")).to_contain_text("Nothing matches")
    press(tab, "Clear the search")
    expect(tab.locator(".runs")).to_contain_text("double_charge.py")


@pytest.mark.long
def test_an_outcome_is_recorded_by_a_click_on_the_dashboard_and_changed_on_the_review(tab, visit, recorded):
    def judgement():
        return in_process_json("report", recorded["review"])["review"]["remarks"][0]["outcome"]["judgement"]

    visit("watch", "#waiting summary")
    tab.click("#waiting summary")
    assert shows_markup_as_text(tab, "#waiting summary")
    assert is_usable(tab)
    press(tab, "Real")
    expect(tab.locator("#waiting")).to_contain_text("Nothing waits on you")
    assert judgement() == "real"
    tab.click("#recent summary")
    tab.get_by_role("link", name="Open the review").click()
    expect(tab.get_by_role("button", pressed=True)).to_have_text("Real")
    press(tab, "False alarm")
    expect(tab.get_by_role("button", pressed=True)).to_have_text("False alarm")
    assert judgement() == "false"


@pytest.mark.long
def test_a_command_added_to_the_registry_gets_a_form_that_sends_typed_arguments(tab, visit, request):
    request.addfinalizer(lambda: COMMANDS.pop("greet"))

    @command()
    def greet(
        monitor,
        name: Annotated[str, Help("Whom.")],
        *,
        times: Annotated[int | None, Help("How often.  [default: 1]")] = None,
        tone: Annotated[Literal["warm", "cold"] | None, Help("How.")] = None,
        also: Annotated[tuple[str, ...], Help("Whom else. Repeatable.")] = (),
        loud: Annotated[bool, Help("Shout.")] = False,
    ):
        """Say hello."""

    visit("start/more", ".catalogue")
    tab.get_by_role("link", name="greet Say hello.").click()
    tab.get_by_label("Name").fill("world")
    tab.click(".options summary")
    assert tab.get_by_label("Times").get_attribute("placeholder") == "1"
    tab.get_by_label("Times").fill("3")
    tab.get_by_label("Tone").select_option("cold")
    tab.get_by_label("Also").fill("a b\n\nc\n")
    tab.get_by_label("Loud").check()
    assert is_usable(tab)
    # A run has a process of its own, which has never heard of this command.
    busy = {"error": {"code": "busy", "message": "Too many runs.", "remedy": "Wait."}}
    tab.route("**/api/runs", lambda route: route.fulfill(status=429, json=busy), times=1)
    with tab.expect_request("**/api/runs") as sent:
        press(tab, "Run")
    arguments = {"name": "world", "times": 3, "tone": "cold", "also": ["a b", "c"], "loud": True}
    assert sent.value.post_data_json == {"command": "greet", "arguments": arguments}
    expect(tab.get_by_role("alert")).to_have_text("Too many runs.Wait.")


@pytest.mark.long
def test_an_export_is_searched_replayed_and_stepped_through_from_a_file(tab, recorded, tmp_path):
    site = tmp_path / "a site"
    assert in_process("web", "export", 1, 3, "--output", site).returncode == 0
    tab.goto((site / "index.html").as_uri())
    expect(tab.locator(".runs li")).to_have_count(2)
    tab.click(".runs a")
    assert shows_markup_as_text(tab, ".before")
    tab.go_back()
    tab.get_by_role("searchbox").fill(recorded["finding"])
    expect(tab.locator(".runs code")).to_have_text(["double_charge.py"])
    tab.click(".runs a")
    tab.get_by_role("link", name="Replay").click()
    expect(tab.locator(".stages")).to_contain_text("Explore")
    expect(tab.locator(".anchor")).to_have_text(recorded["finding"])
    press(tab, "First state")
    expect(tab.locator(".moment")).to_have_text("At the start")
    assert violations(tab) == []


def test_an_export_holds_no_path_or_key_of_this_machine_and_leaves_inputs_alone(recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    assert in_process("web", "export", "--output", tmp_path).returncode == 0
    text = "".join(file.read_text() for file in tmp_path.rglob("*.*"))
    private = (str(Path.cwd().parent), "private-library", sys.prefix, f"{Path.home()}/code", KEY, CODE, "hunter2")
    assert [each for each in private if each in text] == []
    assert all(each in text for each in ("slugs.py", "github.com/o/r/pull/1", "slug('/usr/bin')"))


def test_an_export_replaces_only_an_earlier_export_and_refuses_what_it_cannot_do(recorded, tmp_path, monkeypatch):
    def refusal(*words):
        done = in_process("web", "export", *words)
        assert done.returncode == 2
        return re.search(r"\[([\w-]+)\]", done.stderr)[1]

    site = tmp_path / "site"
    assert in_process("web", "export", 1, 2, "--output", site).returncode == 0
    (site / "CNAME").touch()
    assert in_process("web", "export", 2, "--output", site).returncode == 0
    assert sorted(file.name for file in (site / "runs").iterdir()) == ["2.js", "index.js"]
    assert (site / "CNAME").exists()
    assert refusal("--output", tmp_path) == refusal("--output", site / "CNAME") == "unwritable-file"
    assert refusal(999, "--output", site) == "unknown-run"
    (site / "polygraph-site.json").write_text(json.dumps({"format": 2}))
    assert refusal("--output", site) == "newer-format"
    monkeypatch.setenv("POLYGRAPH_DIR", str(tmp_path / "none"))
    assert refusal("--output", tmp_path / "other") == "no-runs"
    assert not (tmp_path / "other").exists()
