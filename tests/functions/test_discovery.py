"""Planted rare faults must be found under every seed, and shrunk to the one smallest witness."""

import math
from pathlib import Path

import pytest

from polygraph.commands.probe import worker_setup
from polygraph.core.evidence import Certificate
from polygraph.core.monitor import Monitor
from polygraph.core.settings import ProbeSettings, Settings
from polygraph.functions.languages.contract import Conditions, Target
from polygraph.functions.probe.certify import Proof
from polygraph.functions.probe.search import Search
from polygraph.functions.run import Task, begin

SEEDS = range(6)
#: The parameters, when the function fails, the preconditions, and the witness.
PLANTED = {
    "a magic number": ("n: int", "n == 0x5EED_F00D", (), "f(1592651789)"),
    "behind arithmetic": ("n: int", "7 * n - 3 == 6_049_383", (), "f(864198)"),
    "a square": ("n: int", "n * n == 1_522_756", (), "f(1234)"),
    "a remainder": ("n: int", "n > 0 and n % 9973 == 4242", (), "f(4242)"),
    "two arguments that meet": ("a: int, b: int", "a > 500 and a - b == 321", (), "f(a=501, b=180)"),
    "one poisoned item": ("xs: list[int]", "len(xs) > 0 and 77_777 in xs", (), "f([77777])"),
    "a long list": ("xs: list[bool]", "len(xs) > 120", (), "f([False] * 121)"),
    "nested text": ("s: str", "s.startswith('GET ') and s.endswith('/admin')", (), "f('GET /admin')"),
    "a pattern": ("s: str", r"re.fullmatch(r'[A-Z]{2}-\d{3}!', s)", (), "f('AA-000!')"),
    "packed bytes": (
        "b: bytes",
        "len(b) > 3 and struct.unpack('>I', b[:4])[0] == 0xCAFEBABE",
        (),
        r"f(b'\xca\xfe\xba\xbe')",
    ),
    "a leap day": ("d: date", "(d.month, d.day) == (2, 29)", (), "f(dt.date(2000, 2, 29))"),
    "a narrow precondition": ("a: int, b: int", "a > 40_000", ("a + b == 123_457", "b > 0"), "f(a=40001, b=83456)"),
    "what only the solver reaches": ("a: int, b: int", "(a ^ 0x1234567) * 3 & 0xFFFFF == 0xABCDE + (b & 0)", (), None),
}


def first_witnesses(file, language, pre, seeds):
    bounds = ProbeSettings()
    setup = worker_setup(Settings(), bounds, None, None, False, (), False)
    task = Task(language, Target("f", file=Path(file).absolute()), setup, bounds, Conditions(pre=pre))
    with begin(task, Monitor()) as examination:
        examination.load(task.conditions)
        for seed in seeds:
            runner, spec = examination.runner.reload(), examination.spec
            search = Search(runner, spec, seed, lambda *case: Proof(*case, Certificate(True, True, True)))
            search.run(math.inf, 12_000, lambda proofs=search.triage.proofs: bool(proofs))
            found = [
                examination.context.language.show_call(spec.function, p.arguments)
                for p in search.triage.proofs.values()
            ]
            yield found[0] if found else None


@pytest.mark.parametrize("case", PLANTED)
def test_a_rare_fault_is_found_under_every_seed(save, case):
    parameters, fault, pre, witness = PLANTED[case]
    file = save(f"import re, struct\nfrom datetime import date\ndef f({parameters}):\n if {fault}:\n  return [][0]\n")
    found = set(first_witnesses(file, "python", pre, SEEDS if witness else SEEDS[:2]))
    assert found == {witness} if witness else None not in found


def test_the_same_search_serves_javascript(save):
    source = """
        /** @param {{id: number, tags: string[]}} order */
        export function f(order) {
          if (order.id * 3 === 2592594 && order.tags.includes("rush")) return order.missing.length;
        }
    """
    assert set(first_witnesses(save(source, "subject.mjs"), "javascript", (), SEEDS)) == {
        'f({ id: 864198, tags: ["rush"] })'
    }


def test_a_seed_and_a_count_fix_the_whole_search(probe):
    source = "def f(xs: list[str], n: int): return len(xs) // (n % 11 - len(xs))"
    first, again, other = (probe(source, seed=seed, calls=900) for seed in (3, 3, 4))
    counts = [[each.stats[name] for name in ("calls", "admissible", "returned")] for each in (first, again, other)]
    assert counts[0] == counts[1] != counts[2]
    assert counts[0][0] == 900
    assert first.findings == again.findings
