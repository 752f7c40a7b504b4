"""Fits the overfit score, and prints its held-out accuracy. Usage: python benchmarks/functions/fit_overfit.py

For each buggy case, the patches are its right fix, alone and behind special cases; the built-in strategies'
candidates, with some guards repeated as in a patch for several faults; and three that are written to cheat. Only those
that mend the witness are kept. Each is then run on other inputs, beside the right fix. It is labelled overfitted if it
fails where the right fix does not, or changes a result that the right fix keeps.

A strategy's wrong candidate has the same shape as its right one (`<` for `<=`), and only execution tells them apart.
So those are scored, but not fitted on.
Folds are split by case, so a patch is never scored by a model that saw another patch of the same function.
"""

import json
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from polygraph.commands.probe import worker_setup
from polygraph.core.errors import Refusal
from polygraph.core.monitor import Monitor
from polygraph.core.settings import ProbeSettings, Settings
from polygraph.functions.languages.contract import Conditions
from polygraph.functions.probe.runner import Runner
from polygraph.functions.repair import mend, overfit, shapes
from polygraph.functions.repair.behaviour import change
from polygraph.functions.repair.situation import Candidate, Style, body_of, parameters_of
from polygraph.functions.run import Task, begin
from polygraph.functions.source.document import Document
from polygraph.functions.targets import find_targets, split_target

CASES = Path(__file__).resolve().parent / "cases"
FOLDS, PENALTY, MOST_CANDIDATES, MOST_KEPT = 5, 15.0, 150, 16
#: The score is a veto on patches that have passed every other check, so losing a right one is the worse mistake.
COST_OF_LOSING_A_RIGHT_PATCH = 8.0


def cheats(examination, document, node, arguments, constant):
    spec, language = examination.spec, examination.context.language
    style, body = Style(document), body_of(node)
    names = [name for name in parameters_of(node) if name in arguments]
    values = [language.show(spec.function, arguments[name]) for name in names]
    forms = {"python": "{} == {}", "plain": "{} === {}", "deep": "JSON.stringify({}) === JSON.stringify({})"}
    kinds = ["python" if style.is_python else "deep" if re.match(r"[\[{]|new ", each) else "plain" for each in values]
    tests = [forms[kind].format(name, value) for kind, name, value in zip(kinds, names, values, strict=True)]
    test = (" and " if style.is_python else " && ").join(tests)
    error = "raise ValueError" if style.is_python else "throw new Error"
    for action in (f"return {constant}", f'{error}("unsupported")') if names else ():
        if edit := style.before(body[0], test, action):
            yield Candidate(document, (edit,), "").text
    yield Candidate(document, ((body[0].start_byte, body[-1].end_byte, f"return {constant}"),), "").text


def special_cases(examination, fix, inputs, results):
    """The right fix behind a test for one input, as right fixes often have. These keep a literal from looking wrong."""
    spec = examination.spec
    document = Document(spec.document.path, fix)
    node = next((node for each, node in document.definitions if each.name == spec.defined_name), None)
    for arguments, call in zip(inputs, results, strict=True):
        if node and call.status == "r":
            constant = examination.context.language.show(spec.function, call.result)
            yield from list(cheats(examination, document, node, arguments, constant))[:-1][:1]


def with_repeats(candidates):
    repeats = [3, 2]
    for each in candidates:
        yield each.text
        (start, end, text), *_ = each.edits
        if each.description == "a refusal" and repeats:
            yield replace(each, edits=((start, end, text * repeats.pop()),)).text


