"""Effects, leases, policies, timers and messages, on both stores."""

import asyncio
import threading
import time

import pytest
from runtime_machines import ALL, Parcel

from polygraph.machines.runtime import leases, worker
from polygraph.runtime import AsyncRuntime, Conflict, Failed, Runtime, UnknownTask, Worker


@pytest.fixture
def till(runtime):
    runtime.create("Till", "t")
    return runtime


def work(runtime, **handlers):
    Worker(runtime, handlers, backoff=0).run(until_idle=True)


def ask(runtime, kind, cents=1):
    return runtime.dispatch("t", "ask", {"kind": kind, "cents": cents})


def heard(runtime, id="t"):
    return runtime.state(id).heard


def claim(runtime, kind):
    """As a worker that is never heard from again."""
    core = runtime._core
    return core.committer.submit(lambda batch: leases.claim(core.catalog, batch, [kind], 16, 60))


def settle(runtime, task):
    core = runtime._core
    return core.committer.submit(lambda batch: leases.settle(core.catalog, batch, task, "ok", None))


def raising(error):
    def handler(job):
        raise error

    return handler


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_an_effect_is_retried_under_one_key_and_its_answer_reaches_the_reaction(till):
    jobs = []

    def charge(job):
        jobs.append(job)
        return {"receipt": "R", "unasked": 1} if job.attempt == 3 else 1 / 0

    for cents in (5, 6):
        ask(till, "charge", cents)
        work(till, charge=charge)
    assert heard(till) == ["charged 5 R", "charged 6 R"] and not till.tasks()
    assert [(job.instance, job.data, job.attempt) for job in jobs[:3]] == [("t", {"cents": 5}, n) for n in (1, 2, 3)]
    assert [job.key for job in jobs] == ["t:1:charge:0"] * 3 + ["t:3:charge:0"] * 3


def test_a_retry_waits_for_its_backoff(till, later):
    ask(till, "charge")
    for attempts, (least, most) in enumerate([(500, 1000), (1000, 2000)], 1):
        before = time.time()
        Worker(till, {"charge": raising(OSError("down"))}, backoff=1000).run(until_idle=True)
        (task,) = till.tasks()
        assert (task.attempts, task.error) == (attempts, "OSError: down")
        assert before + least <= task.due <= time.time() + most
        later(most)
    assert leases.backoff(10**6) <= 3600


def test_failure_and_exhaustion_each_have_their_reaction(till):
    ask(till, "charge")
    work(till, charge=raising(Failed("no", code="expired")))
    for error in (SystemExit(), StopIteration(), asyncio.CancelledError()):
        ask(till, "charge")
        work(till, charge=raising(error))
    assert heard(till) == ["declined expired", "unknown", "unknown", "unknown"]
    task, *_ = till.tasks(status="dead")
    assert (task.attempts, task.can_retry) == (3, False)
    with pytest.raises(Conflict, match="moved on"):
        till.retry(task.id, by="ops")


def test_an_error_with_no_retries_is_not_taken_to_mean_that_nothing_was_done(till):
    ask(till, "once")
    work(till, once=raising(ConnectionResetError()))
    (task,) = till.tasks(status="dead")
    assert heard(till) == [] and "it may have been done" in task.error
    till.retry(task.id, by="ops")
    work(till, once=lambda job: None)
    assert heard(till) == ["charged 1"] and not till.tasks()


def test_an_overdue_handler_is_given_up(till):
    release = threading.Event()

    async def sleep(job):
        await asyncio.sleep(600)

    for handler in (sleep, lambda job: release.wait()):
        ask(till, "slow")
        work(till, slow=handler)
    release.set()
    assert heard(till) == ["unknown"] * 2


def test_a_dead_letter_runs_again_when_retried_and_can_be_discarded(till):
    ask(till, "mail")
    ask(till, "mail")
    work(till, mail=raising(Failed("no such address")))
    (first, second), keys = till.tasks(status="dead"), []
    assert first.can_retry and "no such address" in first.error
    till.retry(first.id, by="ops")
    till.discard(second.id, by="ops")
    work(till, mail=lambda job: keys.append(job.key))
    assert keys == [first.id] and not till.tasks()
    assert [(entry.action, entry.reason) for entry in till.journal("t", after=2)] == [
        ("retry", f"{first.id}, by ops"),
        ("discard", f"{second.id}, by ops"),
        ("done", first.id),
    ]


def test_an_answer_that_does_not_fit_is_a_dead_letter(till):
    answers = [("charge", "R"), ("charge", {"receipt": 5}), ("judge", {}), ("judge", {"confidence": float("nan")})]
    for kind, answer in answers:
        ask(till, kind)
        work(till, **{kind: lambda job, answer=answer: answer})
    assert ["does not fit" in task.error for task in till.tasks(status="dead")] == [True] * 4
    ask(till, "judge")
    work(till, judge=lambda job: {"confidence": 0.5})
    assert heard(till) == ["judged 0.5"]


