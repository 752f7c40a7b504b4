"""The HTTP API's runs, reviews and explorer, driven over loopback by real clients."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
from helpers import in_process, in_process_json
from surfaces.clients import GATED, Client, failed, workers

from polygraph.commands.explore import explore_with
from polygraph.core.evidence import Report
from polygraph.core.review import Remark, ReviewSubject
from polygraph.machines.check.explorer import Explorers
from polygraph.memory.reviews import Reviews
from polygraph.memory.store import Store


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and "Z" not in state


def ids(report):
    return [finding["id"] for subject in report["subjects"] for finding in subject["findings"]]


def test_a_run_has_the_command_lines_findings_in_every_format_and_both_are_in_the_history(serve):
    client, expected = serve(), ids(in_process_json("check", "shop.py"))
    end = client.end_of(run := client.start("check", target="shop.py"))
    assert (end["state"], end["verdict"], end["stored"]) == ("finished", "findings", 2)
    jsonschema.validate(end, client.get("/api/openapi.json")["components"]["schemas"]["Run"])
    assert len(expected) == 3
    assert [ids(client.get(f"/api/runs/{id}/report")) for id in (run, 1, 2)] == [expected] * 3
    for form in ("text", "markdown", "sarif", "junit", "html", "fragment"):
        assert "small_steps" in client.get(f"/api/runs/1/report?format={form}")
    fragment = client.get(f"/api/runs/{run}/report?format=fragment")
    assert "&lt;script&gt;alert" in fragment and "<script" not in fragment
    assert "sha256-" in client.ask("GET", "/api/runs/1/report?format=html").getheader("Content-Security-Policy")
    assert client.end_of(1)["findings"] == 3
    for query, found in {
        "": ["2", "1"],
        f"q={expected[0]}+SHOP&limit=1&offset=1": ["1"],
        "q=PAY%C3%89_trop": ["2", "1"],
        "q=%25": [],
        "q=shop+absent": [],
        "verdict=clean": [],
        "command=probe": [],
    }.items():
        assert [item["id"] for item in client.get(f"/api/history?{query}")["items"]] == found, query


@pytest.mark.long
def test_fifty_clients_lose_no_event_of_runs_queued_behind_a_bound(serve):
    client = serve(most_running=1, most_queued=3)
    runs = [client.start("check", target=name) for name in ("gated.py", "shop.py", "shop.py", "shop.py")]
    full = client.ask("POST", "/api/commands/check", {"target": "shop.py"})
    assert failed(full) == (503, "busy") and full.getheader("Retry-After")
    assert [client.get(f"/api/runs/{run}")["position"] for run in runs] == [None, 1, 2, 3]
    assert failed(client.ask("GET", f"/api/runs/{runs[1]}/report")) == (409, "not-finished")
    assert {runs[1], runs[3]} <= {item["id"] for item in client.get("/api/history?q=queued")["items"]}
    all_connected = threading.Barrier(51, timeout=120)

    def follow(number):
        """Every third client drops its connection, and rejoins."""
        stream = client.events(run := runs[number % 4])
        seen = [next(stream)]
        all_connected.wait()
        if number % 3 == 0:
            stream.close()
            stream = client.events(run, Last_Event_ID=str(seen[-1][0]))
        return [*seen, *stream]

    with ThreadPoolExecutor(50) as pool:
        streams = pool.map(follow, range(50))
        all_connected.wait()
        assert client.ask("POST", f"/api/runs/{runs[2]}/cancel").json["verdict"] == "inconclusive"
        eventually(workers)
        Path("go").touch()
        streams = list(streams)
    logs = [list(client.events(run)) for run in runs]
    assert all(stream == logs[number % 4] for number, stream in enumerate(streams))
    assert all([id for id, _, _ in log] == list(range(1, len(log) + 1)) for log in logs)
    assert [log[-1][2]["state"] for log in logs] == ["finished", "finished", "halted", "finished"]
    assert {name for _, name, _ in logs[0]} == {"state", "progress", "subject", "end"}
    assert [data["position"] for _, name, data in logs[3] if name == "state"][:4] == [3, 2, 1, None]
    assert client.ask("GET", f"/api/runs/{runs[0]}/events", Last_Event_ID=str(len(logs[0]))).status == 204


def test_a_crashed_run_and_a_client_that_leaves_cost_no_process_and_not_the_server(serve):
    client = serve()
    run = client.start("check", target="gated.py")
    stored = eventually(lambda: workers() and client.get(f"/api/runs/{run}")["stored"])
    os.kill(in_process_json("status", stored)["runs"][0]["pid"], signal.SIGKILL)
    assert client.end_of(run)["verdict"] == "error"
    eventually(lambda: not any(map(is_alive, workers())))

    earlier = set(workers())
    with closing(client.open("POST", "/api/commands/check?wait=true", {"target": "gated.py"})):
        eventually(lambda: set(workers()) - earlier)
    eventually(lambda: client.get("/api/history")["items"][0]["state"] == "halted")
    eventually(lambda: not any(map(is_alive, workers())))


def test_a_command_line_run_can_be_followed_and_halted(serve, tmp_path):
    client = serve()
    with closing(Store.made_for(tmp_path)) as store:
        number = store.begin("check", {"target": "a.py", "constants": ["N=3"]}, time.time())
        stream = client.events(number)
        assert next(stream)[2]["arguments"] == {"target": "a.py", "set": ["N=3"]}
        store.set_progress(number, {"activity": "searching"})
        assert next(stream)[1:] == ("progress", {"activity": "searching"})
        assert client.ask("POST", f"/api/runs/{number}/cancel").status == 202 and store.halt_asked(number)
    *_, (_, _, end) = stream
    assert (end["state"], end["verdict"]) == ("lost", "inconclusive")


def test_the_command_prints_its_address_and_ends_its_processes_when_stopped(serve):
    words = [sys.executable, "-m", "polygraph", "web", "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(*process.stdout.readline().split()[-1].split("/?token="))
            assert client.address.startswith("127.0.0.1:")
            stream = client.events(client.start("check", target="gated.py"))
            next(stream), eventually(workers)
        finally:
            process.terminate()
        assert list(stream)[-1][2]["state"] == "halted"
        assert process.wait() == 0 and "Traceback" not in process.stderr.read()
    assert not any(map(is_alive, workers()))


def test_a_review_is_found_by_its_words_and_takes_an_outcome(serve, tmp_path):
    client = serve()
    remark = Remark("0a1b2c3d", "executed", "crash", "high", "<b>total</b> crashes", shown=True)
    subject = ReviewSubject("turn", files=["cart.py"], remarks=[remark])
    with closing(Store.made_for(tmp_path)) as store:
        id = Reviews(store).queue("", str(tmp_path), ["cart.py"])
        Reviews(store).finish(id, Report("review", [subject]).to_json() | {"cost": {"usd": 0}})
    assert [(item["kind"], item["id"]) for item in client.get("/api/history?q=crashes")["items"]] == [("review", id)]
    assert client.ask("POST", f"/api/reviews/{id}/outcomes", {"number": 1, "judgement": "real"}).status == 200
    assert client.get(f"/api/reviews/{id}")["review"]["remarks"][0]["outcome"]
    assert failed(client.ask("POST", "/api/reviews/zz/outcomes", {"number": 1, "judgement": "real"}))[0] == 404
    for path in ("/dashboard", "/dashboard?format=fragment", f"/api/reviews/{id}/report?format=fragment"):
        assert "&lt;b&gt;total" in client.get(path) and "<b>total" not in client.get(path)


def test_the_project_is_listed_without_running_it(serve):
    client = serve()
    Path("sums.py").write_text("def mean(xs):\n    return sum(xs) / len(xs)\n")
    project = client.get("/api/project")
    assert [each["target"] for each in project["machines"]] == ["gated.py::Lamp", "shop.py::Shop"]
    assert [each["target"] for each in project["functions"]] == ["sums.py::mean"]
    assert workers() == []


def test_the_explorer_keeps_one_worker_until_a_file_that_it_used_changes(serve):
    client = serve(starts_per_minute=2)

    def look(*path):
        return client.ask("POST", "/api/explore", {"target": "shop.py", "path": path})

    view = look("pay(n=1)").json
    assert (view["shown"]["paid"], view["changed"], view["effects"]) == ("1", ["paid"], ["charge(n=1)"])
    assert [each["breaks"] for each in view["actions"]] == [[], ["jamais_payé_trop", "small_steps"]]
    view = look("pay(n=1)", {"action": "pay", "args": {"n": 2}}).json
    assert [each["kind"] for each in view["broken"]] == ["invariant", "step-rule"] and view["deadlock"]
    assert {(each["outcome"], each["reason"]) for each in view["actions"]} == {("refused", "paid in full")}
    view = look("pay(n=2)").json
    assert (view["terminal"], view["deadlock"], view["broken"]) == (True, False, [])
    assert failed(look("pay(n=2)", "pay(n=1)")) == failed(look("steal()")) == (422, "bad-path")
    Path("limits.py").write_text("MOST = 1\n")
    assert [each["name"] for each in look("pay(n=2)").json["broken"]] == ["jamais_payé_trop"]


def test_explorers_are_bounded_in_number_and_in_time(write):
    Path("go").touch()
    with closing(Explorers(most=1)) as explorers:
        for name in ("a.py", "b.py"):
            explore_with(explorers, lambda: None, write(GATED, name))
        assert sorted(map(is_alive, workers())) == [False, True]
    with closing(Explorers(idle_seconds=0.01)) as explorers:
        explore_with(explorers, lambda: None, "a.py")
        eventually(lambda: not any(map(is_alive, workers())))


def test_explore_shows_actions_that_crash_or_end_the_process(write):
    source = """
    import os
    class Rough(Machine):
        @action
        def divide(self): 1 / 0
        @action
        def leave(self): os._exit(3)
        @action
        def rest(self): pass
    """
    lines = [
        " ".join(line.split()) for line in in_process("explore", write(source), "--step", "rest").stdout.split("\n")
    ]
    assert lines[2:5] == [
        "crashed divide() raised ZeroDivisionError: division by zero",
        "crashed leave() the process exited (3)",
        "accepted rest()",
    ]
