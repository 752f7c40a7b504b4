"""Certificates, acceptances, and a runtime that requires them."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import pytest
from helpers import COMMAND, codes, in_process, in_process_json

from polygraph.commands import COMMANDS
from polygraph.core.monitor import Monitor
from polygraph.machines.admission import examination, signing
from polygraph.machines.admission.keys import KeyFile
from polygraph.machines.model import api
from polygraph.runtime import AsyncRuntime, NotAdmitted, Runtime

TILL = """\
import os
from dataclasses import dataclass

import till_fees
from polygraph import Machine, action, constant, invariant, require

LIMIT = constant("LIMIT", 4)
COINS = constant("COINS", 1)
BONUS = int(os.environ.get("TILL_BONUS", 0))
HERE = os.path.dirname(__file__)


@dataclass
class Till(Machine):
    total: int = 0

    @action(coin=range(COINS))
    def add(self, coin: int):
        require(self.total < LIMIT)
        self.total += till_fees.fee() + BONUS

    @action
    def empty(self):
        self.total = 0

    @invariant
    def within_limit(self):
        return self.total <= LIMIT
"""
FEES = "RATE = 1\n\n\ndef fee():\n    return RATE\n"
RULES = """\
from polygraph import happened, invariant

FORMAT = 1


class TillRules:
    machine = "Till"

    @invariant
    def earned(self):
        return self.total == 0 or happened(self, "add")
"""
FAMILY = """\
from dataclasses import dataclass

from polygraph import Machine, action, invariant, require, terminal
from polygraph.systems import child, reaction, spawn


@dataclass
class Parcel(Machine):
    sent: bool = False

    @action
    def send(self):
        require(not self.sent)
        self.sent = True

    @terminal
    def gone(self):
        return self.sent


@dataclass
class Order(Machine, children=[child(Parcel, keys=["p"], done="shipped")]):
    status: str = "new"

    @action
    def place(self):
        require(self.status == "new")
        self.status = "placed"
        spawn(Parcel, "p")

    @reaction
    def shipped(self):
        self.status = "shipped"

    @terminal
    def over(self):
        return self.status == "shipped"

    @invariant
    def known(self):
        return self.status in ("new", "placed", "shipped")
