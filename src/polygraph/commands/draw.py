from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from polygraph.commands.machine import (
    machine_named,
)
from polygraph.commands.options import CheckOptions
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Note, Report, Verdict
from polygraph.core.files import shown
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.render.pictures.outputs import Plan


@command(executes=True)
def draw(
    monitor: Monitor,
    target: Annotated[str, Help("FILE, FILE::Class, or a check's report in JSON.")],
    *,
    figure: Annotated[
        Literal["card", "graph", "rules", "counterexample"] | None,
        Help("A card has the verdict, the graph and the rules.  [default: card]"),
    ] = None,
    output: Annotated[
        tuple[str, ...],
        Help(
            "A .svg, .png, .mmd or .dot file; a folder, for every figure; a .md file with markers; "
            "or .json or .html, for the report. Repeatable.",
            "PATH",
        ),
    ] = (),
    format: Annotated[
        Literal["mermaid", "svg", "dot", "png", "text", "json", "html"] | None,
        Help("What to print, or the format of a folder's pictures.  [default: mermaid, if there is no --output]"),
    ] = None,
    group_by: Annotated[
        tuple[str, ...], Help("One box for each value of this field, or '*' for each state. Repeatable.", "FIELD")
    ] = (),
    finding: Annotated[str | None, Help("The id or name of the finding to show.  [default: the first]", "ID")] = None,
    theme: Annotated[str | None, Help("light, dark, or a TOML file of colours.  [default: light]", "THEME")] = None,
    **options: Unpack[CheckOptions],
) -> Report:
    """Check a machine, and draw its states, its rules or a counterexample.

    TARGET is FILE, FILE::Class, a reducer's module, or what `check --json` wrote.
    The exit status is that of the check.
    """
    from polygraph.machines.check.atlas import survey
    from polygraph.machines.check.run import check_machine
    from polygraph.machines.check.targets import split_target
    from polygraph.machines.draw.graph import state_graph
    from polygraph.machines.draw.grouping import group
    from polygraph.machines.draw.saved import saved_subject
    from polygraph.machines.draw.view import chosen_finding, view_of
    from polygraph.render.pictures.outputs import Plan
    from polygraph.render.pictures.theme import load_theme

    path, name = split_target(target)
    plan, colours = Plan.of(output, figure, format), load_theme(theme or "light")
    atlas, grouping = None, None
    if path.suffix.lower() == ".json":
        if group_by or any(value not in (None, ()) for value in options.values()):
            message = "A saved report is drawn as it is: it cannot be grouped or checked again."
            raise Refusal("bad-option", message, "Give the machine's file, or leave the option out.", shown(path))
        subject = saved_subject(path, name, finding)
        _needs_graph(plan, subject.name.rpartition("::")[2], is_possible=False)
    else:
        machine, bounds = machine_named(target, **options)
        # The graph comes first, so that one that cannot be drawn is refused before a long check.
        atlas = survey(machine, bounds, monitor, lambda name: _needs_graph(plan, name, is_possible=True))
        grouping = group(atlas, group_by) if atlas else None
        subject, _ = check_machine(machine, bounds, monitor)

    report = Report("draw", [subject])
    if subject.verdict in (Verdict.ERROR, Verdict.REFUSED) or "rules" not in subject.scope or monitor.cancelled:
        return report
    try:
        chosen = chosen_finding(subject, finding)
        view, extent = view_of(subject, chosen), None
        if atlas and grouping:
            paths = [column.path for column in grouping.by]
            extent = {"states": len(atlas.states), "complete": atlas.complete, "grouped_by": paths}
            view.graph = state_graph(atlas, grouping, subject.findings, chosen)
        pictures = plan.deliver(view, colours)
        is_replaced = view.sequence_in("card") and all(each["figure"] != "graph" for each in pictures)
        if atlas and atlas.of_history and not is_replaced:
            names = ", ".join(f"`{name}`" for name in atlas.of_history)
            message = f"The graph keeps no history, so it does not show every state that breaks {names}."
            subject.notes.append(Note("history-not-drawn", message, remedy="The verdict and findings do count it."))
        report.answer = {"pictures": pictures, "graph": None if is_replaced else extent}
    except Refusal as refusal:
        report.notes.append(Note.of(refusal))
    return report


def _needs_graph(plan: "Plan", machine: str, *, is_possible: bool) -> bool:
    """It refuses a plan that cannot be carried out."""
    from polygraph.render.pictures.formats import require_libraries

    orders = plan.orders(machine, has_graph=is_possible)
    if not is_possible and any(order.figure == "graph" for order in orders):
        raise Refusal("no-graph", "A saved report does not hold the graph.", "Give the machine's file.")
    for order in orders:
        require_libraries(order.figure, order.format, has_graph=is_possible)
    return any(order.figure in ("card", "graph") for order in orders)
