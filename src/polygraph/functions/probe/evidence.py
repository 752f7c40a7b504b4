"""What a search's figures are worth, and the notes that say so."""

from collections.abc import Iterator
from typing import Any

from polygraph.core.display import plural
from polygraph.core.evidence import Location, Note, Verdict
from polygraph.functions.probe.oracles import CONVERSION
from polygraph.functions.probe.runner import Context, Manner, Runner
from polygraph.functions.probe.search import Search
from polygraph.functions.spec.specification import Specification
from polygraph.functions.spec.strength import one_case, weakness

_FEWEST_RETURNS, _LEAST_COVERAGE, _MOST_LINES = 30, 0.6, 8
_TO_COUNT = {
    "merely-huge": "If such values can occur, state their bound with --pre.",
    "misuse": "To count such crashes, say what valid input is with --pre; `--pre True` admits all.",
    "non-finite-input": "NaN counts once you state a condition that admits it.",
    "mixed-time-zones": "To count this, state a --pre about `tzinfo`.",
}


def figures(search: Search) -> dict[str, Any]:
    own, ground, counts = search.own_sites(), search.ground, search.counts
    return {
        "calls": ground.calls,
        "admissible": sum(counts[status] for status in "rxbf"),
        "returned": counts["r"],
        "refused": counts["x"],
        "blocked": counts["b"],
        "exhaustive": search.is_exhaustive,
        "branches": len(own),
        "branches_reached": len(own.keys() & ground.covered),
    }


