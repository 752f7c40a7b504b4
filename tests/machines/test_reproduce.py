"""Playing witnesses against a real system: the command, and each kind of finding."""

import json
from pathlib import Path

import pytest
from helpers import codes, found, note, polygraph
from machines.reproducing import COUNTER, findings_of, play, reproduce, save, variant

from polygraph.commands import COMMANDS
from polygraph.core.monitor import Monitor
from polygraph.render.html import page


def statuses(results):
    return {name: result.status for name, result in results.items()}


@pytest.fixture
def counter(write):
    return write(COUNTER)


def test_a_saved_witness_is_reproduced_by_the_command(counter):
    Path("check.json").write_text("\ufeff" + polygraph("check", counter, "--json").stdout, encoding="utf-8")
    done = polygraph("reproduce", counter, "--driver", variant(), "--report", "check.json")
    assert (done.returncode, done.stderr) == (1, "")
    assert "in the real system too, small is false" in done.stdout and "noise" not in done.stdout

    mended = variant(('state["n"] >= 3', 'state["n"] + data["by"] > 3'))
    subject = reproduce(counter, mended, report="check.json")
    assert (subject.verdict, subject.findings) == ("inconclusive", [])
    assert "error in the machine" in note(subject, "not-reproduced").message
    (witness,) = subject.scope["witnesses"]
    assert [witness["parting"][key] for key in ("step", "field", "machine", "real")] == [2, "n", "accepted", "refused"]
    assert codes(reproduce(counter, mended, report="check.json", finding="nope")) == ["bad-option"]


def test_rerun_refuses_a_report_that_needs_a_driver_and_html_words_its_parting(counter):
    driver = variant(('state["n"] >= 3', 'state["n"] + data["by"] > 3'))
    report = COMMANDS["reproduce"].run(Monitor(), target=counter, driver=driver, conformance=True)
    assert "The machine and the real system part here." in page(report)
    (refusal,) = COMMANDS["rerun"].run(Monitor(), target=save("saved.json", json.dumps(report.to_json()))).notes
    assert (refusal.code, refusal.remedy) == ("bad-report", "Run that command again: `polygraph reproduce`.")


@pytest.mark.long
def test_the_rule_is_judged_on_what_the_real_system_gave(counter):
    findings = findings_of(counter)
    sooner = play(counter, findings, variant(('+= data["by"]', '+= 5 * data["by"]')))["small"]
    assert (sooner.status, sooner.parting.step, sooner.parting.field) == ("reproduced", 1, "n")
    assert [step.state["n"] for step in sooner.real.witness.steps] == [10]

    capped = play(counter, findings, variant(('+= data["by"]', '= min(3, state["n"] + data["by"])')))["small"]
    assert (capped.status, capped.real) == ("not-reproduced", None)
    assert (capped.parting.step, capped.parting.field, capped.parting.machine, capped.parting.real) == (2, "n", 4, 3)

    blind = play(counter, findings, variant(("return state\n", 'return {"open": state["open"]}\n')))["small"]
    assert (blind.status, blind.unobserved) == ("unobserved", ["n"])
    enough = play(counter, findings, variant(("return state\n", 'return {"n": state["n"]}\n')))["small"]
    assert enough.status == "reproduced"


def test_properties_and_paths_are_observed_and_a_hang_is_reproduced(write):
    machine = write("""
        @dataclass
        class Cart:
            n: int = 0
            bonus: int = 0

        @dataclass
        class Shop(Machine):
            cart: Cart = field(default_factory=Cart)
            price = property(lambda self: 2 * self.cart.n)

            @action
            def add(self):
                while self.cart.n: pass
                self.cart.n = 1

            @invariant
            def free(self): return self.price == 0

            @invariant
            def covered(self): return self.cart.n <= self.cart.bonus
    """)
    driver = """
        items = []
        def start(): ...
        def observe(): return {"cart.n": len(items), "price": 2 * len(items)}
        def apply(action, data):
            while items: pass
            items.append(action)
    """
    results = play(machine, findings_of(machine, step_timeout=0.1), save("driver.py", driver), seconds=0.2)
    assert statuses(results) == {"free": "reproduced", "add": "reproduced", "covered": "unobserved"}
    assert results["covered"].unobserved == ["cart.bonus"]
    assert results["add"].real.witness.steps[-1].state == {"cart.n": 1, "price": 2}


