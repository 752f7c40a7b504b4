"""Steps, cascades, live rules and reads, on both stores."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime_machines import ALL, Account, Order

from polygraph.runtime import (
    BadPayload,
    Conflict,
    Runtime,
    UnknownAction,
    UnknownInstance,
    UnknownMachine,
    UnknownTask,
    Worker,
)


def story(runtime, id):
    return [(entry.origin, entry.action, entry.outcome) for entry in runtime.journal(id)]


def test_a_step_outlasts_its_runtime_and_is_journaled(url, runtime):
    runtime.create("Account", "a", {"balance": 5})
    accepted = runtime.dispatch("a", "withdraw", {"amount": 2}, request_id="r")
    rejected = runtime.dispatch("a", "deposit", {"amount": 0})
    assert (accepted.accepted, accepted.seq, accepted.reason) == (True, 1, None)
    assert (rejected.accepted, rejected.seq, rejected.reason) == (False, 2, "nothing to deposit")
    runtime.close()
    with Runtime(url, [Account]) as again:
        assert [again.state("a", seq=seq).balance for seq in range(3)] == [5, 3, 3]
        assert again.state("a") == Account(3)
        _, step, refusal = again.journal("a")
        assert (step.args, step.state, step.request_id) == ({"amount": 2}, {"balance": 3, "notes": {}}, "r")
        assert step.effects == [{"kind": "pay_out", "data": {"amount": 2}}]
        assert step.version == again.instance("a").version and step.at > 1e9
        assert (refusal.state, refusal.effects) == (None, [])


def test_creation_takes_its_first_action_and_may_be_repeated(runtime):
    first = {"action": "deposit", "payload": {"amount": 2}}
    assert not runtime.create(Account, "a", {"balance": 1}, **first).duplicate
    assert runtime.create("Account", "a", {"balance": 1}, **first).duplicate
    for other in (["Account", "a", {"balance": 2}], ["Account", "a", {"balance": 1}], ["Till", "a"]):
        with pytest.raises(Conflict):
            runtime.create(*other)
    assert runtime.state("a").balance == 3
    with pytest.raises(BadPayload, match="never_overdrawn"):
        runtime.create("Account", "b", action="withdraw", payload={"amount": 1})
    assert [each.id for each in runtime.instances()] == ["a"] and not runtime.tasks()


def test_a_repeated_request_gets_its_first_answer_and_a_reused_id_conflicts(runtime):
    runtime.create("Account", "a")
    runtime.create("Account", "b")
    for id, amount in (("good", 1), ("bad", 0)):
        first, again = (runtime.dispatch("a", "deposit", {"amount": amount}, request_id=id) for _ in range(2))
        assert (again.seq, again.outcome, again.reason) == (first.seq, first.outcome, first.reason)
        assert again.duplicate and not first.duplicate
    for action, amount in (("deposit", 2), ("withdraw", 1)):
        with pytest.raises(Conflict):
            runtime.dispatch("a", action, {"amount": amount}, request_id="good")
    assert not runtime.dispatch("b", "deposit", {"amount": 1}, request_id="good").duplicate
    runtime.dispatch("a", "annotate", {"notes": {"x": 1, "y": 2}}, request_id="keys")
    assert runtime.dispatch("a", "annotate", {"notes": {"y": 2, "x": 1}}, request_id="keys").duplicate
    assert (runtime.state("a").balance, runtime.instance("a").seq) == (1, 3)


def test_bad_input_is_a_typed_error_and_changes_nothing(runtime):
    runtime.create("Account", "a")
    runtime.create("Till", "t")
    nested = []
    for _ in range(5000):
        nested = [nested]
    cases = [
        (UnknownInstance, lambda: runtime.dispatch("b", "deposit")),
        (UnknownInstance, lambda: runtime.state("b")),
        (UnknownInstance, lambda: runtime.journal("b")),
        (UnknownInstance, lambda: runtime.resume("b", by="ops")),
        (UnknownMachine, lambda: runtime.create("Acount", "b")),
        (UnknownTask, lambda: runtime.retry("nothing", by="ops")),
        (UnknownTask, lambda: runtime.approve("nothing", by="ops")),
        (Conflict, lambda: runtime.repair("a", {"balance": 9}, by="ops")),
        (Conflict, lambda: runtime.resume("a", by="ops")),
        (UnknownAction, lambda: runtime.dispatch("t", "charged", {"cents": 1})),
        (UnknownAction, lambda: runtime.create("Account", "b", action="")),
        *((UnknownAction, lambda x=x: runtime.dispatch("a", x)) for x in ("depsit", "is_full", "__init__", None, [])),
        *(
            (BadPayload, lambda x=x: runtime.dispatch("a", "deposit", x))
            for x in (None, [1], "1", {"amount": "1"}, {"amount": True}, {"amount": 1.5}, {"amount": 1, 2: 3})
        ),
        *(
            (BadPayload, lambda x=x: runtime.dispatch("a", "annotate", {"notes": {"x": x}}))
            for x in ("x" * 2**20, object(), print, nested, sys.stdout)
        ),
        *((BadPayload, lambda x=x: runtime.create("Account", x)) for x in ("", "x" * 201, "a\0", "\ud800", 7, None)),
        *((BadPayload, lambda x=x: runtime.create("Account", "b", x)) for x in ({"balanse": 1}, {"balance": "1"}, 3)),
        *((BadPayload, lambda x=x: runtime.dispatch("a", "deposit", {"amount": 1}, request_id=x)) for x in ("", 7)),
        *((BadPayload, lambda x=x: runtime.state("a", seq=x)) for x in (-1, 1, "0")),
        (BadPayload, lambda: runtime.instances(status="poisoned")),
        (BadPayload, lambda: runtime.instances(where=["balance"])),
        (BadPayload, lambda: runtime.instances(limit=0)),
        (BadPayload, lambda: runtime.journal("a", after=2**70)),
        (BadPayload, lambda: runtime.feed("0")),
        (BadPayload, lambda: runtime.tasks(status=[1])),
        (BadPayload, lambda: runtime.resume("a", by="")),
        (BadPayload, lambda: Worker(runtime, {"charge": 1})),
        (BadPayload, lambda: Worker(runtime, [print])),
        (BadPayload, lambda: Worker(runtime, lease="long")),
        (BadPayload, lambda: Worker(runtime, concurrency=0)),
    ]
    for kind, call in cases:
        with pytest.raises(kind) as raised:
            call()
        raised.value.__context__ = None  # once Dask is imported, pickle follows it through every frame
        copy = pickle.loads(pickle.dumps(raised.value))
        assert copy.remedy and str(copy) == str(raised.value) and len(str(copy)) < 400
    assert len(runtime.feed()[0]) == 2


def test_odd_text_stays_text(runtime):
    for id in ("'; DROP TABLE polygraph_journal; --", "? %s %", "注文/1", "😀" * 200, "/" * 200):
        runtime.create("Account", id)
        notes = {id: f"{id}\0"}
        assert runtime.dispatch(id, "annotate", {"notes": notes}, request_id=id).accepted
        assert [each.id for each in runtime.instances(where={"notes": notes})] == [id]


def test_a_faulty_step_is_undone_and_its_instance_quarantined_with_the_cause(runtime):
    causes = {
        "raises": "misbehave raised ValueError: boom, at ",
        "writes and refuses": "changed the state and then refused",
        "mistypes": "type: notes is outside dict",
        "jumps": "step-rule: grows_slowly is false",
        "refuses silently": "reject-rule: says_why is false",
        "keeps a lock": "`notes.lock` holds <unlocked _thread.lock object>, which is not data",
        "emits a function": "the payload of pay_out cannot be stored",
        "signals nobody": "signals its parent, and it has none",
        "sends to no id": "no-receiver",
    }
    for how, cause in causes.items():
        runtime.create("Account", how)
        result = runtime.dispatch(how, "misbehave", {"how": how}, request_id="r")
        assert result.outcome == "quarantined" and cause in result.reason
        assert (runtime.instance(how).cause, runtime.state(how)) == (result.reason, Account())
        assert runtime.dispatch(how, "misbehave", {"how": how}, request_id="r").duplicate
    assert len(runtime.instances(status="quarantined")) == len(causes) and not runtime.tasks()


def test_repair_and_resume_are_journaled_and_keep_the_rules(runtime):
    runtime.create("Account", "a")
    assert runtime.dispatch("a", "withdraw", {"amount": 1}).reason == "invariant: never_overdrawn is false"
    assert not runtime.tasks()
    assert "is quarantined" in runtime.dispatch("a", "deposit", {"amount": 1}).reason
    for fields in ({"balance": -1}, {"balance": "1"}, {"balanse": 1}, {"notes": {"x": print}}, [1]):
        with pytest.raises(BadPayload):
            runtime.repair("a", fields, by="ops")
    runtime.repair("a", {"balance": 99}, by="ops")
    assert runtime.instance("a").status == "quarantined"
    runtime.resume("a", by="ops")
    assert runtime.dispatch("a", "deposit", {"amount": 1}).accepted
    assert (runtime.instance("a").status, runtime.instance("a").cause) == ("terminal", "")
    assert [(each.origin, each.reason) for each in runtime.journal("a")[3:5]] == [
        ("repair", "by ops"),
        ("resume", "by ops"),
    ]
    assert runtime.dispatch("a", "deposit", {"amount": 1}).accepted  # as in a check, @terminal is no barrier
    assert runtime.instance("a").status == "active"


def test_a_damaged_snapshot_is_quarantined_and_can_be_replaced(runtime, sql):
    for id, text in enumerate(["{", "[]", '{"balance":{"$":"object","class":"Gone","fields":{}}}']):
        runtime.create("Account", id := str(id))
        sql("UPDATE polygraph_instances SET state = ? WHERE id = ?", text, id)
        assert "cannot be loaded" in runtime.dispatch(id, "deposit", {"amount": 1}).reason
        with pytest.raises(BadPayload):
            runtime.resume(id, by="ops")
        runtime.repair(id, {"balance": 4}, by="ops")
        runtime.resume(id, by="ops")
        assert runtime.state(id) == Account(4)


def test_a_snapshot_in_another_layout_is_not_taken_for_a_change(runtime, sql):
    runtime.create("Account", "a")
    sql("UPDATE polygraph_instances SET state = ?", '{"balance": 0, "notes": {}}')
    assert runtime.dispatch("a", "deposit", {"amount": 0}).outcome == "rejected"


def test_a_cascade_reaches_grandchildren_and_comes_back(runtime):
    runtime.create("Customer", "c", action="order")
    runtime.dispatch("c/o", "add", {"key": "b"})
    runtime.dispatch("c/o/a", "leave")
    runtime.dispatch("c/o/a", "arrive")
    runtime.dispatch("c/o", "add", {"key": "unlisted"})
    runtime.dispatch("c/o/unlisted", "leave")
    runtime.dispatch("c/o", "close")
    assert runtime.state("c/o") == Order(2, ["a arrived", "b cancelled"], True)
    assert runtime.state("c").news == ["a arrived"]  # it hears of the end before any child is cancelled
    assert story(runtime, "c/o/unlisted")[-1] == ("signal", "cancel", "rejected")
    assert [(each.id, each.parent, each.status) for each in runtime.instances("Parcel")] == [
        ("c/o/a", "c/o", "terminal"),
        ("c/o/b", "c/o", "terminal"),
        ("c/o/unlisted", "c/o", "active"),
    ]


def test_a_fault_anywhere_undoes_the_whole_cascade_and_quarantines_the_culprit(runtime):
    for id, (target, action, payload, culprit, cause) in enumerate(
        [
            ("", "poke", {"how": "break"}, "/a", "AssertionError"),
            ("", "poke", {"how": "bounce"}, "", "runaway-cascade"),
            ("", "add", {"key": "a"}, "", "reused-key"),
            ("", "add", {"key": "\n"}, "", "not printable"),
            ("/a", "lose", None, "", "nothing_is_lost"),
        ]
    ):
        runtime.create("Order", id := str(id), action="add", payload={"key": "a"})
        result = runtime.dispatch(id + target, action, payload)
        assert not result.accepted and cause in result.reason
        assert (runtime.state(id), runtime.state(f"{id}/a").status) == (Order(), "packing")
        assert [each for each in ("", "/a") if runtime.instance(id + each).status == "quarantined"] == [culprit]
    assert not runtime.tasks()
    assert "0/a is quarantined" in runtime.dispatch("0", "poke", {"how": "gently"}).reason


def test_a_stranger_with_a_childs_id_does_not_stop_the_spawn(runtime):
    runtime.create("Account", "o/a")
    assert runtime.create("Order", "o", action="add", payload={"key": "a"}).accepted
    runtime.dispatch("o/a~", "arrive")
    assert runtime.state("o").news == ["a arrived"]


def test_instances_are_listed_by_machine_status_and_field_in_pages(runtime):
    for id, balance in {"b": 1, "B": 10, "a": 100, "é": 1, "_": 1}.items():
        runtime.create("Account", id, {"balance": balance, "notes": {"balance": 1}})
    runtime.create("Till", "t")

    def ids(*machine, **options):
        return "".join(each.id for each in runtime.instances(*machine, **options))

    assert (ids(), ids(Account, after="_", limit=2), ids(status="terminal")) == ("B_abté", "ab", "a")
    assert (ids(where={"balance": 1}, limit=2), ids(where={"balance": True})) == ("_b", "")
    assert ids(where={"notes": "x" * 100_000}) == ""


def test_listeners_hear_only_what_is_durable_and_cannot_spoil_it(url, runtime):
    heard = []
    with Runtime(url, ALL) as other:
        runtime.subscribe(lambda entry: 1 / 0)
        end = runtime.subscribe(lambda entry: heard.append((entry.seq, other.instance("a").seq)))
        runtime.create("Account", "a")
        runtime.dispatch("a", "deposit", {"amount": 1})
        end()
        runtime.dispatch("a", "deposit", {"amount": 1})
    assert heard == [(0, 0), (1, 1)]


def test_the_feed_skips_nothing_while_others_write(url, runtime):
    def write(id):
        with Runtime(url, [Account]) as own:
            own.create("Account", id)
            for _ in range(19):
                own.dispatch(id, "deposit", {"amount": 1})

    seen, cursor = [], 0
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, id) for id in "abc"]
        while True:
            were_done = all(each.done() for each in writers)
            entries, cursor = runtime.feed(cursor, limit=7)
            seen += [(entry.instance, entry.seq) for entry in entries]
            if were_done and not entries:
                break
    assert sorted(seen, key=lambda each: each[0]) == [(id, seq) for id in "abc" for seq in range(20)]