"""
PASSPHRASE = "correct horse"


def run(name, /, *answers, **options):
    given = iter(answers)
    return COMMANDS[name].run(Monitor(ask=lambda question: next(given)), **options)


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def admit(*words, target="till.py"):
    return in_process_json("admit", target, "--key", "../service.pem", *words)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    top = tmp_path_factory.mktemp("admitted")
    (project := top / "the shop é").mkdir()
    with pytest.MonkeyPatch.context() as patch, chdir(project):
        (top / "settings.toml").touch()
        patch.setattr("polygraph.machines.rules.ledger_people.AGENT_VARIABLES", ())
        patch.setenv("POLYGRAPH_CONFIG", str(top / "settings.toml"))
        patch.setenv("POLYGRAPH_DIR", str(top / "store"))
        for name, text in {"pyproject.toml": "", "till.py": TILL, "till_fees.py": FEES, "till.rules.py": RULES}.items():
            Path(name).write_text(text)
        assert run("keygen", file="../service.pem", name="release").answer
        assert run("keygen", PASSPHRASE, PASSPHRASE, file="../person.pem", name="owner", person=True).answer
        assert admit()["verdict"] == "clean"
    return top


@pytest.fixture(autouse=True)
def shop(isolated, template, tmp_path, monkeypatch):
    """Every test works in a copy, so each also shows that a tree can be moved."""
    shutil.copytree(template, tmp_path / "moved")
    monkeypatch.chdir(tmp_path / "moved" / "the shop é")


@contextmanager
def loaded(name="till", folder="."):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(os.path.abspath(folder))
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.setattr(api, "overrides", {})
        marks = len(api.all_marks)
        try:
            yield importlib.import_module(name)
        finally:
            del api.all_marks[marks:]
            for each in (name, "till_fees"):
                sys.modules.pop(each, None)


def opened(*machines):
    return Runtime("sqlite:///shop.db", machines, require_admission="polygraph.keys")


def refusal(*machines):
    if not machines:
        with loaded() as till:
            return refusal(till.Till)
    with pytest.raises(NotAdmitted) as caught:
        opened(*machines)
    assert not Path("shop.db").exists()
    return caught.value.message


def runs(folder="."):
    with loaded(folder=folder) as till, opened(till.Till) as runtime:
        return runtime.create("Till", "t", action="add", payload={"coin": 0}).accepted


def test_admitted_code_runs_in_a_moved_tree_with_crlf_and_a_bom():
    for file in Path().iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    Path("pyproject.toml").unlink()
    assert runs()
    assert "till.py, till.rules.py, till_fees.py" in in_process("admit", "till.py", "--verify").stdout


def test_admitted_code_runs_when_it_is_installed_among_libraries():
    shutil.copytree(".", "../site-packages")
    assert runs("../site-packages")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: edit("till_fees.py", "RATE = 1", "RATE = 3"), "till_fees.py has changed"),
        (lambda: Path("till.rules.py").unlink(), "till.rules.py is missing"),
        (lambda: Path("till.migrations.py").write_text("FORMAT = 1\n"), "till.migrations.py is new"),
        (lambda: edit("till.Till.certificate.json", '"timeout": 120.0', '"timeout": 9.0'), "edited after"),
        (lambda: edit("till.Till.certificate.json", '"format": 1', '"format": 2'), "newer"),
        (lambda: Path("till.Till.certificate.json").write_text("[1"), "is no certificate"),
        (lambda: Path("till.Till.certificate.json").unlink(), "There is no certificate"),
        (lambda: Path("polygraph.keys").write_text(""), "not trusted"),
        (lambda: Path("polygraph.keys").write_text("{}"), "polygraph.keys:1: The line is no trusted key"),
    ],
)
def test_a_runtime_and_verify_refuse_what_differs(change, cause):
    change()
    assert cause in refusal()
    assert in_process("admit", "till.py", "--verify").returncode == 2


def test_a_certificate_outlasts_an_upgrade_of_polygraph(monkeypatch):
    monkeypatch.setattr("polygraph.machines.admission.signing.__version__", "0.0.1")
    assert admit()["verdict"] == "clean"
    assert any('"0.0.1"' in file.read_text() for file in Path().glob("*.json"))
    assert runs()


@pytest.mark.parametrize(
    ("old", "new", "cause"), [("return RATE", "return 3", "loaded from other text"), ("= 1", "= 3", "RATE` differs")]
)
def test_it_is_the_loaded_code_that_is_verified_and_not_only_the_disk(old, new, cause):
    edit("till_fees.py", old, new)
    with loaded() as till:
        Path("till_fees.py").write_text(FEES)
        assert cause in refusal(till.Till)


def test_a_patched_helper_an_added_method_and_a_value_from_the_environment_are_refused(monkeypatch):
    with loaded() as till:
        till.till_fees.fee = int
        assert "till_fees.fee`" in refusal(till.Till)
    with loaded() as till:
        till.Till.extra = lambda self: None
        assert "Till.extra` differs" in refusal(till.Till)
    monkeypatch.setenv("TILL_BONUS", "2")
    assert "BONUS` differs" in refusal()


def test_a_constant_must_be_as_it_was_checked_unless_it_only_sizes_a_domain():
    assert admit("--set", "LIMIT=2")["verdict"] == "clean"
    assert "`LIMIT` is 4, and it was checked with 2" in refusal()
    assert admit("--set", "COINS=2")["verdict"] == "clean"
    assert runs()


def test_the_async_runtime_and_the_run_commands_can_require_admission():
    edit("till_fees.py", "RATE = 1", "RATE = 3")
    with loaded() as till, pytest.raises(NotAdmitted):
        AsyncRuntime("sqlite:///shop.db", [till.Till], require_admission="polygraph.keys")
    Path("polygraph.toml").write_text('[run]\nrequire_admission = "polygraph.keys"\n')
    with loaded():
        report = in_process_json("run", "create", "Till", "t", "--machines", "till.py", "--database", "sqlite:///s.db")
    assert [note["code"] for note in report["notes"]] == ["not-admitted"]


def test_a_child_is_covered_by_its_parent_but_cannot_be_created_alone():
    Path("family.py").write_text(FAMILY)
    assert admit(target="family.py")["verdict"] == "clean"
    with loaded("family") as family:
        assert "no certificate" in refusal(family.Parcel)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(family.Parcel, "sent", True)
            assert "Parcel.sent" in refusal(family.Order)
        with opened(family.Order) as runtime:
            runtime.create("Order", "o", action="place")
            assert runtime.dispatch("o/p", "send").accepted
            with pytest.raises(NotAdmitted, match="only as a child"):
                runtime.create("Parcel", "p")


@pytest.mark.parametrize(
    ("old", "new", "words", "cause"),
    [
        ("", "", ["--max-states", "2"], "the search is incomplete"),
        ("return self.total <= LIMIT", "return __import__('polygraph').implies(self.total < 0, False)", [], "vacuous"),
        ("        self.total = 0", "        require(False)", [], "has the note"),
    ],
    ids=["bounded", "vacuous", "underpowered"],
)
def test_thin_evidence_is_not_signed(old, new, words, cause):
    Path("till.Till.certificate.json").unlink()
    edit("till.py", old, new)
    report = admit(*words)
    assert report["status"] != 0
    assert cause in report["subjects"][0]["notes"][-1]["message"]
    assert not Path("till.Till.certificate.json").exists()


def test_an_edit_during_the_check_is_noticed_even_if_it_is_undone(monkeypatch):
    check = examination.check_machine

    def meanwhile(*arguments):
        edit("till_fees.py", "RATE = 1", "RATE = 3")
        try:
            return check(*arguments)
        finally:
            edit("till_fees.py", "RATE = 3", "RATE = 1")

    monkeypatch.setattr(examination, "check_machine", meanwhile)
    (subject,) = admit()["subjects"]
    assert (subject["verdict"], subject["findings"]) == ("inconclusive", [])
    assert "till_fees.py changed while it was checked" in subject["notes"][-1]["message"]


@pytest.mark.long
def test_tables_are_validated_on_every_state(early_tables):
    fields = "".join(f"    n{at}: int = 0\n" for at in range(4))
    steps = "".join(f"    @action\n    def up{n}(self):\n        self.n{n} = (self.n{n} + 1) % 7\n" for n in range(4))
    rule = "    @invariant\n    def small(self):\n        return self.n0 < 7\n"
    heading = "from dataclasses import dataclass\nfrom polygraph import *\n@dataclass\nclass Dials(Machine):\n"
    Path("dials.py").write_text(heading + fields + steps + rule)
    assert admit(target="dials.py")["verdict"] == "clean"
    check = json.loads(Path("dials.Dials.certificate.json").read_text())["check"]
    assert (check["engine"], check["validated"], check["states"]) == ("tables", 7**4, 7**4)


def test_a_finding_passes_only_with_a_persons_acceptance_of_that_code():
    edit("till_fees.py", "RATE = 1", "RATE = 3")
    report = admit()
    assert report["verdict"] == "findings"
    (finding,) = report["subjects"][0]["findings"]
    asked = {"target": "till.py", "id": finding["id"], "note": "Refunded by hand."}
    assert codes(run("accept", key="../service.pem", **asked)) == ["not-a-person"]
    assert run("accept", PASSPHRASE, key="../person.pem", **asked).answer["by"] == "owner"

    (subject,) = admit()["subjects"]
    assert (subject["verdict"], subject["notes"][-1]["code"]) == ("clean", "accepted-finding")
    assert runs()
    os.unlink("shop.db")
    edit("polygraph.keys", '"person"', '"service"')
    assert "its key is not a person's" in refusal()
    edit("polygraph.keys", '"owner", "role": "service"', '"owner", "role": "person"')

    edit("till_fees.py", "RATE = 3", "RATE = 3  # the same finding, in other code")
    (subject,) = admit()["subjects"]
    assert subject["verdict"] == "findings"
    assert "it is for other code" in subject["notes"][-1]["message"]


def test_an_acceptance_is_for_one_witness_and_cannot_be_edited():
    from polygraph.commands.machine import machine_named

    edit("till_fees.py", "RATE = 1", "RATE = 3")
    examined = examination.examine(*machine_named("till.py"), Monitor())
    held, file = KeyFile(Path("../person.pem"), Path.cwd(), Path("polygraph.keys")), Path("till.py")
    (finding,) = examined.subject.findings
    signing.accept(finding, examined.code, file, held.signer(lambda: PASSPHRASE), "Rare.")
    finding.witness.steps.pop()
    signing.certify(examined, file, held.trusted, pytest.fail)
    assert "another witness" in examined.subject.notes[-1].message
    edit("till.approvals.jsonl", "Rare.", "Harmless.")
    signing.certify(examined, file, held.trusted, pytest.fail)
    assert "edited after" in examined.subject.notes[-1].message


def test_an_agent_or_a_script_can_neither_accept_nor_make_a_persons_key(monkeypatch):
    words = ("accept", "till.py", "00000000", "--key", "../person.pem", "--note", "Fine.")
    assert "[no-terminal]" in in_process(*words).stdout
    monkeypatch.setenv("CLAUDECODE", "1")
    assert "[not-a-person]" in in_process(*words).stdout
    assert "[not-a-person]" in in_process("keygen", "../new.pem", "--name", "owner", "--person").stdout
    assert {COMMANDS[name].audience for name in ("accept", "admit", "keygen")} == {"terminal"}


def test_a_private_key_is_private_outside_the_project_and_never_overwritten():
    assert in_process("keygen", "../keys/new.pem", "--name", "nightly").returncode == 0
    assert Path("../keys/new.pem").stat().st_mode & 0o777 == 0o600
    assert "never overwritten" in in_process("keygen", "../keys/new.pem", "--name", "nightly").stdout
    assert "inside the project" in in_process("keygen", "new.pem", "--name", "nightly").stdout
    assert len(Path("polygraph.keys").read_text().splitlines()) == 3
    assert "passphrase is wrong" in str(run("admit", "guess", target="till.py", key="../person.pem").notes)
    Path("polygraph.keys").write_text("")
    assert "not listed" in admit()["notes"][0]["message"]
    Path("../service.pem").chmod(0o644)
    assert "Other users" in admit()["notes"][0]["message"]


@pytest.mark.long
def test_a_terminal_shows_the_witness_and_never_the_passphrase():
    edit("till_fees.py", "RATE = 1", "RATE = 3")
    (finding,) = admit()["subjects"][0]["findings"]
    ours, theirs = os.openpty()
    words = [*COMMAND, "accept", "till.py", finding["id"], "--key", "../person.pem", "--note", "Rare."]
    with subprocess.Popen(words, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        os.close(theirs)
        seen = b""
        while b"to accept this: " not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, f"{PASSPHRASE}\n".encode())
        with suppress(OSError):
            while more := os.read(ours, 4096):
                seen += more
    os.close(ours)
    assert process.returncode == 0
    assert b"within_limit is false" in seen
    assert PASSPHRASE.encode() not in seen
