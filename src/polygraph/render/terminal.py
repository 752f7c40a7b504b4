"""The report as text. Each line is a list of pieces, and each piece has a style that only a terminal gets."""

import os
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from textwrap import dedent
from typing import TYPE_CHECKING, Any, TypeGuard

from polygraph.core.display import changes, plural, show
from polygraph.core.evidence import (
    CallFinding,
    Finding,
    FunctionSubject,
    Location,
    Note,
    Patch,
    Report,
    Subject,
    Verdict,
)
from polygraph.core.resources import show_size
from polygraph.render import probing
from polygraph.render.lessons import memory_rows
from polygraph.render.lines import Line
from polygraph.render.models import cost_lines, opinion_lines
from polygraph.render.narration import fields_of, is_built_in, is_of_system, narrate, start_of, tell

# What only a change or a review needs is imported where it is used: it takes longer than a small check's search.
if TYPE_CHECKING:
    from polygraph.core.change import ChangeSubject
    from polygraph.core.review import Remark, ReviewSubject

_STYLES = {Verdict.CLEAN: "bold green", Verdict.INCONCLUSIVE: "bold yellow", Verdict.UNDERPOWERED: "bold yellow"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
#: The module that writes the answer of each command that examines nothing.
_ANSWERS = {
    "analyze": "analysis",
    "init": "runs",
    "status": "runs",
    "halt": "runs",
    "doctor": "doctor",
    "spend": "spending",
    "draw": "drawing",
    "explore": "exploring",
    "tla": "specification",
    "rules harvest": "candidates",
    **dict.fromkeys((f"rules {name}" for name in ("add", "ask", "questions", "record", "report")), "ledger"),
    **dict.fromkeys(("rules drift", "rules export", "rules promote"), "ledger"),
    **{f"run {name}": "instances" for name in ("create", "dispatch", "show", "list", "journal", "repair", "resume")},
    **{f"run {name}": "instances" for name in ("tasks", "retry", "discard", "approve", "reject")},
    **dict.fromkeys(("run archive", "run export"), "upkeep"),
    **dict.fromkeys(("accept", "admit", "keygen", "rules approve"), "admission"),
    **dict.fromkeys(("migrate", "run deploy", "run migrate"), "migrations"),
    "traces helper": "capture",
    "traces generate": "traces",
    "recall": "lessons",
    "retrospect": "lessons",
    "suggest": "lessons",
    "report": "outcomes",
    "outcome": "outcomes",
    "calibration": "outcomes",
    "stats": "outcomes",
    "dashboard": "outcomes",
}
#: A subject whose scope has one of these kinds is described by the module of that name.
_KINDS = ("upkeep", "audit", "author", "controls", "evolve", "gate", "grade", "replay", "reproduce", "traces")
_MOST_CHANGES, _MOST_STEPS, _MOST_VALUES, _WIDEST_CALL = 12, 200, 6, 36


def plain_text(report: Report) -> str:
    return _plain(_report(report))


def _is_change(subject: Subject) -> "TypeGuard[ChangeSubject]":
    if type(subject) in (Subject, FunctionSubject):
        return False
    from polygraph.core.change import ChangeSubject

    return isinstance(subject, ChangeSubject)


def _review_of(report: Report) -> "ReviewSubject | None":
    if all(type(first) in (Subject, FunctionSubject) for first in report.subjects[:1]):
        return None
    from polygraph.render.reviews import review_of

    return review_of(report)


def _plain(lines: Iterable[Line]) -> str:
    return "".join("".join(inert(text) for text, _ in line).rstrip() + "\n" for line in lines)


def finding_text(finding: Finding) -> str:
    """One finding as the terminal shows it, for the formats that quote it."""
    from polygraph.core.change import ChangeFinding
    from polygraph.render import changes as comparing

    if isinstance(finding, ChangeFinding):
        return dedent(_plain(comparing.finding_lines(finding)))
    return dedent(_plain(probing.finding_lines(finding) if isinstance(finding, CallFinding) else _finding(finding)))


def remark_text(number: int, remark: "Remark") -> str:
    from polygraph.render import reviews

    return dedent(_plain(reviews.remark_lines(number, remark)))


def patch_text(patch: Patch) -> str:
    return dedent(_plain(probing.patch_lines(patch)))


def scope_rows(subject: Subject) -> list[tuple[str, str]]:
    """What the verdict is over, as labels and their texts."""
    rows: Iterable[tuple[str, str]] = ()
    if _is_change(subject):
        from polygraph.render import changes as comparing

        rows = comparing.scope_rows(subject)
    elif isinstance(subject, FunctionSubject):
        rows = probing.scope_rows(subject)
    elif (kind := subject.scope.get("kind")) in _KINDS:
        rows = import_module(f"polygraph.render.{kind}").scope_rows(subject)
    elif "rules" in subject.scope:
        rows = [*_scope(subject), *memory_rows(subject)]
    return [row for row in rows if row[1]]


def doubt(subject: Subject) -> str:
    """Why a subject with no findings is not clean."""
    reasons = [f"{note.message} {note.remedy}".strip() for note in subject.notes if note.verdict is not Verdict.CLEAN]
    verdict = str(subject.verdict)
    if _is_change(subject):
        reasons.insert(0, subject.reason)
        verdict = "review" if (subject.ruling, verdict) == ("review", "inconclusive") else verdict
    return f"{verdict}: {' '.join(reasons).strip() or 'The search did not finish.'}"


def print_in_colour(report: Report) -> None:
    if os.environ.get("NO_COLOR"):
        print(plain_text(report), end="")
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in _report(report):
        console.print(Text.assemble(*((inert(text), style) for text, style in line)))


def inert(text: str) -> str:
    """The user's text must not move the cursor or forge a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _verdict(verdict: Verdict) -> tuple[str, str]:
    return str(verdict), _STYLES.get(verdict, "bold red")


def _report(report: Report) -> Iterator[Line]:
    if review := _review_of(report):
        yield from (*_review(report, review), *cost_lines(report.cost))
        return
    if report.answer is not None:
        writer = import_module(f"polygraph.render.{_ANSWERS.get(report.command, 'answers')}")
        yield from writer.lines(report.command, report.answer)
    for at, subject in enumerate(report.subjects):
        if isinstance(subject, FunctionSubject):
            yield from _function(subject, report.subjects[:at], is_alone=len(report.subjects) == 1)
        elif _is_change(subject):
            yield from _change(subject)
        else:
            yield from [[]] * bool(at)
            yield from _subject(subject)
    for note in report.notes:
        yield from [[]] * bool(report.subjects)
        yield from _note(note, "")
    if len(report.subjects) > 1 and report.command in ("gate", "replay"):  # their subjects are of several sorts
        yield from ([], [_verdict(report.verdict)])
    elif len(report.subjects) > 1:
        verdicts = [subject.verdict for subject in report.subjects]
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in Verdict if verdict in verdicts)
        noun = "function" if report.functions else "machine"
        yield from ([], [_verdict(report.verdict), (f": {plural(len(verdicts), noun)} ({counts})", "")])
    yield from cost_lines(report.cost)


def _review(report: Report, review: "ReviewSubject") -> Iterator[Line]:
    from polygraph.render import reviews

    yield [(review.name, "bold"), (": ", ""), _verdict(report.verdict)]
    yield [(f"  {reviews.headline_of(review, report.verdict)}", "")]
    for number, remark in reviews.numbered(review):
        yield from ([], *reviews.remark_lines(number, remark))
    for note in (*review.notes, *reviews.gaps(report), *report.notes):
        yield from ([], *_note(note, "  "))
    yield []
    for label, text in (*reviews.scope_rows(report, review), *reviews.next_steps(review)):
        yield [(f"  {label:<10}", "dim"), (text, "")]


def _function(subject: FunctionSubject, earlier: list[Subject], *, is_alone: bool) -> Iterator[Line]:
    """Among many functions, one that is clean gets a line, and a refusal that all of a file's share is given once."""
    is_repeat = bool(earlier) and subject.verdict is Verdict.REFUSED and subject.notes == earlier[-1].notes
    is_brief = not is_alone and (is_repeat or (subject.verdict is Verdict.CLEAN and "calls" in subject.stats))
    is_brief = is_brief and not subject.opinions
    yield from [[]] * (bool(earlier) and not (is_brief and earlier[-1].verdict is subject.verdict))
    summary = "  " + probing.summary(subject) if is_brief and not is_repeat else ""
    yield [(subject.name, "bold"), (": ", ""), _verdict(subject.verdict), (summary, "dim")]
    if is_brief:
        return
    for block in (*map(probing.finding_lines, subject.findings), *map(probing.patch_lines, subject.patches)):
        yield from ([], *block)
    for note in subject.notes:
        yield from ([], *_note(note, "  "))
    yield from _figures(subject)


def _figures(subject: Subject) -> Iterator[Line]:
    yield from opinion_lines(subject.opinions)
    rows = scope_rows(subject)
    yield from [[]] * bool(rows)
    yield from ([(f"  {label:<10}", "dim"), (text, "")] for label, text in rows)


def _change(subject: "ChangeSubject") -> Iterator[Line]:
    from polygraph.render import changes as comparing

    yield [(subject.name, "bold"), (": ", ""), comparing.ruling(subject, subject.verdict)]
    yield from comparing.evidence_lines(subject)
    for note in subject.notes:
        yield from ([], *_note(note, "  "))
    yield from _figures(subject)


def _subject(subject: Subject) -> Iterator[Line]:
    yield [(subject.name, "bold"), (": ", ""), _verdict(subject.verdict)]
    if subject.scope.get("kind") == "grade":
        from polygraph.render import grade

        yield from grade.lines(subject, _finding)
    else:
        for finding in subject.findings:
            yield from ([], *_finding(finding))
    for note in subject.notes:
        yield from ([], *_note(note, "  "))
    yield from _figures(subject)
    if subject.profile:
        yield from ([], [("  Profile, costliest first", "bold")])
        width = max(len(row["name"]) for row in subject.profile)
        for row in subject.profile[:10]:
            runs = f"{plural(row['executions'], 'execution'):>20}" if "executions" in row else ""
            reads = ", ".join(row.get("reads", ())[:5]) + (", ..." if len(row.get("reads", ())) > 5 else "")
            yield [
                (f"    {row['name']:<{width}}{runs}{row['seconds']:>9.3f} s", ""),
                (reads and f"  reads {reads}", "dim"),
            ]


def _note(note: Note, indent: str) -> Iterator[Line]:
    label = ("note", "bold") if note.verdict is Verdict.CLEAN else _verdict(note.verdict)
    where = f"{note.location}: " if note.location.file and not note.location.source else ""
    yield [(indent, ""), label, (f" [{note.code}] ", "dim"), (where + note.message, "")]
    yield from _source(note.location, indent + "  ") if note.location.source else ()
    yield from ([(f"{indent}  {line}", "")] for line in _remedy_lines(note))


def _remedy_lines(note: Note) -> list[str]:
    """Only settings to paste keep their line breaks. Elsewhere one may come from a user's text."""
    return note.remedy.split("\n") if note.code == "no-model" else [note.remedy] * bool(note.remedy)


def _source(location: Location, indent: str) -> Iterator[Line]:
    if location.file:
        yield [(f"{indent}{location}", "cyan"), (f"  {location.source}", "")]


def _finding(finding: Finding) -> Iterator[Line]:
    witness = finding.witness
    name = "" if finding.name == finding.kind else f" {finding.name}"
    length = f", after {plural(len(witness.steps), 'step')}" if witness.steps else ""
    yield [(f"  {finding.kind}{name}", "bold red"), (length, ""), (f"  [{finding.id}]", "dim")]
    told, first = narrate(witness), start_of(finding)
    calls = [each.call for each in told]
    # Many of a system's calls are long. They get a line of their own, and need not widen the others.
    fitting = [call for call in calls if len(call) <= _WIDEST_CALL] if is_of_system(witness) else calls
    width = min(max(map(len, [first, *fitting, "recorded" * bool(witness.recorded)])), _WIDEST_CALL)
    start = [f"{field}={show(value, 100)}" for field, value in fields_of(witness, witness.initial).items()]
    if start or told or witness.other or first != "start":
        yield from _row("", first, [", ".join(start)] if len(", ".join(start)) < 90 else start, width)
    states = [witness.initial, *(step.state for step in witness.steps)]
    hidden = range(_MOST_STEPS // 2, len(calls) - _MOST_STEPS // 2)
    for at, step in enumerate(told):
        if at == witness.loop:
            yield [("        then, again and again:", "bold magenta")]
        if at not in hidden:
            yield from _row(f"{at + 1}.", step.call, step.lines, width)
        elif at == hidden[0]:
            yield [(f"        ... {plural(len(hidden), 'step')} more; --json lists them all", "dim")]
    if witness.other:
        before = states[-2] if witness.steps else witness.initial
        yield from _row("or", calls[-1] if calls else "start", tell(before, witness.other).lines, width)
    if (recorded := witness.recorded) and recorded.fields and not witness.other:
        last = recorded.windows[-1]
        yield from _row("", "recorded", changes(last.pre, last.pre | last.post) or ["(no change)"], width)
    if witness.loop is not None:
        ending = "and nothing more happens" if witness.loop == len(calls) else f"and back to step {witness.loop + 1}"
        yield [(f"        {ending}", "bold magenta")]
    yield [(f"    {finding.message}", "red")]
    if not witness.recorded or finding.location.file != witness.recorded.windows[-1].file:
        yield from _source(finding.location, "    ")
    if witness.recorded:
        yield [(f"    {recorded_at(finding)}", "cyan")]
    yield from [[(f"    {finding.advice}", "")]] * bool(finding.advice)
    if triage := finding.triage:
        yield [("    " + " ".join(each.message for each in (triage.effect, triage.recovery) if each), "")]


def recorded_at(finding: Finding) -> str:
    """Where in the traces a replay's finding is, and how often."""
    if not (recorded := finding.witness.recorded):
        return ""
    last, noun = recorded.windows[-1], "starting point" if finding.kind == "contract-gap" else "window"
    return f"{last.file}:{last.line}" + f", the first of {plural(recorded.count, noun)}" * (recorded.count > 1)


def _row(number: str, call: str, lines: list[str], width: int) -> Iterator[Line]:
    if len(lines) > _MOST_CHANGES:
        lines = [*lines[: _MOST_CHANGES - 2], f"... {len(lines) - _MOST_CHANGES + 1} more", lines[-1]]
    for at, text in enumerate([""] * (len(call) > width) + (lines or [""])):
        head = [(f"  {number:>5} ", "dim"), (f"{call:<{width}}", "bold")] if not at else [(" " * (8 + width), "")]
        yield [*head, (f"  {text}", "")]


def _values(values: list[Any]) -> str:
    if (
        len(values) > 3
        and all(type(v) is int for v in values)
        and values == list(range(values[0], values[0] + len(values)))
    ):
        return f"{values[0]}..{values[-1]}"
    more = f", ... ({len(values):,} values)" if len(values) > _MOST_VALUES else ""
    return "{" + ", ".join(show(value, 30) for value in values[:_MOST_VALUES]) + more + "}"


def _reducer(reducer: dict[str, Any]) -> Iterator[tuple[str, str]]:
    givers: dict[str, list[str]] = {}
    for action, sources in reducer["domains_from"].items():
        for name, source in sources.items():
            givers.setdefault(source, []).append(f"{action}.{name}")
    each = (f"the {source}" + f" ({', '.join(names)})" * (len(givers) > 1) for source, names in givers.items())
    yield "", f"from {' and '.join(each)}" * bool(givers)
    files = (reducer[key] for key in ("contract", "invariants", "initial_states"))
    style = {"bare": "init and next", "redux": "Redux style", "sam": "SAM"}[reducer["style"]]
    yield "reducer", ", ".join([style, *filter(None, files)])


def _scope(subject: Subject) -> Iterator[tuple[str, str]]:
    stats, scope = subject.stats, subject.scope
    size = f"{plural(stats['states'], 'state')}, {plural(stats['transitions'], 'transition')}, depth {stats['depth']}"
    yield "searched", f"{size}: {'complete' if stats['complete'] else 'incomplete'}, in {stats['seconds']:.1f} s"
    for status in ("holds", "vacuous", "undecided"):
        yield status, ", ".join(rule["name"] for rule in scope["rules"] if rule["status"] == status)
    for at, (file, names) in enumerate(scope.get("written", {}).items()):
        yield "" if at else "written", f"{plural(len(names), 'rule')} from {file}"
    owners: dict[str, list[str]] = {}
    for name, domains in scope["domains"].items():
        owners.setdefault(", ".join(f"{key} in {_values(values)}" for key, values in domains.items()), []).append(name)
    for at, (domains, names) in enumerate(owners.items()):
        yield "" if at else "domains", f"{', '.join(names)}: {domains}"
    if reducer := scope.get("reducer"):
        yield from _reducer(reducer)
    fair = scope.get("fairness", {}).items()
    system = scope.get("system", {})
    for at, (part, names) in enumerate(system.items()):
        yield "" if at else "system", f"{part}: {names}"
    own = [name + " (strongly)" * (kind == "strong") for name, kind in fair if not (system and is_built_in(name))]
    yield "fair", ", ".join(own + ["what is under way ends in some way"] * (len(own) < len(fair)))
    if symmetry := stats.get("symmetry"):
        values = " and ".join(map(_values, symmetry["values"]))
        yield "symmetry", f"{values} are interchangeable; compared on {plural(symmetry['compared'], 'swapped state')}"
    yield "constants", ", ".join(f"{name}={show(value)}" for name, value in scope["constants"].items())
    yield "ignored", ", ".join([*scope["ignore"], *["the order of keys"] * (not scope["dict_order"])])
    bounds = scope["bounds"]
    limits = [f"{bounds['timeout']:g} s", show_size(bounds["max_memory"])]
    limits += [plural(bounds["max_states"], "state")] if bounds["max_states"] else []
    limits += [f"depth {bounds['max_depth']}"] if bounds["max_depth"] is not None else []
    yield "bounds", ", ".join(limits) + ("; none was reached" if stats["complete"] else "")
    if stats["engine"] == "tables":
        yield "engine", f"tables, with {stats['validation']} validation ({plural(stats['validated'], 'state')})"
    elif stats["engine"] == "walk":
        yield "engine", f"{plural(stats['walks'], 'random walk')} on real objects, with --seed {stats['seed']}"
    elif direct := stats.get("direct_steps"):
        yield "engine", f"reference: {plural(direct, 'step')} ran the acceptors directly, and the rest the SAM runtime"
    else:
        yield "engine", "reference: every step ran on real objects"
    yield from (("tla", stage.detail) for stage in subject.stages if stage.name == "tla" and stage.status == "ran")
    yield "sandbox", scope.get("sandbox") or ""
    if admitted := scope.get("admitted"):
        despite = f", despite {plural(len(admitted['accepted']), 'accepted finding')}" * bool(admitted["accepted"])
        yield "admitted", f"{', '.join(admitted['sources'])}{despite}"
        yield "signed", f"by {admitted['by']}, in {admitted['certificate']}"
