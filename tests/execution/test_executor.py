import importlib
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from polygraph.core.errors import Fault
from polygraph.core.evidence import CallFinding, CallWitness, FunctionSubject, Location, Note, Patch, Stage, Verdict
from polygraph.core.monitor import Monitor, Tally
from polygraph.core.settings import ProbeSettings
from polygraph.execution.executor import LocalExecutor
from polygraph.execution.sandbox import Sandbox
from polygraph.functions.languages.contract import Conditions, Setup, Target

CHORES = """
import os, pathlib, signal, sys, time
from dataclasses import dataclass
from polygraph.core.evidence import FunctionSubject
from polygraph.core.monitor import Monitor, Tally
from polygraph.core.settings import ProbeSettings
from polygraph.functions.languages.contract import Conditions, Setup, Target

@dataclass
class Parcel:
    target: Target
    setup: Setup
    conditions: Conditions
    settings: ProbeSettings
    subject: FunctionSubject

def echo(task: Parcel, monitor: Monitor) -> Parcel:
    print("noise", sys.stdin.read())
    monitor.keep(task.subject)
    return task

def act(task: str, monitor: Monitor) -> int:
    if task == "raise": raise KeyError("lost")
    if task == "exit": sys.exit("enough")
    if task == "die": os.kill(os.getpid(), signal.SIGKILL)
    if task == "mistype": return "text"
    if task in ("wait", "ignore"):
        monitor.show(Tally(task, "waiting", os.getpid(), 0, 0.0))
        pathlib.Path(f"pid-{os.getpid()}").touch()
        while task == "ignore" or not monitor.cancelled:
            time.sleep(0.01)
    return os.getpid()
"""
SCRIPT = """
import signal, sys, chores
from polygraph.core.monitor import Monitor
from polygraph.execution.executor import LocalExecutor
open("starts", "a").write("x")
monitor = Monitor()
signal.signal(signal.SIGINT, lambda *_: setattr(monitor, "cancelled", True))
print([type(result).__name__ for _, result in LocalExecutor(2).map(chores.act, sys.argv[1:], monitor)])
"""


@pytest.fixture
def chores(tmp_path, monkeypatch):
    Path("chores.py").write_text(CHORES)
    Path("script.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("chores")
    del sys.modules["chores"]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return True


def gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return not state or state.startswith("Z")


def waiting_children():
    wait_for(lambda: len(list(Path().glob("pid-*"))) == 2)
    return [path.name.removeprefix("pid-") for path in Path().glob("pid-*")]


@pytest.mark.parametrize(("workers", "tasks"), [(1, 3), (4, 1)])
def test_one_task_or_one_worker_runs_in_this_process(chores, workers, tasks):
    results = list(LocalExecutor(workers).map(chores.act, ["pid"] * tasks, Monitor()))
    assert results == [(index, os.getpid()) for index in range(tasks)]


def test_children_serve_many_tasks_and_are_gone_at_the_end(chores):
    results = dict(LocalExecutor(2).map(chores.act, ["pid"] * 20, Monitor()))
    children = set(results.values())
    assert sorted(results) == list(range(20))
    assert len(children) == 2 and os.getpid() not in children and all(map(gone, children))


def test_tasks_and_results_keep_their_types_and_odd_values(chores):
    odd = {"\udc80": ["\ud800", 10**40, -0.0, math.inf, math.nan, True, 1, 1.0, None]}
    finding = CallFinding(
        "id", "crash", "\udc80", "注文\n", Location("a b.py", 1), CallWitness("\ud800", arguments=odd)
    )
    subject = FunctionSubject("f\udc80", [Stage("search", "ran", seconds=0.5)], odd, [finding])
    subject.notes.append(Note("code", "text", verdict=Verdict.UNDERPOWERED))
    subject.patches.append(Patch("diff", True, 0.25, ["why"], changed=[{"\udc80": "\udc80"}]))
    setup = Setup({"NAME\udc80": "\udcff"}, Sandbox("hook", writable=("/a",)), 2**31)
    target = Target("f", file=Path("мой проект/\udc80.py"))
    parcel = chores.Parcel(target, setup, Conditions(pre=("x > 0",)), ProbeSettings(calls=5), subject)
    kept = []
    results = dict(LocalExecutor(2).map(chores.echo, [parcel] * 2, Monitor(keep=kept.append)))
    assert repr(results[0]) == repr(results[1]) == repr(parcel)
    assert repr(kept) == repr([subject] * 2)


def test_a_task_that_fails_gives_a_fault_and_the_rest_go_on(chores):
    tasks = ["raise", "die", "exit", "mistype", object(), "pid", "pid"]
    results = dict(LocalExecutor(2).map(chores.act, tasks, Monitor()))
    assert [type(results[index]) for index in range(7)] == [Fault] * 5 + [int] * 2
    assert "KeyError: 'lost' (in act" in results[0].message
    assert "signal 9" in results[1].message and "enough" in results[2].message
    here = dict(LocalExecutor(1).map(chores.act, ["raise", "pid"], Monitor()))
    assert (here[0].message, here[1]) == (results[0].message, os.getpid())


@pytest.mark.parametrize("workers", [1, 2])
def test_cancelling_reaches_running_tasks_and_starts_no_more(chores, workers):
    shown = []

    def show(tally):
        shown.append(tally)
        monitor.cancelled = len(shown) == workers

    monitor = Monitor(show)
    results = dict(LocalExecutor(workers).map(chores.act, ["wait"] * 5, monitor))
    assert sorted(results) == list(range(workers))
    assert set(shown) == {Tally("wait", "waiting", pid, 0, 0.0) for pid in results.values()}


def test_leaving_the_loop_early_ends_the_children(chores):
    results = LocalExecutor(2).map(chores.act, ["wait", "pid"], Monitor())
    index, finished = next(results)
    results.close()
    (waiting,) = Path().glob("pid-*")
    assert index == 1 and gone(finished) and gone(waiting.name.removeprefix("pid-"))


def test_ctrl_c_is_left_to_an_unguarded_script_which_runs_once(chores):
    words = [sys.executable, "script.py", "wait", "wait", "wait"]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True)
    waiting_children()
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[0] == b"['int', 'int']\n"
    assert Path("starts").read_text() == "x"


def test_children_die_with_their_parent(chores):
    process = subprocess.Popen([sys.executable, "script.py", "wait", "ignore"])
    children = waiting_children()
    process.kill()
    process.wait()
    assert wait_for(lambda: all(map(gone, children)))
