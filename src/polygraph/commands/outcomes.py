"""Reading stored reviews, and saying which of their remarks were right."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from polygraph.commands.registry import Help, command
from polygraph.core.display import plural
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.files import project_root
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.memory.reviews import Review, Reviews

_ID = Help("A review's id, or the start of it.")
_LONGEST_NOTE, _LONGEST_NAME, _MOST_EARLIER = 2000, 100, 5


def _named(reviews: "Reviews | None", id: str) -> "Review":
    found = reviews.starting_with(id.strip().lower()) if reviews and id.strip() else []
    if found := [review for review in found if review.id == id] or found:
        if len(found) == 1:
            return found[0]
        remedy = f"Give more of it: {', '.join(review.id for review in found[:5])}."
        raise Refusal("unknown-review", f"{len(found):,} reviews start with `{id}`.", remedy)
    latest = reviews.since(most=1) if reviews else []
    remedy = f"The latest is {latest[0].id}." if latest else "Run this from the project that was reviewed."
    raise Refusal("unknown-review", f"This project has no review `{id[:40]}`.", remedy)


@command()
def report(monitor: Monitor, id: Annotated[str | None, _ID] = None) -> Report:
    """Show a review of a turn in full, with what was held back. Without ID, show the latest."""
    from polygraph.changes.watch.stats import described
    from polygraph.memory.reviews import Reviews
    from polygraph.memory.store import existing_store

    with existing_store(Path.cwd()) as store:
        reviews = Reviews(store) if store else None
        latest = reviews.latest(str(project_root(Path.cwd()))) if reviews else None
        review = latest if id is None else _named(reviews, id)
        if not (reviews and review):
            return Report("report", answer={"review": None, "others": []})
        others = [each for each in reviews.since(most=_MOST_EARLIER + 1) if each.id != review.id and id is None]
        first, *rest = described([review, *others[:_MOST_EARLIER]], reviews.outcomes())
    brief = [{key: each[key] for key in ("id", "created", "result", "headline")} for each in rest]
    return Report("report", answer={"review": first, "others": brief})


@command(writes=True)
def outcome(
    monitor: Monitor,
    id: Annotated[str, _ID],
    number: Annotated[int, Help("The remark's number in that review.")],
    judgement: Annotated[Literal["real", "false"], Help("Whether it was a real defect.")],
    *,
    note: Annotated[str | None, Help("Why, for the log.", "TEXT")] = None,
    by: Annotated[str | None, Help("Who judged it.  [default: git's user.name]", "NAME")] = None,
) -> Report:
    """Record that a review's remark was real or false. Later remarks of its kind are ranked by that.

    The latest outcome of a remark is the one that counts.
    """
    from polygraph.changes.watch.board import refresh
    from polygraph.changes.watch.calibration import Calibration, kind_of
    from polygraph.changes.watch.stats import described
    from polygraph.machines.rules.ledger_people import proposer
    from polygraph.memory.learning import teach_other_projects
    from polygraph.memory.reviews import Reviews
    from polygraph.memory.store import existing_store

    if judgement not in ("real", "false"):
        raise Refusal("usage", f"`{judgement[:40]}` is no outcome.", "Give `real` or `false`.")
    for flag, text, most in (("--note", note, _LONGEST_NOTE), ("--by", by, _LONGEST_NAME)):
        if len(text or "") > most:
            raise Refusal("bad-option", f"{flag} is longer than {most:,} characters.", "Shorten it.")
    judge = proposer(by, Path.cwd() / "any")
    with existing_store(Path.cwd()) as store:
        reviews = Reviews(store) if store else None
        review = _named(reviews, id)
        assert reviews
        subject = review.read()
        remarks = subject.remarks if subject else []
        if not 1 <= number <= len(remarks):
            has = f"has {plural(len(remarks), 'remark')}" if subject else f"is {review.state}, and has no remarks"
            remedy = f"See `polygraph report {review.id}`, which numbers them from 1."
            raise Refusal("unknown-remark", f"There is no remark {number}: review {review.id} {has}.", remedy)
        kind = kind_of(remarks[number - 1])
        before = Calibration.of(reviews).score(kind)
        earlier = described([review], reviews.outcomes())[0]["remarks"][number - 1]["outcome"]
        reviews.judge(review.id, number, judgement == "real", judge, note or "")
        remark = described([review], reviews.outcomes())[0]["remarks"][number - 1]
        score = {"basis": kind[0], "kind": kind[1], "before": before, "after": Calibration.of(reviews).score(kind)}
    refresh(Path.cwd())
    teach_other_projects(project_root(Path.cwd()))
    return Report("outcome", answer={"review": review.id, "remark": remark, "replaces": earlier, "score": score})


@command()
def calibration(monitor: Monitor) -> Report:
    """Show how often each kind of remark has proved real in this project, which is what ranks them."""
    from polygraph.changes.watch.calibration import Calibration
    from polygraph.changes.watch.stats import calibration_table
    from polygraph.core.settings import load_settings
    from polygraph.memory.reviews import Reviews
    from polygraph.memory.store import existing_store

    with existing_store(Path.cwd()) as store:
        learnt = Calibration.of(Reviews(store)) if store else Calibration()
    return Report("calibration", answer=calibration_table(learnt, load_settings(Path.cwd()).watch.min_score))


@command()
def stats(monitor: Monitor) -> Report:
    """Count this project's reviews, what they found, how much of that was real, and what they cost."""
    from polygraph.changes.watch.stats import days, described, totals
    from polygraph.memory.reviews import Reviews
    from polygraph.memory.store import existing_store

    with existing_store(Path.cwd()) as store:
        reviews = described(Reviews(store).since(), Reviews(store).outcomes()) if store else []
    return Report("stats", answer={"totals": totals(reviews), "days": days(reviews)})
