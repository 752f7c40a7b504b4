"""Kernels are compiled once, and a cache that is damaged, stale or unwritable gives the same answers."""

from time import monotonic

import numpy as np
import pytest

from polygraph.core.errors import Fault
from polygraph.machines.tables import compiler, native
from polygraph.machines.tables.compile_time import compile_time

WEIGHT = 2


def weighed(value):
    return value * WEIGHT


def total(numbers, bounds) -> int:
    first, step = bounds
    result = 0
    for at in range(first, len(numbers), step):
        result -= weighed(numbers[at])
    return result


def in_a_new_process(step=1):
    compiler._inlined.cache_clear()
    return native.kernel(total)(np.arange(5, dtype=np.uint8), (1, step))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernel cache"))
    return tmp_path / "kernel cache"


def test_a_cached_kernel_is_used_until_it_is_damaged_or_its_meaning_changes(folder, monkeypatch):
    assert in_a_new_process() == -20
    spent = compile_time.seconds
    assert in_a_new_process() == -20
    with pytest.raises(Fault, match="total"):
        in_a_new_process(step=0)
    assert compile_time.seconds == spent

    (file,) = folder.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-100])
    assert in_a_new_process() == -20
    assert file.stat().st_size > len(whole) - 100

    monkeypatch.setitem(globals(), "WEIGHT", 3)
    assert in_a_new_process() == -30


def test_a_kernel_runs_where_nothing_can_be_written(folder):
    folder.write_text("a file, where the folder should be")
    assert in_a_new_process() == -20


def test_compiling_uses_none_of_the_time_limit(check, early_tables, monkeypatch):
    load = native._lay_out

    def after_an_hour_of_compiling(*arguments):
        monkeypatch.setattr(native, "_lay_out", load)
        monkeypatch.setattr("polygraph.machines.check.session.monotonic", lambda now=monotonic: now() + 3600)
        monkeypatch.setattr(compile_time, "seconds", compile_time.seconds + 3600)
        return load(*arguments)

    monkeypatch.setattr(native, "_lay_out", after_an_hour_of_compiling)
    subject = check("""
        class M(Machine):
            def __init__(self): self.dials = [0] * 5
            @action(i=range(5))
            def turn(self, i): self.dials[i] = (self.dials[i] + 1) % 4
            @invariant
            def small(self): return self.dials[0] < 4
    """)
    assert (subject.verdict, subject.stats["engine"]) == ("clean", "tables")
