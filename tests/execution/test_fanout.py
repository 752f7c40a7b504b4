"""`--cluster` for many tasks, on real Dask workers that cannot see the tests' folders."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import pytest
from clusters import real_cluster
from helpers import codes, note, run_witness

from polygraph.commands import COMMANDS, check_files, check_folder
from polygraph.core.errors import Fault, Refusal
from polygraph.core.evidence import Verdict
from polygraph.core.monitor import Monitor
from polygraph.execution import bubblewrap, cargo, fanout
from polygraph.execution.cluster import connect
from polygraph.machines.rules.grade import run as grading

SHOP = """
from shop.rates import RATE

def split(total: int, people: int) -> int:
    return total * RATE // people

def double(n: int) -> int:
    return n * 2
"""
COUNTER = """
class Counter(Machine):
    n: int = 0

    @action
    def up(self):
        require(self.n < 3)
        self.n += 1

    @action
    def reset(self):
        self.n = 0

    @invariant
    def small(self):
        return self.n <= {most}
"""
ENDLESS = "def same(n: int, text: str) -> int:\n    return n + len(text)\n"
#: Its search takes time, and little of the processor.
SLEEPY = "import select\n\ndef same(n: int) -> int:\n    select.select([], [], [], 0.002)\n    return n\n"
QUICK = {"calls": 60, "repair_budget": 0}


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    return tmp_path_factory.getbasetemp()


@pytest.fixture(scope="module")
def dask():
    with real_cluster(0) as cluster:
        yield cluster


@pytest.fixture
def cluster(dask, hidden):
    """At least one worker, whatever an earlier test killed."""
    if not dask.processes:
        dask.add(threads=2, hidden=hidden)
    return dask


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def run(command, monitor=None, **options):
    return COMMANDS[command].run(monitor or Monitor(), **options)


def essence(report):
    return [(each.name, each.verdict, msgspec.to_builtins(each.findings), codes(each)) for each in report.subjects]


def stored(cluster):
    return b"\0".join(file.read_bytes() for file in Path(cluster.folder).glob("*/worker-*/polygraph-files/*"))


def on_progress(act):
    """A monitor that calls `act` once, when a search is first seen to have made calls."""
    pending = [act]
    monitor = Monitor(show=lambda progress: progress.calls and pending and pending.pop()(monitor))
    return monitor


def test_a_probe_on_workers_without_the_files_finds_what_it_does_here(cluster, tmp_path):
    put({"my café/shop/__init__.py": "", "my café/shop/rates.py": "RATE = 3\n", "my café/shop/bill.py": SHOP})
    subprocess.run(["git", "init", "-q", "my café"], check=True)
    with connect(cluster.address) as connected:
        seen = connected.client.run(os.path.exists, str(tmp_path))
    assert set(seen.values()) == {bool(bubblewrap.trial().obstacle)}

    here, there = (
        run("probe", target="my café/shop", workers=1, cluster=at, **QUICK) for at in (None, cluster.address)
    )
    assert essence(there) == essence(here)
    (finding,) = there.subjects[0].findings
    assert finding.location.file == "my café/shop/bill.py"
    assert "ZeroDivisionError" in run_witness(finding).stderr
    assert "2 tasks ran" in note(there, "cluster").message
    assert cluster.folder not in json.dumps(msgspec.to_builtins(there))


def test_secrets_and_ignored_files_stay_and_the_rest_is_sent_once(cluster, write, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y-of-the-client")
    write("import os\nassert 'SHOP_API_KEY' not in os.environ\n" + COUNTER.format(most=3), "app/counter.py")
    put({".gitignore": "*.log\n.*\n", "run.log": "ignored text", "app/tls.pem": "pem text", "app/keys.txt": key})
    put({"polygraph.toml": "[privacy]\nexclude = ['*.csv']\n", "people.csv": "private text"})
    subprocess.run(["git", "init", "-q"], check=True)
    requests, leaving = [], fanout.encode
    monkeypatch.setattr(fanout, "encode", lambda *words: requests.append(leaving(*words)) or requests[-1])
    monkeypatch.setenv("ONLY_HERE", "an ordinary variable")

    report = run("check", target="app", cluster=cluster.address)
    assert report.verdict is Verdict.CLEAN
    assert "app/keys.txt, app/tls.pem, people.csv." in note(report, "withheld").message
    assert b"class Counter" in stored(cluster)
    for text in (key, "ignored text", "pem text", "private text", "an ordinary variable"):
        assert text.encode() not in stored(cluster) + requests[0]

    assert "sent 0 bytes" not in note(report, "cluster").message
    assert "sent 0 bytes" in note(run("check", target="app", cluster=cluster.address), "cluster").message


def test_a_folder_is_checked_as_here_and_a_secret_file_stays(cluster, write):
    for name, most in (("a.py", 2), ("credentials.py", 3)):
        write(COUNTER.format(most=most), f"app/{name}")
    there = run("check", target="app", cluster=cluster.address)
    assert essence(there) == essence(run("check", target="app"))
    assert [len(each.findings) for each in there.subjects] == [1, 0]
    assert "1 task ran here" in note(there, "cluster").message


@pytest.mark.long
def test_a_folder_is_spread_over_local_processes_given_the_cores(write, monkeypatch):
    for most in (2, 3):
        write(COUNTER.format(most=most), f"app/m{most}.py")
    alone = run("check", target="app", workers=2, no_cache=True)
    monkeypatch.setattr(check_files, "_LEAST_FILES", 2)
    monkeypatch.setattr(check_files, "check_one", None)
    monkeypatch.setattr(check_folder, "check_one", None)  # so that none can be checked in this process
    assert essence(run("check", target="app", workers=4, no_cache=True)) == essence(alone)


@pytest.mark.long
def test_a_grade_is_the_local_one(cluster, write, monkeypatch):
    monkeypatch.setattr(grading, "WORK_FOR_A_SHARE", 1)
    target = write(COUNTER.format(most=3))
    here, there = (run("rules grade", target=target, workers=1, cluster=at) for at in (None, cluster.address))
    assert there.subjects[0].scope == here.subjects[0].scope
    assert there.subjects[0].stats["killed"] and "tasks ran" in note(there, "cluster").message


def test_a_machine_that_is_otherwise_on_the_workers_gets_no_grade(cluster, write, monkeypatch):
    monkeypatch.setattr(grading, "WORK_FOR_A_SHARE", 1)
    monkeypatch.setenv("MOST", "2")
    source = "import os\nMOST = int(os.environ.get('MOST', 3))\n" + COUNTER.format(most=3).replace("< 3", "< MOST")
    (subject,) = run("rules grade", target=write(source), cluster=cluster.address).subjects
    assert (subject.verdict, codes(subject), subject.stats["grade"]) == (Verdict.REFUSED, ["cluster-differs"], None)


@pytest.mark.long
def test_a_difference_that_only_the_workers_see_is_inconclusive(cluster, monkeypatch):
    monkeypatch.setenv("ON_THE_CLIENT", "1")
    source = "import os\n\ndef fee(late: bool) -> bool:\n    return late{}\n"
    put({"old/fees.py": source.format(""), "new/fees.py": source.format(" and 'ON_THE_CLIENT' in os.environ")})
    (subject,) = run("diff", old="old", new="new", cluster=cluster.address, budget=60).subjects
    assert subject.verdict is Verdict.INCONCLUSIVE and "fees.fee" in note(subject, "cluster-differs").message


@pytest.mark.long
def test_a_diff_confirms_what_the_workers_found(cluster, monkeypatch):
    source = "def fee(late: bool, member: bool) -> int:\n    return 1 if late {} else 0\n"
    put({"old/fees.py": source.format(""), "new/fees.py": source.format("and not member")})
    monkeypatch.setattr("polygraph.changes.diff.experiments.campaign.Campaign.search", lambda *_: None)  # only here
    monkeypatch.setattr("polygraph.changes.diff.experiments.experiment.Experiment._aim", lambda _: None)
    monkeypatch.setattr("polygraph.functions.probe.feed.Feed.batch", lambda *_: [])
    (subject,) = run("diff", old="old", new="new", cluster=cluster.address, budget=60).subjects
    (change,) = subject.findings + subject.changes
    assert change.name == "fees.fee" and "fee(True, True)" in change.witness.code
    assert subject.stats["cluster_calls"] and "cluster-differs" not in codes(subject)


def test_a_missing_dependency_names_the_worker(cluster, monkeypatch, tmp_path):
    put({"lib/only_here.py": "", "app/pyproject.toml": "", "app/code.py": "import only_here\n" + ENDLESS})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"))
    report = run("probe", target="app/code.py", cluster=cluster.address, **QUICK)
    refusal = note(report.subjects[0], "import-error")
    assert report.verdict is Verdict.REFUSED and refusal.location.file == "app/code.py"
    assert "only_here" in refusal.message and "every worker" in refusal.remedy and sys.executable in refusal.remedy


def test_an_interruption_keeps_what_the_workers_had(cluster):
    put({"code.py": ENDLESS})
    monitor = on_progress(lambda monitor: setattr(monitor, "cancelled", True))
    (subject,) = run("probe", monitor, target="code.py", cluster=cluster.address, budget=100).subjects
    assert (subject.status, subject.verdict) == ("halted", Verdict.INCONCLUSIVE)
    deadline = time.monotonic() + 30
    while any("code.py" in files for _, _, files in os.walk(cluster.folder)):
        assert time.monotonic() < deadline, "the copy was not removed"
        time.sleep(0.05)


def test_a_task_that_is_not_portable_is_never_sent(cluster):
    with connect(cluster.address) as connected, pytest.raises(Fault, match="cannot be sent"):
        list(fanout.ClusterExecutor(connected, None).map(print, [dict(os.environ)], Monitor()))


def kill_the_busy(cluster):
    (name,) = (worker.name for worker in cluster.scheduler.workers.values() if worker.processing)
    cluster.kill(next(each for each in cluster.processes if str(each.pid) == name))


def test_a_killed_workers_task_is_run_again_and_with_none_left_is_inconclusive(cluster, hidden, monkeypatch):
    put({"code.py": SLEEPY})
    options = {"target": "code.py", "cluster": cluster.address}
    cluster.add(hidden=hidden)
    report = run("probe", on_progress(lambda _: kill_the_busy(cluster)), calls=600, **options)
    assert report.verdict is Verdict.CLEAN and "1 time" in note(report, "worker-lost").message

    monkeypatch.setattr(fanout, "REJOIN_SECONDS", 0.1)
    report = run("probe", on_progress(lambda _: kill_the_busy(cluster)), budget=100, **options)
    assert report.verdict is Verdict.INCONCLUSIVE and codes(report.subjects[0]) == ["cluster-lost"]


def test_a_project_past_the_limit_is_refused(tmp_path, monkeypatch):
    put({"big.bin": "x" * 2000})
    monkeypatch.setattr(cargo, "MOST_BYTES", 1000)
    with pytest.raises(Refusal, match=r"largest is big\.bin"):
        cargo.pack([tmp_path], lambda *_: True)


def test_links_are_kept_only_within_the_project(tmp_path):
    put({"app/real.py": "x = 1", "outside.py": "y = 2"})
    Path("app/in.py").symlink_to("real.py")
    Path("app/out.py").symlink_to("../outside.py")
    packed = cargo.pack([tmp_path / "app"], lambda *_: True)
    put({f"store/{digest}": content.decode() for digest, content in packed.contents.items()})
    cargo.unpack(packed.manifest, tmp_path / "store", tmp_path / "base")
    copy = Path(f"{tmp_path}/base{tmp_path}/app")
    assert (copy / "in.py").resolve() == copy / "real.py" and packed.withheld == [tmp_path / "app/out.py"]


@pytest.mark.parametrize("option", [{"python": "python3"}, {"model": "any"}, {"allow_write": (".",)}])
def test_options_that_mean_this_computer_are_refused(option):
    put({"code.py": ENDLESS})
    report = run("probe", target="code.py", cluster="127.0.0.1", **option)
    assert "cannot go with --cluster" in note(report, "bad-option").message
