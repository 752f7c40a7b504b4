"""Fills in a change's report from the facts."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from polygraph.changes.diff.contract import Entry
from polygraph.changes.diff.edits.hunks import name_of
from polygraph.changes.diff.edits.survey import Edits, Omission
from polygraph.changes.diff.judge.claims import Assessor
from polygraph.changes.diff.judge.coverage import Coverage, measure
from polygraph.changes.diff.judge.facts import Facts
from polygraph.changes.diff.judge.kinds import fold
from polygraph.changes.diff.judge.ruling import rule
from polygraph.changes.diff.judge.standing import settle
from polygraph.core.change import ChangeSubject, Claim
from polygraph.core.display import plural
from polygraph.core.evidence import Location, Note, Verdict
from polygraph.functions.source import syntax
from polygraph.functions.source.literals import NOT_LITERAL, literal

_PICTURE = re.compile(r".*\.(png|jpe?g|gif|svg|ico|webp|woff2?|ttf|pdf|css|po|pot)", re.I)
_CONSTANT = re.compile("(?!.*VERSION)[A-Z][A-Z0-9_]+")
_MOST_LISTED, _MOST_BROKEN = 8, 5
#: Two releases differ in many functions, and some are always out of reach.
_TOLERANCE_FOR_RELEASES = 0.25
_SEVERITIES = ("high", "medium", "low")


def conclude(subject: ChangeSubject, edits: Edits, facts: Facts, entries: list[Entry], *, is_release: bool) -> None:
    is_scoped = bool(subject.scope["only"])
    coverage = measure(edits, facts.campaigns, is_scoped=is_scoped)
    coverage.tolerance = _TOLERANCE_FOR_RELEASES * is_release
    omissions = [
        *edits.omissions,
        *_unread_data(edits, is_scoped),
        *([] if is_release or is_scoped else _unobserved(edits, facts)),
    ]
    omissions += [omission for each in facts.campaigns for omission in (*each.omissions, *each.uncompared())]
    subject.notes += [*_import_problems(subject, edits, facts, omissions), *_about_the_search(facts, coverage)]
    fold(facts)
    settle(facts, entries)
    manifests = "\n".join(edits.documents[str(edits.trees[1] / each.name)].text for each in edits.with_role("manifest"))
    is_sound = subject.stats["complete"] and all(note.verdict is Verdict.CLEAN for note in subject.notes)
    is_thorough = coverage.is_thorough and is_sound and not edits.has_apart
    assessor = Assessor(facts, subject.bumps, manifests, is_thorough=is_thorough)
    for entry in entries:
        assessor.assess(entry)
    if facts.tests.broken and not any(each.claim.kind == "tests" for each in entries):
        evidence = f"{', '.join(facts.tests.broken[:3])} failed twice on the new side."
        subject.notes.append(Note("tests-broken", evidence))
        assessor.doubted.append(Claim("tests", "", evidence=evidence))
    found = sorted(
        (item.finding for item in facts.items), key=lambda each: (_SEVERITIES.index(each.severity), each.name)
    )
    for at, finding in enumerate(found):
        finding.id += f"-{twins}" if (twins := sum(each.id[:8] == finding.id for each in found[:at])) else ""
    subject.findings = [each for each in found if each.standing == "undeclared"] + assessor.findings
    subject.changes = [each for each in found if each.standing != "undeclared"]
    subject.claims = [entry.claim for entry in entries]
    subject.unexamined = [
        {"name": each.name, "reason": each.reason} for each in sorted(omissions, key=lambda o: not o.matters)
    ]
    subject.ruling, subject.reason = rule(subject, edits, coverage, omissions, assessor.doubted, facts.compared)
    subject.reason += f" Only {', '.join(subject.scope['only'])} was examined." * is_scoped
    experiments = [aim.experiment for each in facts.campaigns for aim in each.aims if aim.experiment]
    subject.stats |= {
        "files": len(edits.files),
        "calls": facts.compared,
        "functions": sum(bool(each.compared) for each in experiments),
        "changed_lines": coverage.lines,
        "changed_lines_run": coverage.run,
    }
    if facts.tests.before or facts.tests.after:
        sides = {"before": facts.tests.before, "after": facts.tests.after}
        subject.stats["tests"] = {
            name: {"passed": sum(side.values()), "failed": len(side) - sum(side.values())}
            for name, side in sides.items()
        }


def _unread_data(edits: Edits, is_scoped: bool) -> Iterator[Omission]:
    """One that lies among the code may be read under a name that is computed."""
    read = {each.name for each in edits.inputs if any(each.watched)}
    folders = {PurePosixPath(name).parent for name in edits.listed(1, "source")} - {PurePosixPath()}
    for each in edits.with_role("data"):
        if each.name not in read:
            is_near = not folders.isdisjoint(PurePosixPath(each.name).parents) and not _PICTURE.fullmatch(each.name)
            yield Omission(each.name, "no code names this file", matters=is_near and not is_scoped)


def _unobserved(edits: Edits, facts: Facts) -> Iterator[Omission]:
    """Top-level code whose effect no function shows: a script's statements, or a table that only callers read."""
    told = {item.finding.name.rpartition(".")[2] for item in facts.items}
    for hunk in edits.hunks:
        if hunk.owner or hunk.is_header or any(hunk.watched) or hunk.only_renames or hunk.file not in edits.names[0]:
            continue
        nodes = [*hunk.nodes[1], *hunk.nodes[0]]
        name, inner = name_of(nodes[0]), [each for top in nodes for each in syntax.walk(top, into_functions=False)]
        acts = any(each.type == "expression_statement" and syntax.call(syntax.parts(each)[0]) for each in inner)
        values = [literal(given[2]) for each in inner if (given := syntax.assignment(each))]
        is_table = (
            _CONSTANT.fullmatch(name) and len(values) == 2 and NOT_LITERAL not in values and values[0] != values[1]
        )
        if hunk.file in edits.names[1] and (acts or (is_table and name not in told)):
            yield Omission(str(edits.location(hunk)), "it runs on import, and no function shows its effect")