class Notes:
    def __init__(self, context: Context, spec: Specification, search: Search) -> None:
        self._context, self._spec, self._search = context, spec, search
        signature = spec.function.signature
        self._here = (
            Location(spec.document.location(signature.line).file, signature.line) if signature.file else Location()
        )

    def _call(self, arguments: dict[str, Any]) -> str:
        text = self._context.language.show_call(self._spec.function, arguments)
        return text if len(text) <= 200 else text[:197] + "..."

    def about_the_search(self) -> Iterator[Note]:
        search, spec = self._search, self._spec
        if not search.triage.proofs:
            yield from self._thinness()
        for call in list(search.reasons["b"].values())[:1]:
            message = (
                f"The sandbox stopped {plural(search.counts['b'], 'call')}. {self._call(call.arguments)}: {call.why}."
            )
            yield Note(
                "blocked",
                message,
                self._here,
                f"To allow that, pass {call.flag}." if call.flag else "",
                Verdict.INCONCLUSIVE,
            )
        for proof in search.triage.unconfirmed.values():
            count = (
                f"in only {proof.certificate.repeats} of {proof.certificate.runs} further runs"
                if proof.certificate.sound
                else "not in a fresh worker"
            )
            how = proof.failure.message.rstrip(".")
            message = f"{self._call(proof.arguments)} failed in the search ({how}), but {count}."
            remedy = "It may depend on chance, or on state that earlier calls left behind."
            yield Note("unconfirmed", message, self._here, remedy, Verdict.INCONCLUSIVE)
        for excuse, call in search.triage.excused.items():
            assert call.failure
            message = f"Not counted, as {excuse.reason}: {self._call(call.arguments)}. {call.failure.message}"
            if call.failure.key not in search.triage.proofs:
                yield Note(excuse.code, message, remedy=_TO_COUNT[excuse.code])
        for proof in search.triage.proofs.values():
            if CONVERSION.search(proof.failure.message):
                message = f"{self._call(proof.arguments)} may be meant to raise {proof.failure.exception}."
                remedy = "If so, name that exception in the function's documentation, and it will not count."
                yield Note("may-be-meant", message, remedy=remedy)
                break
        for name, reason in spec.omitted.items():
            yield Note("parameter-omitted", f"`{name}` always had its default, since {reason}.")

    def _thinness(self) -> Iterator[Note]:
        search, stats = self._search, figures(self._search)
        unmet, refusals = (", ".join(f"`{why}`" for why in list(search.reasons[status])[:2]) for status in "ix")
        # A function that accepts few values, such as a lookup, has been seen whole once it has taken every branch.
        is_picky = stats["branches_reached"] == stats["branches"] and stats["refused"] > _FEWEST_RETURNS
        fewest = 1 if search.is_exhaustive or search.is_dry else _FEWEST_RETURNS // 3 if is_picky else _FEWEST_RETURNS
        if not stats["calls"]:
            yield Note(
                "nothing-ran",
                "No call finished within the budget.",
                self._here,
                "Raise --budget.",
                Verdict.INCONCLUSIVE,
            )
        elif not stats["admissible"]:
            message = f"None of {plural(stats['calls'], 'input')} met the preconditions, so the function never ran."
            message += f" Unmet: {unmet}."
            remedy = "Check that the preconditions can hold together, and that they fit the types."
            yield Note("nothing-admitted", message, self._here, remedy, Verdict.INCONCLUSIVE)
        elif stats["returned"] < fewest:
            message = f"The function returned on only {stats['returned']:,} of {plural(stats['calls'], 'input')}."
            message += f" It refused others with {refusals}." * bool(
                refusals
            ) + f" Others did not meet {unmet}." * bool(unmet)
            remedy = "Annotate its parameters, show a call in its documentation or a test, or raise --budget."
            yield Note("few-inputs", message, self._here, remedy, Verdict.UNDERPOWERED)
        else:
            yield from self._coverage()

    def _coverage(self) -> Iterator[Note]:
        document, own, covered = self._spec.document, self._search.own_sites(), self._search.ground.covered
        # Preconditions are meant to keep inputs away from a refusal.
        counted = {
            n: line
            for n, line in own.items()
            if n in covered or not document.line(line).lstrip().startswith(("raise ", "throw "))
        }
        missed = sorted({line for number, line in counted.items() if number not in covered})
        reached = len(counted.keys() & covered)
        if missed:
            is_thin = reached < _LEAST_COVERAGE * len(counted) and not self._search.is_exhaustive
            lines = ", ".join(map(str, missed[:_MOST_LINES])) + (", ..." if len(missed) > _MOST_LINES else "")
            message = (
                f"No input took {plural(len(counted) - reached, 'branch')} of {len(own)}, at line {lines}.".replace(
                    "branchs", "branches"
                )
            )
            remedy = "Show a call that does in its documentation or a test, or raise --budget." * is_thin
            verdict = Verdict.UNDERPOWERED if is_thin else Verdict.CLEAN
            yield Note("branch-never-taken", message, document.location(missed[0]), remedy, verdict)

    def about_the_postconditions(self, runner: Runner) -> Iterator[Note]:
        spec, language = self._spec, self._context.language
        if not any("result" in text for text in spec.conditions.post):
            return
        calls = runner.calls(self._search.passing(400), Manner(self._search.triage.manner.steps, detail=True))
        plain = [
            (c.arguments, c.result)
            for c in calls
            if c.status == "r" and not c.varies and '"$": "o' not in str(c.result).replace("'", '"')
        ]
        is_javascript = spec.grammar != "python"
        weak = weakness(
            plain, lambda inputs, results: runner.ask("judge", inputs=inputs, results=results), javascript=is_javascript
        )
        if weak is None:
            return
        right, wrong = (language.show(spec.function, each)[:200] for each in (weak.right, weak.wrong))
        call = self._call(weak.arguments)
        message = f"The postconditions pass wrong results: {call} is {right}, but {wrong} would pass too."
        if weak.stronger:
            remedy = f"`{weak.stronger}` held on {plural(len(plain), 'call')}, and rejects that. Add it if you mean it."
        else:
            given = {name: language.show(spec.function, v) for name, v in weak.arguments.items() if name != "self"}
            stronger = one_case(given, right, javascript=is_javascript)
            remedy = f"Relate `result` to the arguments, or at least fix one case: `{stronger}`."
        yield Note("weak-postcondition", message, remedy=remedy)