JOB = """
    from enum import Enum

    class Phase(Enum):
        NEW = 1
        RUNNING = 2
        STUCK = 3
        DONE = 4

    @dataclass
    class Job(Machine):
        phase: Phase = Phase.NEW
        tags: set[str] = field(default_factory=set)

        @fair
        @action(phase=[Phase.RUNNING])
        def run(self, phase):
            require(self.phase is Phase.NEW, "started")
            self.phase, self.tags = phase, {"b", "a"}
            emit("bill", cents=0)

        @action
        def retry(self):
            require(self.phase is Phase.RUNNING, "idle")
            self.phase = Phase.NEW

        @action
        def jam(self):
            require(self.phase is Phase.RUNNING, "idle")
            self.phase = Phase.STUCK

        @action
        def average(self):
            require(self.phase is Phase.NEW, "started")
            1 / len(self.tags)

        @step_rule
        def bills_something(self, before, step):
            return all(effect.data["cents"] for effect in step.effects)

        @reject_rule
        def explains(self, step):
            return step.reason != "idle"

        @leads_to
        def finishes(self):
            return self.phase is Phase.RUNNING, self.phase in (Phase.DONE, Phase.STUCK)

        @reachable
        def can_finish(self):
            return self.phase is Phase.DONE
"""
REAL_JOB = """
    import asyncio

    class Driver:
        async def start(self):
            self.phase, self.tags = "NEW", []

        async def apply(self, action, data):
            await asyncio.sleep(0)
            if self.phase != ("NEW" if action in ("run", "average") else "RUNNING"):
                return self.refuse(action)
            if action == "run":
                assert data == {"phase": 2}
                self.phase, self.tags = "RUNNING", ["b", "a"]
                return self.billed()
            if action == "average":
                return self.average()
            self.phase = "NEW" if action == "retry" else "STUCK"

        def refuse(self, action):
            return {"accepted": False, "reason": "started" if action in ("run", "average") else "idle"}

        def billed(self):
            return {"effects": [{"kind": "bill", "data": {"cents": 0}}]}

        def average(self):
            return 1 / len(self.tags)

        async def observe(self):
            return vars(self)

    class Terse(Driver):
        def refuse(self, action):
            return False

        def billed(self):
            return True

        def average(self):
            raise ConnectionError

    class Mended(Driver):
        def refuse(self, action):
            if self.phase == "NEW":
                return {"accepted": False, "reason": "not yet"}
            self.phase = "DONE"

        def billed(self):
            return {"effects": [{"kind": "bill", "data": {"cents": 5}}]}

        def average(self):
            return True
"""


@pytest.mark.long
def test_each_kind_of_finding_is_played(write):
    machine, driver = write(JOB), save("driver.py", REAL_JOB)
    findings = findings_of(machine)
    faults = ("bills_something", "explains", "average", "deadlock", "finishes")
    assert statuses(play(machine, findings, driver)) == dict.fromkeys(faults, "reproduced") | {
        "can_finish": "unplayable"
    }

    terse = play(machine, [each for each in findings if each.name in faults[:3]], driver, name="Terse")
    assert (terse["bills_something"].unobserved, terse["explains"].unobserved) == (["step.effects"], ["step.reason"])
    assert terse["average"].status == "driver-failed"

    mended = play(machine, [each for each in findings if each.name in faults], driver, name="Mended")
    assert statuses(mended) == dict.fromkeys(faults, "not-reproduced")


