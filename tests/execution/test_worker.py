import sys
from collections import deque
from decimal import Decimal

import pytest
from interpreters import old_python
from workers import python_worker, run

from polygraph.core.errors import Refusal
from polygraph.core.values import Foreign, decode, decode_tree, encode
from polygraph.execution.sandbox import Sandbox

both_pythons = pytest.mark.parametrize("old", [False, True])


def test_python_3_9_serves_functions_and_refuses_machines():
    code = """
        import collections, datetime, enum
        from polygraph.core import files, resources, values
        from polygraph.execution.entropy import entropy
        entropy.install()
        pair = collections.namedtuple("Pair", "a b")({1: {2}}, len)
        encoded = values.encode([pair, {(1,): datetime.datetime.utcnow().date()}])
        result = [values.encode(values.decode(encoded)) == encoded, entropy.reads > 0, sys.version_info[1]]
    """
    with python_worker(Sandbox("bubblewrap"), old_python()) as worker:
        assert run(worker, code) == [True, True, 9]
        assert run(worker, "from polygraph import Machine")["error"] == "ImportError"
    machines = python_worker(None, old_python(), "polygraph.machines.service.service:Service")
    with machines, pytest.raises(Refusal, match=r"CPython 3\.11\+ is needed"):
        run(machines, "")


def test_the_public_names_load_only_when_asked_for():
    with python_worker(Sandbox("hook")) as worker:
        assert run(worker, "result = 'polygraph.machines' in sys.modules") is False
        assert run(worker, "from polygraph import *; result = Machine.__name__") == "Machine"


@both_pythons
def test_skipped_sleeps_move_the_clock_and_are_not_reads(old):
    code = """
        from polygraph.execution.entropy import entropy, stopwatch
        entropy.skip_sleeps()
        import asyncio

        async def waits():
            late = asyncio.ensure_future(asyncio.sleep(7200, "late"))
            try:
                await asyncio.wait_for(asyncio.sleep(9000), 3600)
            except asyncio.TimeoutError:
                return [late.done(), await late]

        async def asks():
            asyncio.get_running_loop().time()

        start, real, reads = time.time(), stopwatch(), entropy.reads
        time.sleep(3600)
        result = [asyncio.run(waits()), entropy.reads - reads]
        asyncio.run(asks())
        result += [entropy.reads - reads, round((time.time() - start) / 3600), round((stopwatch() - real) / 3600)]
    """
    with python_worker(Sandbox("hook"), old_python() if old else sys.executable) as worker:
        assert run(worker, code) == [[False, "late"], 0, 1, 3, 0]
        threaded = "import asyncio\nasync def f(): return await asyncio.wait_for(asyncio.to_thread(abs, -1), 10**7)\n"
        assert run(worker, threaded + "result = asyncio.run(f())") == 1
        for length, error in [("-1", "ValueError"), ("'1'", "TypeError"), ("1e300", "OverflowError")]:
            assert run(worker, f"time.sleep({length})")["error"] == error


@pytest.mark.parametrize("tag", ["call", "function", "bigint", "map", "iterator"])
def test_values_that_only_a_worker_can_build_are_inert_elsewhere(tag):
    assert type(value := decode({"$": tag, "items": [1]})) is Foreign
    assert encode(value) == {"$": tag, "items": [1]}


def test_a_tree_decodes_to_new_containers_and_asks_for_what_needs_code():

    value = [[1], {"a": [True]}, {(1, 2): {b"x"}}, deque([-0.0], 2), frozenset([2**80]), Decimal("1.10"), range(2)]
    encoded = encode(value)
    decoded = decode_tree(encoded, None)
    assert repr(decoded) == repr(value)
    decoded[0].clear(), decoded[1]["a"].clear()
    assert encoded == encode(value)
    made = [{"$": tag} for tag in ("call", "enum", "function")]
    nested = {"$": "iterator", "items": [{"$": "tuple", "items": made}]}
    assert next(decode_tree(nested, lambda part: part["$"])) == ("call", "enum", "function")
