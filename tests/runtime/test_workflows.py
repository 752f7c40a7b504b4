"""The workflow server: through the SDK's client, and at its desk."""

import json
import os
import signal
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from helpers import ROOT
from mcp import Client, StdioServerParameters

from polygraph.commands.operating import open_runtime
from polygraph.core.errors import Refusal
from polygraph.machines.runtime import leases
from polygraph.mcp.workflows.desk import Desk

SYSTEMS = ROOT / "examples/systems"
MACHINES = [f"{SYSTEMS}/refunds.py::Ticket", f"{SYSTEMS}/saga.py::Checkout", f"{SYSTEMS}/shipments.py::Order"]
BASKET = {"order": "A-1", "sku": "kettle", "quantity": 2, "cents": 4900}
SURE = {"justified": True, "confidence": 0.99}
NOISY = """
import os
print("on import")
open("pid", "w").write(str(os.getpid()))

def reserve(job):
    print("in a handler", flush=True)
"""


def complaint(cents, flagged=False):
    return {"workflow": "Ticket", "action": "open", "payload": {"complaint": "é", "cents": cents, "flagged": flagged}}


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.long)])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def runtime(url):
    with open_runtime(url, MACHINES, create=True) as runtime:
        yield runtime


def desk_of(runtime, withheld=(), agent="agent"):
    return Desk(runtime, set(withheld), set(), agent, 900)


def claimed(desk, run):
    (order,) = desk.claim(run)["orders"]
    return {"order": order["order"], "token": order["token"]}


def code_of(call, *args, **options):
    with pytest.raises(Refusal) as raised:
        call(*args, **options)
    return raised.value.slug


@contextmanager
def session(url):
    Path("noisy.py").write_text(NOISY)
    words = ["-m", "polygraph", "run", "mcp", "--database", url, "--handlers", "noisy.py"]
    words += [f"--machines={each}" for each in MACHINES]
    server = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call(name, **arguments):
            result = portal.call(partial(client.call_tool, f"workflow_{name}", arguments, read_timeout_seconds=60))
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content["error"]["code"] if result.is_error else result.structured_content

        yield call, portal.call(client.list_tools).tools


@pytest.mark.long
def test_an_agent_is_killed_with_an_order_open_and_finishes_after_a_person_approves(sqlite_url):
    with session(sqlite_url) as (call, tools):
        assert {tool.name[9:] for tool in tools if tool.annotations.read_only_hint} == {"list", "state", "journal"}
        listed = {each["workflow"]: each for each in call("list")["workflows"]}
        assert list(listed["Ticket"]["actions"]) == ["open"]
        assert "reserve" not in listed["Checkout"]["orders"]
        run = call("start", **complaint(50_000))["run"]
        (order,) = call("claim", run=run)["orders"]
        assert (order["kind"], order["data"], list(order["answer"]["done"])) == ("judge", {"complaint": "é"}, [*SURE])
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)

    with session(sqlite_url) as (call, _), open_runtime(sqlite_url, MACHINES) as person:
        again = call("start", **complaint(50_000))
        assert (again["run"], again["reattached"]) == (run, True)
        assert [(each["token"], each["attempt"]) for each in again["orders"]] == [(order["token"], 1)]
        report = partial(call, "report", order=order["order"], token=order["token"])
        assert report(outcome="maybe") == "usage"
        assert report(outcome="done", answer={"justified": "yes"}) == "bad-payload"
        (waiting,) = report(outcome="done", answer=SURE)["waiting"]
        assert waiting["for"] == "a person's approval"

        assert call("claim", run=run)["claimed"] is None
        assert call("approve", task=waiting["task"]) == "usage"
        assert call("signal", run=run, action="approve", request_id="1") == "unknown-action"
        assert call("signal", run=run, action="refunded", request_id="2") == "unknown-action"
        assert call("start", workflow="Ticket", fields={"status": "refunded"}) == "usage"
        for token in ("", order["token"]):
            assert call("report", order=waiting["task"], token=token, outcome="done") == "conflict"

        person.approve(waiting["task"], by="the owner")
        (order,) = call("claim", run=run)["orders"]
        assert call("report", order=order["order"], token=order["token"], outcome="done")["status"] == "terminal"
        steps = [each["step"].partition("(")[0] for each in call("journal", run=run)["entries"]]
        assert steps == ["create", "open", "judged", "approve", "refunded"]

        run = call("start", workflow="Checkout", action="place", payload=BASKET)["run"]
        assert any(call("state", run=run)["state"]["status"] == "charging" for _ in range(5000))


