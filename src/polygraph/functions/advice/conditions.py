"""Tries suggested conditions in workers of their own, so that they leave no mark on the probe. They yield opinions."""

import shlex
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Literal

from polygraph.core.display import plural
from polygraph.core.errors import PolygraphError
from polygraph.core.evidence import Opinion
from polygraph.core.values import encode
from polygraph.execution.watchdog import Halt
from polygraph.functions.advice.questions import MOST_POST, MOST_PRE, Condition, Suggestions
from polygraph.functions.inputs.plain import fitted
from polygraph.functions.inputs.shape import MISFIT
from polygraph.functions.languages.contract import Arguments, Conditions
from polygraph.functions.probe.certify import certify
from polygraph.functions.probe.examination import Examination
from polygraph.functions.probe.findings import finding
from polygraph.functions.probe.oracles import Oracles
from polygraph.functions.probe.outcome import Call
from polygraph.functions.probe.runner import Runner
from polygraph.functions.probe.search import Search
from polygraph.functions.source import syntax
from polygraph.functions.spec.specification import Specification
from polygraph.llm.privacy import REDACTED

Outcome = tuple[Literal["observed", "refuted", "unexecuted"], str]
_SAMPLE, _CALLS, _SECONDS, _MOST_SECONDS, _LONGEST = 200, 3000, 1.5, 10.0, 400


