import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from polygraph.commands.machine import (
    MachineTarget,
    SandboxLevel,
    machine_named,
)
from polygraph.commands.options import CheckOptions
from polygraph.commands.probe import AllowNetwork, AllowSubprocess, AllowWrite
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal
from polygraph.core.evidence import CallFinding, Finding, Report
from polygraph.core.files import MAX_TEXT_BYTES, decode_text, read_text, shown
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.execution.sandbox import Sandbox
    from polygraph.machines.check.session import Target

_LONGEST_CALL = 10**6


@command(examines=True, writes=True, records=True)
def reproduce(
    monitor: Monitor,
    target: MachineTarget,
    *,
    driver: Annotated[
        str | None, Help("Required. Python, JavaScript or TypeScript that drives the system.", "FILE")
    ] = None,
    report: Annotated[str | None, Help("Play the witnesses of this `check --json`, and do not search.", "FILE")] = None,
    finding: Annotated[str | None, Help("Play only the finding with this id.", "ID")] = None,
    conformance: Annotated[bool, Help("Walk every transition, and show where machine and system part.")] = False,
    driver_timeout: Annotated[
        float | None, Help("How long one call of the driver may take.  [default: 10]", "SECONDS")
    ] = None,
    sandbox: Annotated[SandboxLevel | None, Help("Confine the driver. By default it is not.")] = None,
    allow_network: AllowNetwork = False,
    allow_write: AllowWrite = (),
    allow_subprocess: AllowSubprocess = False,
    **options: Unpack[CheckOptions],
) -> Report:
    """Play a machine's witnesses against the real system, and say whether the real code breaks the rule too.

    The driver defines start(), apply(action, data) and observe(), and may define stop(). --timeout is for the search,
    and again for the driver.
    """
    from polygraph.machines.reproduce.driver import Driver
    from polygraph.machines.reproduce.run import Reproducer
    from polygraph.machines.service.driver import INTERFACE

    if not driver:
        raise Refusal("bad-option", "--driver is missing.", INTERFACE)
    if conformance and (report or finding):
        raise Refusal("bad-option", "--conformance plays no witness.", "Leave out --report and --finding.")
    if driver_timeout is not None and not 0 < driver_timeout <= _LONGEST_CALL:
        message = f"--driver-timeout {driver_timeout:g} is out of range."
        raise Refusal("bad-option", message, f"Give more than 0 seconds, and at most {_LONGEST_CALL:,}.")
    machine, bounds = machine_named(target, widen=False, **options)
    saved = None
    if report:
        machine, saved = _saved(report, machine, finding)
    confined = _sandbox(sandbox, allow_network, allow_write, allow_subprocess)
    real = Driver(*_driver_named(driver), seconds=driver_timeout or Driver.seconds, sandbox=confined)
    reproducer = Reproducer(machine, real, bounds, monitor)
    subject = reproducer.conformance() if conformance else reproducer.witnesses(saved, finding)
    monitor.keep(subject)
    return Report("reproduce", [subject])


def _driver_named(text: str) -> tuple[Path, str | None]:
    from polygraph.machines.check.reducers import SCRIPTS

    file, marked, name = text.rpartition("::")
    path = Path(file if marked else text)
    remedy = "Give --driver a Python, JavaScript or TypeScript file, or FILE::Name."
    if not os.path.isfile(path):
        raise Refusal("missing-file", "There is no such driver.", remedy, shown(path))
    if path.suffix.lower() not in (".py", *SCRIPTS):
        raise Refusal("bad-driver", "The driver's language is not known by its suffix.", remedy, shown(path))
    return path, name if marked else None


def _sandbox(level: str | None, network: bool, writable: tuple[str, ...], subprocesses: bool) -> "Sandbox | None":
    from polygraph.execution.sandbox import Sandbox, require_level

    if level is None:
        return None
    folders = tuple(os.path.realpath(os.path.expanduser(each)) for each in writable)
    return Sandbox(require_level(level), network, subprocesses, folders)


def _saved(file: str, machine: "Target", wanted: str | None) -> tuple["Target", list[Finding]]:
    """The machine as the report's check ran it, and its findings there."""
    from polygraph.commands.rerun import saved_subjects

    text = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1), file) if file == "-" else read_text(Path(file))
    subjects = saved_subjects(text, file)
    remedy = f"Give what `polygraph check {shown(machine.file)} --json` wrote."
    if any(each.scope.get("kind") or isinstance(next(iter(each.findings), None), CallFinding) for each in subjects):
        raise Refusal("bad-report", "The report is not of a machine's check.", remedy, file)
    named = [(Path(path), name, each) for each in subjects for path, _, name in [each.name.rpartition("::")]]
    about = [entry for entry in named if os.path.realpath(entry[0]) == os.path.realpath(machine.file)]
    # A report made in another folder spells the path otherwise.
    about = about or [entry for entry in named if entry[0].name == machine.file.name and not os.path.exists(entry[0])]
    about = [entry for entry in about if machine.name in (None, entry[1])]
    about = [entry for entry in about if wanted in (each.id for each in entry[2].findings)] or about
    if len(about) != 1:
        names = ", ".join(entry[2].name for entry in about or named) or "nothing"
        remedy = "Name one, as FILE::Class." if about else remedy
        raise Refusal("bad-report", f"The report is about {names}.", remedy, file)
    _, name, saved = about[0]
    constants = saved.scope.get("set", {}) | machine.constants
    return replace(machine, name=machine.name or name, constants=constants, added=saved.added), saved.findings