def test_an_effect_with_no_handler_waits_and_spends_no_attempt(till):
    ask(till, "charge")
    work(till, mail=print)
    (task,) = till.tasks(status="waiting")
    assert task.attempts == 0
    with pytest.raises(Conflict):
        till.discard(task.id, by="ops")


def test_an_invalid_emission_quarantines(runtime):
    for id, (kind, cents, cause) in enumerate(
        [("charge", "1", "invalid-payload"), ("x", 1, "not among"), ("refund", -1, "policy-claim")]
    ):
        runtime.create("Till", id := str(id))
        assert cause in runtime.dispatch(id, "ask", {"kind": kind, "cents": cents}).reason
    assert len(runtime.instances(status="quarantined")) == 3 and not runtime.tasks()


def test_an_abandoned_lease_counts_as_an_attempt_and_its_holder_is_fenced(till, later):
    ask(till, "charge")
    (stale,) = claim(till, "charge")
    assert claim(till, "charge") == []
    later(61)
    (current,) = claim(till, "charge")
    assert (current.attempts, settle(till, stale), heard(till)) == (2, False, [])
    assert (settle(till, current), settle(till, current), heard(till)) == (True, False, ["charged 1"])
    ask(till, "charge")
    for _ in range(4):
        claim(till, "charge")
        later(61)
    assert heard(till)[1:] == ["unknown"]


def test_a_late_answer_still_settles_an_effect_that_nobody_else_has_taken(till, later):
    ask(till, "once")
    (task,) = claim(till, "once")
    later(61)
    assert claim(till, "once") == [] and till.tasks(status="dead")
    assert settle(till, task) and heard(till) == ["charged 1"] and not till.tasks()


def test_a_lease_is_renewed_while_its_handler_runs(till):
    def charge(job):
        (task,) = till.tasks()
        eventually(lambda: till.tasks()[0].due > task.due)

    ask(till, "charge")
    Worker(till, {"charge": charge}, lease=0.06, concurrency=1).run(until_idle=True)
    assert heard(till) == ["charged 1"]


def test_what_a_finished_machine_would_drop_is_withdrawn_and_a_stranded_success_is_reported(till):
    done = []
    ask(till, "lookup")
    ask(till, "charge")
    till.dispatch("t", "close")
    work(till, lookup=done.append, charge=done.append)
    assert [job.kind for job in done] == ["charge"]
    assert "withdraw" in [entry.action for entry in till.journal("t")]
    (task,) = till.tasks(status="dead")
    assert "it succeeded, and `charged` refused the result: closed" in task.error


def test_a_policy_stops_an_effect_or_holds_it_for_a_person(till):
    paid = []
    for cents in (1, 101, 102, 1001):
        ask(till, "refund", cents)
    work(till, refund=lambda job: paid.append(job.data["cents"]))
    assert paid == [1] and sorted(heard(till)) == ["charged 1", "forbidden"]
    first, second = till.tasks(status="escalated")
    assert first.error == "escalate: small"
    with pytest.raises(UnknownTask):
        till.retry(first.id, by="ops")
    till.approve(first.id, by="ops")
    till.reject(second.id, by="ops")
    with pytest.raises(UnknownTask):
        till.approve(second.id, by="ops")
    work(till, refund=lambda job: paid.append(job.data["cents"]))
    assert paid == [1, 101] and heard(till).count("forbidden") == 2 and not till.tasks()


def test_a_rule_about_history_sees_an_effect_that_has_no_reaction(till):
    for _ in range(3):
        ask(till, "mail")
    work(till, mail=lambda job: None)
    assert till.instance("t").cause == "invariant: at_most_two_mails is false"
    (task,) = till.tasks()
    till.discard(task.id, by="ops")
    till.resume("t", by="ops")
    work(till)
    assert till.instance("t").status == "active"


def test_a_quarantine_holds_results_timers_and_effects_until_it_ends(runtime):
    done = []
    runtime.create("Till", "t", {"is_fragile": True}, action="ask", payload={"kind": "charge"})
    work(runtime, charge=done.append)
    assert runtime.instance("t").status == "quarantined"
    runtime.create("Till", "other", action="remind", payload={"seconds": 0})
    runtime.dispatch("other", "tell", {"to": "t", "word": "hello"})
    work(runtime, charge=done.append)
    assert (heard(runtime), heard(runtime, "other")) == ([], ["reminded a"])
    runtime.repair("t", {"is_fragile": False}, by="ops")
    runtime.resume("t", by="ops")
    work(runtime, charge=done.append)
    assert sorted(heard(runtime)) == ["charged 1", "hello"] and len(done) == 1


