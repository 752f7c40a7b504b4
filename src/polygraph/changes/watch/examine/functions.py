"""Probes the functions that a turn changed or added, and keeps the witnesses that the old code did not fail."""

import re
from collections.abc import Iterator
from dataclasses import replace

from polygraph.changes.diff.edits.survey import Key
from polygraph.changes.watch.examine import remarks
from polygraph.changes.watch.examine.intent import Intent
from polygraph.changes.watch.examine.site import NEW, OLD, Result, Site
from polygraph.core.errors import PolygraphError, Refusal
from polygraph.core.evidence import CallFinding, FunctionSubject, Note, Verdict
from polygraph.core.settings import overridden
from polygraph.execution.watchdog import Halt
from polygraph.functions.languages.contract import Conditions, Target
from polygraph.functions.probe.oracles import CONVERSION
from polygraph.functions.probe.runner import Manner, Runner
from polygraph.functions.probe.seeds import certify_seeds
from polygraph.functions.run import Task, begin, probe_function, with_past
from polygraph.functions.targets import find_targets, language_for

_CALLS, _LEAST_SECONDS = 1500, 0.5
_NAME = re.compile(r"(?<![.\w])[^\W\d]\w*")


def changed_functions(site: Site) -> list[Key]:
    """The public ones, since a private one may trust its callers. It is run through them."""
    edits, found = site.edits, []
    for file in (each.name for each in edits.with_role("source") if each.name in edits.names[NEW]):
        changed = {name for (home, name), exposure in edits.exposed.items() if home == file and not exposure.distance}
        try:
            targets, _ = find_targets(site.trees[NEW] / file, None, None, [])
        except Refusal:  # the comparison says what cannot be loaded
            continue
        found += [(file, target.name) for _, target in targets if target.name in changed and target.name != "main"]
    return sorted(found, key=lambda key: _existed(site, key))


def out_of_reach(site: Site, called: set[Key]) -> list[str]:
    """The new functions that none of those called can reach, and the new files that do not parse."""
    edits = site.edits
    reached = {cause for key in called & edits.exposed.keys() for cause in edits.exposed[key].causes}
    added = [each for each in edits.hunks if each.is_whole and each.nodes[NEW] and each.owner and each not in reached]
    files = (each.name for each in edits.with_role("source") if not any(key[0] == each.name for key in called))
    broken = [file for file in files if edits.documents[str(site.trees[NEW] / file)].root.has_error]
    return [*broken, *(f"{each.file}::{each.owner}" for each in added if each.file not in broken)]


def _existed(site: Site, key: Key) -> bool:
    return any(each.name == key[1] for each, _ in site.edits.documents[str(site.trees[OLD] / key[0])].definitions)


def probe_changes(site: Site, intent: Intent, keys: list[Key]) -> Result:
    result = Result()
    for at, key in enumerate(keys):
        if not site.seconds_left:
            note = Note("not-examined", f"No time was left to probe {key[1]}.", remedy="Raise `budget` in [watch].")
            result.subjects.append(FunctionSubject("::".join(key), notes=[replace(note, verdict=Verdict.INCONCLUSIVE)]))
            continue
        seconds = max(site.seconds_left / min(len(keys) - at, 4), _LEAST_SECONDS)
        (task,) = with_past([_task(site, NEW, key, seconds)], site.turn.project, site.trees[NEW])
        subject = probe_function(task, site.monitor)
        found, subject.findings = subject.findings, []
        for finding in found:
            if before := _old_outcome(site, intent, key, finding, subject):
                subject.findings.append(finding)
                result.remarks.append(remarks.of_call(finding, before, [key[0]]))
            else:
                message = f"Not counted, as it may be old or meant: {finding.witness.call}. {finding.message}"
                subject.notes.append(Note("not-new", message, finding.location))
        subject.status = subject.status if subject.findings or subject.status == "halted" else "unconfirmed"
        result.subjects.append(subject)
    return result


def _task(site: Site, side: int, key: Key, seconds: float) -> Task:
    file = site.trees[side] / key[0]
    bounds = overridden(site.settings.probe, budget=seconds, calls=_CALLS, repair_budget=0)
    return Task(language_for(file) or "", Target(key[1], file=file), site.setups[side], bounds, Conditions())


def _old_outcome(site: Site, intent: Intent, key: Key, finding: CallFinding, subject: FunctionSubject) -> str:
    """What the old code did with the witness, in words; nothing unless the failure is surely new."""
    exception = finding.witness.exception
    if exception and intent.wants_failure(exception):
        return ""
    if not _existed(site, key):
        # Letting `int("x")` refuse bad text is a common way to validate.
        is_refusal = CONVERSION.search(finding.message) and subject.stats.get("returned")
        return "the function is new" * (not is_refusal and _is_in_new_code(site, finding, subject))
    try:
        with begin(_task(site, OLD, key, _LEAST_SECONDS), site.monitor) as old:
            old.load(Conditions())
            spec, given = old.spec, finding.witness.arguments
            parameters = spec.function.signature.parameters
            arguments = {name: given[name] for name in ("self", *(each.name for each in parameters)) if name in given}
            if any(each.name not in given and not each.optional for each in parameters):
                return "it took other parameters" * _is_in_new_code(site, finding, subject)
            if len(set(finding.witness.seeds)) > 1 and certify_seeds(old.context, spec, arguments).holds:
                return ""
            with Runner(old.context).load(spec.function, spec.conditions, {}, traced=False) as runner:
                (call,) = runner.calls([arguments], Manner(twice=1, detail=True))
    except (PolygraphError, Halt):
        return ""
    if call.failure or call.status not in "rxi" or call.why.startswith("building"):
        return ""
    if call.status == "r":
        return "returned"
    return "" if intent.wants_failure(exception or "-", was_refused=True) else f"refused it ({call.why})"


def _is_in_new_code(site: Site, finding: CallFinding, subject: FunctionSubject) -> bool:
    """False for a fault that was only moved, renamed, extracted or called from a new place."""
    if not subject.stats.get("returned") and finding.kind == "crash" and finding.witness.exception == "NameError":
        return True
    place = finding.location.file or "", finding.location.line or 0
    hunks = [each for each in site.edits.hunks if each.file == place[0]]
    if not any(n.start_point[0] < place[1] <= n.end_point[0] + 1 for each in hunks for n in each.nodes[NEW]):
        return False
    return _outline(finding.location.source) not in set(map(_outline, _lines_removed(site)))


def _lines_removed(site: Site) -> Iterator[str]:
    for hunk in site.edits.hunks:
        for node in hunk.nodes[OLD]:
            yield from hunk.documents[OLD].lines[node.start_point[0] : node.end_point[0] + 1]


def _outline(line: str) -> str:
    """The same for a line whose variables have other names, or whose value is now returned."""
    value = re.sub(r"^\s*(return\b|(const |let |var )?[\w.]+(: \w+)? =(?!=))", "", line)
    return re.sub(r"[\s;]", "", _NAME.sub("x", value))