class Hearing:
    def __init__(self, examination: Examination, model: str) -> None:
        self._examination, self._context, self._spec = examination, examination.context, examination.spec
        self._model, self._manner = model, replace(examination.search.triage.manner, detail=True)
        self._sample = [*examination.search.ground.seeds, *examination.search.passing(_SAMPLE)]
        #: The suggested preconditions that stand and can be met together. Postconditions are tried under them.
        self._assumed: list[str] = []

    def opinions(self, suggestions: Suggestions) -> Iterator[Opinion]:
        stated = self._spec.conditions
        sides = (
            ("precondition", self._pre, _new(suggestions.preconditions, stated.pre)[:MOST_PRE]),
            ("postcondition", self._post, _new(suggestions.postconditions, stated.post)[:MOST_POST]),
        )
        for kind, attempt, listed in sides:
            for text, why in listed:
                self._examination.show("opinions")
                try:
                    with Runner(self._context) as runner:
                        status, evidence = attempt(runner, text)
                except PolygraphError as error:
                    status, evidence = "unexecuted", error.message
                except Halt as halt:
                    if halt.args[0] == "interrupted":
                        raise
                    status, evidence = "unexecuted", "It took too long, or too much memory, to check."
                reason = f"The model's reason: {why}\n" * bool(why)
                yield Opinion(f"suggested {kind}", text, self._model, status, reason + evidence)

    def _load(self, runner: Runner, pre: list[str], post: list[str]) -> Specification:
        spec = copy(self._spec)
        spec.conditions = Conditions(pre=(*spec.conditions.pre, *pre), post=tuple(post))
        runner.load(spec.function, spec.conditions, {}, traced=True).ready()
        runner.deadline = monotonic() + _MOST_SECONDS
        return spec

    def _show(self, arguments: Arguments) -> str:
        return self._context.language.show_call(self._spec.function, arguments)[:_LONGEST]

    def _pre(self, runner: Runner, text: str) -> Outcome:
        self._load(runner, [*self._assumed, text], [])
        calls = runner.calls(self._sample, self._manner)
        if not (admitted := sum(call.status == "r" for call in calls)):
            return "unexecuted", _never("None of the inputs that the function returned on meets it", calls)
        self._load(runner, [text], [])
        lines = [f"It admits {admitted:,} of {plural(len(calls), 'input')} tried."]
        findings = self._examination.subject.findings
        for each, is_met in zip(
            findings, runner.ask("admit", inputs=[f.witness.arguments for f in findings]), strict=True
        ):
            if not is_met:
                lines.append(f"It would rule out {each.witness.call[:_LONGEST]}, but finding {each.id} stands.")
        lines.append(self._adoption([text], []))
        if (breach := self._project_call_against(runner)) is not None:
            return "refuted", "\n".join([f"The project's own call {self._show(breach)} does not meet it.", *lines])
        self._assumed.append(text)
        return "observed", "\n".join(lines)

    def _adoption(self, pre: list[str], post: list[str]) -> str:
        sides = (("--pre", pre), ("--post", post))
        flags = shlex.join(word for flag, texts in sides for text in texts for word in (flag, text))
        place = "docstring" if self._spec.grammar == "python" else "JSDoc"
        lines = " and ".join(f"`{flag[2:]}:`" for flag, texts in sides if texts)
        return f"To adopt it, use {lines} in the {place}, or probe {self._examination.subject.name} with:\n{flags}"

    def _project_call_against(self, runner: Runner) -> Arguments | None:
        """One from its documentation, tests or code, all of whose arguments are known, and on which it returns."""
        spec, shape = self._spec, self._examination.search.ground.shape
        written = ({name: encode(value) for name, value in call.items()} for call in spec.known_calls())
        adopted = (fitted(shape, call) for call in written if call.keys() == shape.fields.keys())
        given = [each for each in adopted if each is not MISFIT]
        unmet = [call.arguments for call in runner.calls(given, self._manner) if call.status == "i"]
        self._load(runner, [], [])
        return next((call.arguments for call in runner.calls(unmet, self._manner) if call.status == "r"), None)

    def _post(self, runner: Runner, text: str) -> Outcome:
        spec, settings = self._load(runner, self._assumed, [text]), self._context.settings
        node = syntax.expression(text, spec.grammar)
        if node and not {"result", "self", "this"} & {syntax.text(each) for each in syntax.walk(node)}:
            return "unexecuted", "It says nothing about the result."
        calls = runner.calls(self._sample, self._manner)
        if not any(call.status == "r" for call in calls):
            return "unexecuted", _never("It held on none of the inputs tried, so it is probably mistaken", calls)
        prove = partial(certify, self._context, spec, Oracles(spec))
        search = Search(runner, spec, settings.seed, prove, self._examination.search.ground.shape)
        search.triage.is_known = lambda _, failure: failure.kind != "postcondition"
        search.sow(self._sample)
        search.run(_MOST_SECONDS if settings.calls else _SECONDS, _CALLS, lambda: bool(search.triage.proofs))
        adoption = self._adoption(self._assumed, [text])
        for proof in search.triage.proofs.values():
            breach = finding(self._context, spec, proof, [])
            return "refuted", f"Breached by {self._show(proof.arguments)}. {breach.message}\n{adoption}"
        if search.triage.unconfirmed or not search.counts["r"]:
            return "unexecuted", "It is undecided: it did not give the same answer when it was run again."
        doubted = any(call.failure and call.failure.kind == "postcondition" for call in search.triage.excused.values())
        aside = " It failed only on huge or non-finite values." * doubted
        under = ", under the suggested preconditions" * bool(self._assumed)
        return "observed", f"It held on {plural(search.counts['r'], 'call')}{under}.{aside}\n{adoption}"


def _new(conditions: list[Condition], stated: tuple[str, ...]) -> list[tuple[str, str]]:
    """Those that are not stated already, and that can be pasted into a command as they are shown."""
    found = {each.expression.strip(): " ".join(each.why.split())[:_LONGEST] for each in conditions}
    return [
        (text, why)
        for text, why in found.items()
        if 0 < len(text) <= _LONGEST and text.isprintable() and REDACTED not in text and text not in stated
    ]


def _never(ruling: str, calls: list[Call]) -> str:
    if blocked := next((call for call in calls if call.status == "b"), None):
        return f"The sandbox stopped it: {blocked.why}."
    broken = next((call.failure for call in calls if call.failure and call.failure.kind == "postcondition"), None)
    return f"{ruling}." + (f" {broken.message}" if broken else "")
