from pathlib import Path
from typing import Annotated

from polygraph.commands.machine import Python, SandboxLevel
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.monitor import Monitor


@command(examines=True)
def gate(
    monitor: Monitor,
    *,
    base: Annotated[str | None, Help("What the change is merged into.  [default: the default branch]", "REV")] = None,
    stamp: Annotated[bool, Help("If every machine passes, write their hashes to polygraph.lock.")] = False,
    quick: Annotated[bool, Help("Only compare the stamps, and check and replay what differs from them.")] = False,
    description: Annotated[str | None, Help("What the change claims; - reads standard input.", "FILE")] = None,
    only: Annotated[tuple[str, ...], Help("Compare only this module, class or function. Repeatable.", "MODULE")] = (),
    budget: Annotated[float | None, Help("Time for the search of the change.  [default: 20]", "SECONDS")] = None,
    publish: Annotated[bool, Help("Send hashes, verdicts and counts to the endpoint in your user settings.")] = False,
    endpoint: Annotated[str | None, Help("Publish to this address.", "URL")] = None,
    dry_run: Annotated[bool, Help("Show what would be published, and send nothing.")] = False,
    no_cache: Annotated[bool, Help("Also search the machines that have not changed since they were clean.")] = False,
    sandbox: Annotated[
        SandboxLevel | None,
        Help("Confine the machines too. The change is always examined in a sandbox."),
    ] = None,
    python: Python = None,
) -> Report:
    """Check, replay and grade every machine of this project, and gate the change against its merge base.

    The one command for CI. It needs no key.
    """
    from polygraph.commands.gating import Gating
    from polygraph.core.files import project_root
    from polygraph.core.settings import load_settings, overridden
    from polygraph.machines.gate.publish import require_endpoint

    if stamp and (quick or dry_run):
        message = "--stamp needs every check, and writes a file."
        raise Refusal("bad-option", message, f"Leave out {'--quick' if quick else '--dry-run'}.")
    if base == "":
        raise Refusal("bad-option", "--base is empty.", "Check the variable that was meant to hold it.")
    root = project_root(Path.cwd())
    settings = load_settings(root)
    settings.gate = overridden(settings.gate, endpoint=endpoint)
    bounds = overridden(settings.diff, budget=budget, only=list(only) or None)
    is_sent = (publish or endpoint is not None) and not dry_run
    address = require_endpoint(settings.gate.endpoint) if is_sent else None
    gating = Gating(root, settings, monitor, python, sandbox, may_cache=not no_cache and not stamp)
    if quick:
        gating.glance()
    else:
        gating.examine_machines(base, is_stamping=stamp)
        if stamp:
            gating.stamp()
        else:
            gating.examine_change(bounds, description)
    report = gating.conclude()
    if address or dry_run:
        gating.publish(report.verdict, address)
    return report