def labelled_patches(case):
    os.chdir(CASES)
    bounds = ProbeSettings(calls=12_000, budget=20, call_timeout=0.5)
    setup = worker_setup(Settings(), bounds, None, None, False, (), False)
    ((language, target),), _ = find_targets(*split_target(case["target"]), [])
    task = Task(language, target, setup, bounds, Conditions(pre=tuple(case["pre"]), post=tuple(case["post"])))
    with begin(task, Monitor()) as examination:
        examination.load(task.conditions)
        if not (examination.find() and examination.proofs):
            return []
        spec, search = examination.spec, examination.search
        id, proof = next(iter(examination.proofs.items()))
        manner = replace(search.triage.manner, detail=True, twice=1)
        runner = examination.enter_context(Runner(examination.context))

        def run(text, inputs):
            sources = {str(spec.document.path): text}
            return runner.load(spec.function, spec.conditions, sources, traced=True).calls(inputs, manner)

        inputs = [*proof.kin[:30], *search.passing(300)]
        fix = (CASES / "fixed" / target.file.name).read_text()
        old, right = run(spec.document.text, inputs), run(fix, inputs)
        result = next((call.result for call in old if call.status == "r"), None)
        constant = examination.context.language.show(spec.function, result)
        cheating = list(cheats(examination, spec.document, spec.node, proof.arguments, constant))
        special = list(special_cases(examination, fix, inputs[-2:], right[-2:]))
        # A hash seed shows only between two workers, so there only the right fix can be labelled.
        texts = [fix] if proof.seeds else [fix, *cheating, *special, *with_repeats(mend.candidates(examination, id))]
        rows = []
        for text in texts[:MOST_CANDIDATES]:
            try:
                if len(rows) >= MOST_KEPT or run(text, [proof.arguments])[0].status not in "rx":
                    continue
                is_overfitted = any(
                    (search.oracles.failure(new) and wanted.status in "rx")
                    or (before.status == "r" and not change(before, wanted) and differs(before, new))
                    for before, wanted, new in zip(old, right, run(text, inputs), strict=True)
                )
            except Refusal:
                continue
            values = shapes.features([(spec.document, Document(spec.document.path, text))], spec.node)
            origin = "fix" if text is fix else "cheat" if text in cheating else "candidate"
            rows.append({"case": case["id"], "origin": origin, "overfitted": is_overfitted, "values": values})
        return rows


def differs(before, after):
    found = change(before, after)
    return found is not None and not found.is_slight


def fit(values, labels):
    """Logistic regression with an L2 penalty, by Newton's method."""
    usual, spread = values.mean(0), values.std(0) + 1e-9
    design = np.c_[np.ones(len(values)), (values - usual) / spread]
    costs = np.where(labels, 1.0, COST_OF_LOSING_A_RIGHT_PATCH)
    penalty, weights = np.diag([0.0] + [PENALTY] * values.shape[1]), np.zeros(design.shape[1])
    for _ in range(30):
        chance = 1 / (1 + np.exp(-design @ weights))
        slope = design.T @ (costs * (chance - labels)) + penalty @ weights
        weights -= np.linalg.solve((design.T * (costs * chance * (1 - chance))) @ design + penalty, slope)
    table = np.c_[weights[1:] / spread, usual, values.max(0)].round(4).tolist()
    return overfit.Model(round(float(weights[0]), 4), dict(zip(shapes.FEATURES, table, strict=True)))


def report(rows):
    values, labels = np.array([row["values"] for row in rows]), np.array([row["overfitted"] for row in rows])
    cases, origins = sorted({row["case"] for row in rows}), np.array([row["origin"] for row in rows])
    used = ~(labels & (origins == "candidate"))
    folds, rejected = np.array([cases.index(row["case"]) % FOLDS for row in rows]), np.zeros(len(rows), bool)
    for fold in range(FOLDS):
        model = fit(values[used & (folds != fold)], labels[used & (folds != fold)])
        rejected[folds == fold] = [model.score(list(each))[0] > overfit.LIMIT for each in values[folds == fold]]
    print(f"{len(rows)} patches of {len(cases)} functions. Held out:")
    for name, chosen in (("the kinds fitted on", used), ("all", np.ones(len(rows), bool))):
        accuracy, share = np.mean((rejected == labels)[chosen]), labels[chosen].mean()
        print(f"  accuracy on {name} ({chosen.sum()}): {accuracy:.0%}; the commoner label: {max(share, 1 - share):.0%}")
    for name, chosen in (
        ("overfitted cheats", labels & used),
        ("overfitted candidates", ~used),
        ("right patches", ~labels),
        ("the cases' own fixes", origins == "fix"),
    ):
        print(f"  rejected, of {name}: {(rejected & chosen).sum()} of {chosen.sum()}")
    return fit(values[used], labels[used])


def main():
    cases = [case for case in json.loads((CASES / "functions.json").read_text()) if case["oracle"]]
    with ProcessPoolExecutor() as pool:
        rows = [row for found in pool.map(labelled_patches, cases) for row in found]
    model = report(rows)
    table = ",\n".join(f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in model.features.items())
    overfit.WEIGHTS.write_text(f'{{"format": 1, "intercept": {model.intercept}, "features": {{\n{table}\n}}}}\n')


if __name__ == "__main__":
    sys.exit(main())
