import os
import subprocess
import sys
from pathlib import Path

import pytest

from polygraph.machines.corpus.windows import read_windows

SHOP = """
class Order:
    def __init__(self):
        self.status, self._total = "new", 0

    def pay(self, amount):
        if self.status != "new":
            raise ValueError("paid already")
        self.status, self._total = "paid", amount

    def notify(self, send):
        send()
"""
TESTS = """
import pytest
from shop import Order

@pytest.fixture
def paid():
    (order := Order()).pay(1)
    return order

@pytest.mark.parametrize("name", ["a/b", "a:b"])
def test_pay(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Order().pay(5)
    Order().notify(print)

def test_twice(paid):
    with pytest.raises(ValueError):
        paid.pay(2)

def test_nothing():
    pass
"""
RECORD = ["--polygraph-record", "shop:Order", "--polygraph-fields", "status,total=_total"]


def run_pytest(*arguments):
    Path("shop.py").write_text(SHOP)
    Path("test_shop.py").write_text(TESTS)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "CI"))}
    return subprocess.run([sys.executable, "-m", "pytest", "-q", *arguments], env=env, capture_output=True, text=True)


@pytest.mark.long
def test_each_test_gives_one_file_and_the_same_one_again_under_xdist():
    corpora = []
    for workers in ("0", "2"):
        done = run_pytest(*RECORD, "--polygraph-traces", "my traces", "-n", workers)
        assert "4 passed" in done.stdout and done.stdout.count("The argument `send`") == 1, done.stdout
        assert "recorded 4 windows of shop:Order from 3 tests in my traces, and left out 2 calls." in done.stdout
        corpora.append({file.name: file.read_text() for file in Path("my traces").iterdir()})
    assert corpora[0] == corpora[1] and len(corpora[0]) == 3
    *_, setup, refused = read_windows(Path("my traces"))
    assert (setup.data, setup.post) == ({"amount": 1}, {"status": "paid", "total": 1})
    assert refused.rejected == "ValueError: paid already" and "test_twice" in refused.file


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (RECORD[:2], "name both a class and its fields"),
        ([*RECORD, "--polygraph-actions", "pya"], "Did you mean `pay`?"),
        ([*RECORD, "--polygraph-record", "shop:Odrer", "-n", "1"], "has no attribute 'Odrer'"),
    ],
)
def test_a_wrong_option_fails_the_run_and_says_why(arguments, message):
    done = run_pytest(*arguments)
    output = done.stdout + done.stderr
    assert done.returncode and message in output and "INTERNALERROR" not in output, output