def test_a_timer_outlasts_a_restart_and_fires_once_when_due(url, till, later):
    for seconds, name in ((1000, "a"), (5000, "replaced"), (1000, "replaced"), (0, "cancelled")):
        till.dispatch("t", "remind", {"seconds": seconds, "name": name})
    till.dispatch("t", "forget", {"name": "cancelled"})
    till.close()
    with Runtime(url, ALL) as runtime:
        work(runtime)
        assert heard(runtime) == []
        later(1001)
        work(runtime)
        assert heard(runtime) == ["reminded a", "reminded replaced"] and not runtime.tasks()


def test_a_timer_can_set_itself_again_and_a_stale_one_is_used_up(till):
    till.dispatch("t", "remind", {"seconds": 0, "name": "again"})
    work(till)
    assert heard(till) == ["reminded again"] * 3
    till.dispatch("t", "remind", {"seconds": 0})
    till.dispatch("t", "close")
    work(till)
    assert till.journal("t")[-1].outcome == "rejected" and not till.tasks()


def test_a_timer_waits_for_a_relative_that_is_quarantined_or_that_this_worker_lacks(url, runtime, later):
    runtime.create("Order", "o", action="add", payload={"key": "a"})
    runtime.dispatch("o/a", "write_home")
    with Runtime(url, [Parcel]) as partial:
        work(partial)
    runtime.dispatch("o", "add", {"key": "a"})
    for _ in range(10):
        later(1000)
        work(runtime)
    assert [task.status for task in runtime.tasks()] == ["waiting"]
    runtime.resume("o", by="ops")
    work(runtime)
    assert runtime.state("o").counted == 1


def test_messages_keep_their_order_and_wait_for_their_receiver(till, later):
    till.dispatch("t", "tell", {"to": "u", "word": "0"})
    for _ in range(8):
        work(till)
        later(400)
    work(till)
    till.create("Till", "u")
    words = [str(n) for n in range(70)]
    for word in words[1:]:
        till.dispatch("t", "tell", {"to": "u", "word": word})
    work(till)
    assert heard(till, "u") == words and not till.tasks()


def test_a_message_that_cannot_be_delivered_is_a_dead_letter(till, later):
    till.create("Account", "a")
    for to, word in (("t", 5), ("a", "hello"), ("nobody", "hello"), ("t", "fine")):
        till.dispatch("t", "tell", {"to": to, "word": word})
    for _ in range(13):
        work(till)
        later(400)
    mistyped, unwired, lost = till.tasks(status="dead")
    assert "outside str" in mistyped.error and "no reaction" in unwired.error and "no instance" in lost.error
    till.create("Till", "nobody")
    till.retry(lost.id, by="ops")
    work(till)
    assert (heard(till), heard(till, "nobody")) == (["fine"], ["hello"])


def test_a_stopped_worker_finishes_what_it_holds_and_takes_no_more(till):
    ask(till, "charge", 1)
    ask(till, "charge", 2)
    stopping = Worker(till, {"charge": lambda job: stopping.stop()}, concurrency=1)
    stopping.run()
    assert heard(till) == ["charged 1"] and [task.attempts for task in till.tasks()] == [0]


def test_racing_workers_do_each_thing_once(url, till):
    keys = []
    handlers = {"charge": lambda job: keys.append(job.key)}
    with Runtime(url, ALL) as other, Worker(till, handlers, lease=600), Worker(other, handlers, lease=600):
        for n in range(15):
            ask(till, "charge", n)
            other.dispatch("t", "remind", {"seconds": 0, "name": str(n)})
        eventually(lambda: not till.tasks())
    assert len(keys) == len(set(keys)) == 15 and len(heard(till)) == len(set(heard(till))) == 30


def test_a_worker_is_woken_by_another_runtime_without_polling(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(worker.asyncio, "wait_for", lambda waiting, seconds: waiting)
    listening = f"""SELECT 1 FROM pg_stat_activity WHERE query = 'LISTEN polygraph' AND state = 'idle'
        AND application_name = '{postgres_url.rpartition("=")[2]}'"""
    with Runtime(postgres_url, ALL) as one, Runtime(postgres_url, ALL) as other:
        one.create("Till", "t")
        with Worker(other, {"charge": lambda job: None}):
            eventually(lambda: postgres.run(listening))
            for count in (1, 2):
                ask(one, "charge")
                eventually(lambda count=count: len(heard(one)) == count)


def test_the_async_face_and_async_handlers_share_the_callers_loop(url):
    async def main():
        loop = asyncio.get_running_loop()

        async def charge(job):
            return {"receipt": str(asyncio.get_running_loop() is loop)}

        async with AsyncRuntime(url, ALL) as runtime:
            await runtime.create("Till", "t")
            calls = (runtime.dispatch("t", "ask", {"kind": "charge"}, request_id=str(n % 5)) for n in range(20))
            assert sum(not result.duplicate for result in await asyncio.gather(*calls)) == 5
            await Worker(runtime, {"charge": charge}).run_async(until_idle=True)
            return (await runtime.state("t")).heard

    assert asyncio.run(main()) == ["charged 1 True"] * 5