def _import_problems(subject: ChangeSubject, edits: Edits, facts: Facts, omissions: list[Omission]) -> Iterator[Note]:
    told: set[str] = set()
    changed = {each.name for each in edits.files}
    for campaign in facts.campaigns:
        old, new = (surface.broken for surface in campaign.surfaces)
        for file in dict.fromkeys([*new, *old]):
            refusal = new.get(file) or old[file]
            where = (
                "on either side"
                if file in old and file in new
                else f"in {subject.scope['new' if file in new else 'old']}"
            )
            message, place = refusal.message, refusal.file or file
            for tree in edits.trees:
                message, place = message.replace(f"{tree}/", ""), place.removeprefix(f"{tree}/")
            # One that is new has nothing to be compared with, and one that never loads and did not change is not ours.
            matters = file in edits.names[0] and (file in changed or (file in old) != (file in new))
            omissions.append(Omission(file, f"it cannot be imported {where}", matters))
            if message not in told and len(told) < _MOST_BROKEN:
                told.add(message)
                remedy = (
                    refusal.remedy
                    if refusal.slug == "syntax-error"
                    else "Declare what it needs, or name an interpreter that has it with --python."
                )
                remedy = refusal.remedy if "--allow" in refusal.remedy else remedy
                verdict = Verdict.INCONCLUSIVE if matters else Verdict.CLEAN
                yield Note(
                    "environment",
                    f"{file} cannot be imported {where}. {message}",
                    Location(place, refusal.line),
                    remedy,
                    verdict,
                )


def _about_the_search(facts: Facts, coverage: Coverage) -> Iterator[Note]:
    if coverage.missed and coverage.run:
        more = f" and {len(coverage.missed) - _MOST_LISTED:,} more" * (len(coverage.missed) > _MOST_LISTED)
        yield Note("line-never-run", f"No input reached {', '.join(map(str, coverage.missed[:_MOST_LISTED]))}{more}.")
    experiments = [aim.experiment for each in facts.campaigns for aim in each.aims if aim.experiment]
    if noisy := [each.pairing.name for each in experiments if each.sifter.noise and each.touches_changes]:
        names = ", ".join(noisy[:3]) + f" and {plural(len(noisy) - 3, 'other')}" * (len(noisy) > 3)
        yield Note("noise", f"What varies from run to run, such as clocks and randomness, was not compared in {names}.")