def test_a_write_before_a_refusal_a_bad_type_and_chance_are_reproduced(write):
    machine = write("""
        import random

        @dataclass
        class Form(Machine):
            tries: int = 0
            name: str = ""
            coin: bool = False

            @action
            def submit(self):
                self.tries = 1
                reject("invalid")

            @action
            def clear(self):
                self.name = None

            @action
            def toss(self):
                self.coin = random.random() < 0.5
    """)
    driver = """
        import os
        from polygraph import reject

        state = {"tries": 0, "name": "", "coin": False}
        start, observe = (lambda: None), (lambda: state)

        def apply(action, data):
            if action == "submit":
                state["tries"] = 1
                reject("invalid")
            elif action == "clear":
                state["name"] = None
            else:
                state["coin"] = os.path.exists("tossed")
                open("tossed", "w").close()
    """
    subject = reproduce(machine, save("driver.py", driver))
    assert found(subject) == {("dirty-reject", "submit"): 1, ("type", "name"): 1, ("nondeterminism", "toss"): 1}


@pytest.mark.long
def test_a_reducer_is_reproduced_through_drivers_in_javascript_and_typescript():
    save(
        "contract.json",
        json.dumps(
            {
                "stateKeys": ["n", "log"],
                "actions": {"ADD": {"dataFields": {"by": "number"}}},
                "dataDomain": {"ADD": {"by": [2]}},
            }
        ),
    )
    machine = save(
        "next.cjs",
        """
        exports.init = () => ({ n: 0, log: 0 });
        exports.next = (s, action, data) => (s.n < 3 ? { n: s.n + data.by, log: 1 } : { n: 0, log: 1 });
        """,
    )
    rules = """
        export const stateInvariants = [{ name: "small", pred: (s) => s.n <= 3 }];
        export const transitionInvariants = [{ name: "quiet", pred: (pre, action, data, post) => post.log === 0 }];
    """
    save("invariants.mjs", rules)
    driver = """
        import http from "node:http";
        export default class {
          async start(state: { n: number }): Promise<void> {
            let { n } = state;
            this.server = http.createServer((request, response) => {
              const by = Number(request.url.slice(1));
              n = by ? (n < 3 ? n + by : 0) : n;
              response.end(JSON.stringify({ n }));
            });
            await new Promise((resolve) => this.server.listen(0, "127.0.0.1", resolve));
          }
          get(by: number) { return fetch(`http://127.0.0.1:${this.server.address().port}/${by}`); }
          async apply(action: string, data: { by: number }) { return (await this.get(data.by)).ok; }
          async observe() { return (await this.get(0)).json(); }
          stop() { this.server.close(); }
        }
    """
    findings = findings_of(machine)
    results = play(machine, findings, save("driver.ts", driver))
    assert (results["small"].status, results["quiet"].unobserved) == ("reproduced", ["log"])
    walked = reproduce(machine, "driver.ts", conformance=True, initial_states=save("starts.json", '[{"n": 1}]'))
    assert (walked.verdict, walked.stats["agreed"], walked.scope["unobserved"]) == ("clean", 6, ["log"])

    for trouble, said in [
        ("new Promise(() => {})", "did not return"),
        ("new Promise(() => setTimeout(() => null.x))", "raised TypeError"),
        ("process.exit(3)", "exited (3)"),
    ]:
        text = f"module.exports = {{ start() {{}}, observe: () => ({{ n: 0 }}), apply: () => {trouble} }};"
        (result,) = play(machine, findings[:1], save("driver.cjs", text), seconds=0.3).values()
        assert (result.status, said in result.message) == ("driver-failed", True), result.message


def test_a_python_reducers_rule_is_judged_only_on_observed_fields():
    save(
        "contract.json",
        json.dumps(
            {
                "stateKeys": ["n", "open"],
                "actions": {"add": {"dataFields": {"by": "number"}}},
                "dataDomain": {"add": {"by": [2]}},
            }
        ),
    )
    machine = save(
        "reducer.py",
        'init = lambda: {"n": 0, "open": True}\ndef next(s, action, data): return s | {"n": (s["n"] + 2) % 6}',
    )
    save("invariants.py", 'from polygraph import invariant\n@invariant\ndef small(s): return s["n"] <= 3')
    options = {"contract": "contract.json"}
    assert found(reproduce(machine, variant(('+= data["by"]', "+= 5")), **options)) == {("invariant", "small"): 1}
    blind = reproduce(machine, variant(("return state\n", 'return {"open": True}\n')), **options)
    assert (blind.verdict, blind.scope["witnesses"][0]["unobserved"]) == ("inconclusive", ["n"])
