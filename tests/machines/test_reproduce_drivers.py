"""Drivers that fail, vary, outstay their time or are confined."""

import json
import os
from pathlib import Path

import pytest
from helpers import codes, found, note
from machines.reproducing import COUNTER, findings_of, play, reproduce, save, variant

from polygraph.commands import COMMANDS
from polygraph.core.monitor import Monitor
from polygraph.execution.sandbox import Sandbox, strongest_level


@pytest.fixture
def counter(write):
    return write(COUNTER)


def test_a_driver_that_fails_or_varies_gives_no_finding(counter):
    findings = findings_of(counter)
    for trouble, said in [
        ("raise KeyError(action)", "apply() raised KeyError: 'add'"),
        ("while True: pass", "apply() did not return within 0.2 s"),
        ("__import__('os')._exit(7)", "the process exited (7)"),
        ("return {'effects': 3}", "apply() returned {'effects': 3}"),
    ]:
        result = play(counter, findings, variant(('print("noise")', trouble)), seconds=0.2)["small"]
        assert (result.status, said in result.message) == ("driver-failed", True), result.message
    renamed = play(counter, findings, variant(("return state\n", 'return {"count": 0}\n')))["small"]
    assert (renamed.status, renamed.remedy) == ("driver-failed", "Use the machine's names: n, open.")
    remembering = "state.update(n=-9 * __import__('os').path.exists('ran'), open=True); open('ran', 'w').close()"
    assert play(counter, findings, variant(("state.update(n=0, open=True)", remembering)))["small"].status == "varies"


def test_a_driver_is_stopped_with_all_that_it_started(counter):
    starting = """import subprocess
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        open("children", "a").write(f"{child.pid} ")
        state.update("""
    stopping = "def stop():\n        open('stops', 'a').write('x')\n        raise OSError('busy')\n\n    def observe"
    subject = reproduce(counter, variant(("state.update(", starting), ("def observe", stopping)))
    assert (found(subject), Path("stops").read_text()) == ({("invariant", "small"): 2}, "xx")
    assert "stop() raised OSError: busy" in note(subject, "driver-failed").message
    for child in Path("children").read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(child), 0)


def test_a_sandbox_keeps_a_driver_from_writing(counter):
    careless = "try: open('evidence', 'w')\n        except BaseException: pass"
    driver, sandbox = variant(('print("noise")', careless)), Sandbox(strongest_level())
    findings = findings_of(counter)
    result = play(counter, findings, driver, sandbox=sandbox)["small"]
    assert (result.status, "--allow-write" in result.remedy) == ("driver-failed", True)
    assert not Path("evidence").exists()
    assert play(counter, findings, variant(), sandbox=sandbox)["small"].status == "reproduced"


def test_an_interruption_still_stops_the_driver(counter):
    waiting = "open('waiting', 'w').close(); __import__('time').sleep(600)"
    stopping = "def stop():\n        open('stopped', 'w').close()\n\n    def observe"
    monitor = Monitor()
    monitor.show = lambda _: setattr(monitor, "cancelled", os.path.exists("waiting"))
    driver = variant(('print("noise")', waiting), ("def observe", stopping))
    report = COMMANDS["reproduce"].run(monitor, target=counter, driver=driver, conformance=True, driver_timeout=600.0)
    assert (report.verdict, codes(report.subjects[0])) == ("inconclusive", ["interrupted"])
    assert os.path.exists("stopped")


def test_a_bad_driver_or_option_is_refused(counter):
    def refusal(driver, **options):
        report = COMMANDS["reproduce"].run(Monitor(), target=counter, driver=driver, **options)
        (only,) = [*report.notes, *(each for subject in report.subjects for each in subject.notes)]
        assert report.verdict == "refused"
        return only.code

    assert refusal(None) == "bad-option"
    assert refusal("absent.py") == "missing-file"
    assert refusal(save("driver.rb", "")) == "bad-driver"
    assert refusal(save("half.py", "def observe(): ...")) == "bad-driver"
    assert refusal(save("broken.py", "def (")) == "syntax-error"
    assert refusal(variant(), conformance=True, finding="x") == refusal(variant(), driver_timeout=0.0) == "bad-option"
    assert refusal(variant(), report=save("r.json", "[")) == "bad-report"
    other = {"format": 1, "subjects": [{"name": "other.py::Other", "findings": []}]}
    assert refusal(variant(), report=save("r.json", json.dumps(other))) == "bad-report"
