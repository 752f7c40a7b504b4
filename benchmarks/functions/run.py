"""Polygraph, Hypothesis and CrossHair side by side. Fails if Polygraph gives no answer, but never for a miss.

The peers get what a competent user would give them (see peers/):

- The same types, `Annotated` bounds, and conditions from the manifest and docstrings. They are told the types of
  functions without annotations. A method's object comes from its constructor and a list of earlier calls.
- Hypothesis's strategies hold the preconditions' simple facts: bounds on values, lengths, items, fields, years and
  indexes; two decimal places; sorted order; printable or ASCII text. The rest is filtered. Health checks are off.
- CrossHair gets the conditions as a contract. Each path that it ends is run again on real values, which decide.
  This lets it see hangs and nondeterminism, but it follows about a quarter fewer paths than under a bare contract.
- The same oracles. A `raise`, an `assert` or a documented exception is no crash. NaN in, NaN out is allowed, and so are
  overflow and slowness on numbers above 10**11. A call may take half a second. Results are compared over two calls, and
  for up to 500 inputs under a second hash seed, unless the module uses a clock or randomness.
- The same search time for each function. Start-up and the second hash seed are free, and a peer need not shrink.

A peer has found a bug if any oracle fails; Polygraph must name the labelled one. Speed is measured on samples.py, with
plain tests that have none of the above. Needs Linux or macOS.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass

from corpus import Case, read_cases
from tools import (
    NoAnswerError,
    Outcome,
    approves_right_fix,
    calls_a_second,
    peers_python,
    search,
    seconds_to_first_finding,
)

from polygraph.core.resources import cores

TOOLS = ("Polygraph", "Hypothesis", "CrossHair")
ORACLES = ("crash", "timeout", "nan", "postcondition", "determinism")


@dataclass(frozen=True)
class Result:
    case: Case
    outcomes: dict[str, Outcome]
    fix_approved: bool

    def reports(self, tool: str) -> bool:
        """The bug, or on a correct function a false alarm."""
        kinds = self.outcomes[tool].kinds
        return self.case.oracle in kinds if tool == "Polygraph" and self.case.oracle else bool(kinds)


def row(label: str, *cells: str) -> None:
    print((f"{label:<34}" + "".join(f"{cell:<20}" for cell in cells)).rstrip(), flush=True)


def ratio(figures: dict[str, float], tool: str) -> str:
    return f" ({figures[tool] / figures['Polygraph']:.3g}x)" if tool != "Polygraph" and figures.get("Polygraph") else ""


def compare_speed(label: str, form: str, measure: Callable[[str], float], tools: list[str], repeats: int) -> None:
    """Tools take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [{tool: measure(tool) for tool in tools} for _ in range(repeats)]
    medians = {tool: statistics.median(figures[tool] for figures in rounds) for tool in tools}
    row(label, *(format(medians[tool], form) + ratio(medians, tool) for tool in tools))


def speed(tools: list[str], budget: float, repeats: int) -> None:
    row("", *tools)
    if concrete := [tool for tool in tools if tool != "CrossHair"]:
        compare_speed("calls a second", ",.0f", lambda tool: calls_a_second(tool, budget), concrete, repeats)
    for tool in tools:
        seconds_to_first_finding(tool)  # so that bytecode is cached
    compare_speed("seconds to the first finding", ".2f", seconds_to_first_finding, tools, repeats)


def run_case(case: Case, tools: list[str], budget: float) -> Result:
    outcomes = {tool: search(tool, case, budget) for tool in tools if case.is_python or tool == "Polygraph"}
    problems = [f"{tool}: {outcome.problem}" for tool, outcome in outcomes.items() if outcome.problem]
    approved, remarks = False, []
    if case.oracle and "Polygraph" in tools:
        try:
            approved = approves_right_fix(case, budget)
        except NoAnswerError as error:
            problems.append(f"Polygraph, given the right fix: {error}")
        remarks = ["repaired"] * outcomes["Polygraph"].repaired + ["right fix not approved"] * (not approved)
    result = Result(case, outcomes, approved)
    words = ("missed", "found") if case.oracle else ("clean", "FALSE ALARM")
    cells = ["no answer" if outcome.problem else words[result.reports(tool)] for tool, outcome in outcomes.items()]
    row(case.id, *cells, *[""] * (len(tools) - len(cells)), ", ".join(remarks))
    for problem in problems:
        print(f"  {problem}")
    return result


def count(label: str, results: list[Result], tools: list[str]) -> None:
    if results:
        counts = {tool: sum(result.reports(tool) for result in results) for tool in tools}
        row(f"{label}, of {len(results)}", *(f"{counts[tool]}{ratio(counts, tool)}" for tool in tools))


def summarise(language: str, results: list[Result], tools: list[str]) -> None:
    if not results:
        return
    print()
    row(language, *tools)
    buggy = [result for result in results if result.case.oracle]
    count("bugs found", buggy, tools)
    for oracle in ORACLES:
        count(f"  {oracle}", [result for result in buggy if result.case.oracle == oracle], tools)
    count("false alarms", [result for result in results if not result.case.oracle], tools)
    unanswered = [sum(bool(result.outcomes[tool].problem) for result in results) for tool in tools]
    if any(unanswered):
        row("no answer", *map(str, unanswered))
    if buggy and "Polygraph" in tools:
        repaired = sum(result.outcomes["Polygraph"].repaired for result in buggy)
        approved = sum(result.fix_approved for result in buggy)
        for label, number in (("confirmed and repaired", repaired), ("right fixes approved", approved)):
            row(f"{label}, of {len(buggy)}", f"{number} ({number / len(buggy):.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ids", nargs="*", help="run only the cases whose ids begin so; `speed` is the two timings")
    parser.add_argument("--budget", type=float, default=5, help="seconds of search for each function (default 5)")
    parser.add_argument("--only", action="append", choices=[tool.lower() for tool in TOOLS], help="repeatable")
    parser.add_argument("--repeats", type=int, default=3, help="report the median of so many timings (default 3)")
    options = parser.parse_args()
    cases = read_cases()
    if unknown := [start for start in options.ids if not any(name.startswith(start) for name in [*cases, "speed"])]:
        parser.error(f"no such case: {', '.join(unknown)}")
    if not options.budget > 0 or options.repeats < 1:
        parser.error("--budget and --repeats must be above 0")
    tools = [tool for tool in TOOLS if not options.only or tool.lower() in options.only]
    if tools != ["Polygraph"]:
        peers_python()
    starts = tuple(options.ids or [""])
    print(f"{options.budget:g} s of search each, on {cores()} cores. Ratios are the peer's over Polygraph's.")
    if "speed".startswith(starts):
        print()
        try:
            speed(tools, options.budget, options.repeats)
        except NoAnswerError as error:
            sys.exit(f"Speed could not be measured: {error}")
    chosen = [
        case for case in cases.values() if case.id.startswith(starts) and (case.is_python or "Polygraph" in tools)
    ]
    if chosen:
        print()
        row("case", *tools)
    results = [run_case(case, tools, options.budget) for case in chosen]
    summarise("Python", [result for result in results if result.case.is_python], tools)
    summarise("TypeScript and JavaScript", [result for result in results if not result.case.is_python], ["Polygraph"])
    if "Polygraph" in tools and any(result.outcomes["Polygraph"].problem for result in results):
        sys.exit("Polygraph gave no answer on some cases.")


if __name__ == "__main__":
    main()