def test_a_run_is_named_by_its_input_and_key(runtime):
    start = partial(desk_of(runtime).start, "Checkout", "place")
    run = start(BASKET)["run"]
    assert start(dict(reversed(BASKET.items())))["run"] == run
    assert len({run, start(BASKET, "again")["run"], start(BASKET | {"cents": 1})["run"]}) == 3


def test_a_denied_or_rejected_effect_is_never_handed_out(runtime):
    desk = desk_of(runtime)
    for asked in (complaint(2_000, flagged=True), complaint(50_000)):
        run = desk.start(**asked)["run"]
        desk.report(**claimed(desk, run), outcome="done", answer=SURE)
        for task in runtime.tasks(status="escalated"):
            runtime.reject(task.id, by="the owner")
        found = desk.claim(run)
        assert (found["claimed"], found["orders"], found["state"]["status"]) == (None, [], "with_a_person")


def test_a_new_claim_voids_the_old_and_a_report_counts_once(runtime, later):
    one, other = desk_of(runtime), desk_of(runtime, agent="other")
    run = one.start("Checkout", "place", BASKET)["run"]
    first = claimed(one, run)
    assert other.claim(run)["orders"] == []
    assert code_of(other.report, **first, outcome="done") == "conflict"
    later(901)
    second = claimed(other, run)
    assert code_of(one.report, **first, outcome="done") == "conflict"
    assert other.report(**second, outcome="done")["state"]["status"] == "charging"
    assert code_of(other.report, **second, outcome="done") == "conflict"


def test_a_workers_claim_is_neither_shown_nor_open_to_a_report(runtime):
    desk, core = desk_of(runtime), runtime._core
    run = desk.start("Checkout", "place", BASKET)["run"]
    (held,) = core.committer.submit(lambda batch: leases.claim(core.catalog, batch, ["reserve"], 1, 60))
    assert held.token not in json.dumps(desk.claim(run))
    assert code_of(desk.report, held.id, held.token, "done") == "conflict"


def test_an_unknown_outcome_is_ordered_again_and_a_failure_is_compensated(runtime, later):
    desk = desk_of(runtime)
    run = desk.start("Checkout", "place", BASKET)["run"]
    first = claimed(desk, run)
    desk.report(**first, outcome="unknown")
    later(5)
    second = claimed(desk, run)
    assert second["order"] == first["order"]
    found = desk.report(**second, outcome="failed", reason="sold out")
    assert (found["status"], found["ready"]) == ("terminal", 1)
    assert [(each["run"], each["has_orders"]) for each in desk.overview()["runs"]] == [(run, True)]


def test_the_orders_of_a_quarantined_run_are_not_ready(runtime, sql):
    desk = desk_of(runtime)
    run = desk.start("Checkout", "place", BASKET)["run"]
    sql("UPDATE polygraph_instances SET status = 'quarantined'")
    found = desk.claim(run)
    assert (found["claimed"], found["ready"]) == (None, 0)
    assert "quarantine" in found["waiting"][0]["for"]


def test_what_is_withheld_and_a_childs_class_are_not_offered(runtime):
    desk = desk_of(runtime, ["cancel", "reserve"])
    run = desk.start("Order", "place")["run"]
    assert code_of(desk.signal, run, "cancel", "1") == code_of(desk.start, "Order", "cancel") == "not-offered"
    assert code_of(desk.start, "Shipment") == "unknown-machine"
    assert [desk.signal(f"{run}/north", "dispatch", "1")["step"]["duplicate"] for _ in "12"] == [False, True]
    assert desk.claim(desk.start("Checkout", "place", BASKET)["run"])["claimed"] is None
    assert code_of(desk_of, runtime, ["cancle"]) == "bad-option"


def test_long_answers_are_cut_or_come_in_pages(sqlite_url):
    with open_runtime(sqlite_url, MACHINES, create=True) as runtime:
        desk = desk_of(runtime)
        found = desk.start("Checkout", "place", BASKET | {"sku": "k" * 50_000})
        assert found["cut"] and len(json.dumps(found)) < 14_000
        for number in range(110):
            desk.signal(found["run"], "place", str(number), BASKET)
        seen, after = [], -1
        while after is not None:
            page = desk.journal(found["run"], after)
            seen, after = seen + [each["seq"] for each in page["entries"]], page["next"]
        assert seen == list(range(112))
