from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from polygraph.commands.machine import Constants, MaxStates, Python, StepTimeout, Timeout, machine_named
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal, suggest
from polygraph.core.evidence import Report
from polygraph.core.files import project_root, shown
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.machines.admission.keys import KeyFile

ClassTarget = Annotated[str, Help("FILE or FILE::Class.")]
Key = Annotated[str | None, Help("The private key that signs.", "FILE")]
Keys = Annotated[str | None, Help("The trusted public keys.  [default: the project's polygraph.keys]", "FILE")]
Reason = Annotated[str, Help("Why, for whoever reviews it.", "TEXT")]
_SHORTEST_PASSPHRASE = 8


@command(writes=True, audience="terminal")
def keygen(
    monitor: Monitor,
    file: Annotated[str, Help("Where the private key goes, outside the project.")],
    *,
    name: Annotated[str, Help("Whose it is.", "NAME")],
    person: Annotated[bool, Help("Make a key that can accept findings. It asks for a passphrase.")] = False,
    keys: Keys = None,
) -> Report:
    """Make a signing key, and add its public half to the project's trusted keys."""
    from polygraph.machines.admission.keys import generate, require_place_for_key
    from polygraph.machines.rules import ledger_people

    place, project, passphrase = Path(file).expanduser(), project_root(Path.cwd()), None
    if not (name := ledger_people.plain_name(name, "--name")):
        raise Refusal("bad-option", "--name is empty.", "Say whose key it is.")
    require_place_for_key(place, project, listed := _keys_file(keys, project))
    if person:
        ledger_people.person(name, place, "makes a person's key", "keygen")
        if len(passphrase := _passphrase(monitor, "New passphrase: ")) < _SHORTEST_PASSPHRASE:
            raise Refusal("bad-key", "The passphrase is short.", f"Give at least {_SHORTEST_PASSPHRASE} characters.")
        if passphrase != _passphrase(monitor, "The same again: "):
            raise Refusal("bad-key", "The passphrases differ.", "Try again.")
    entry = generate(place, name, passphrase, listed)
    return Report("keygen", answer={"file": file, "keys": shown(listed), "name": name, "role": entry.role})


@command(examines=True, writes=True, audience="terminal")
def admit(
    monitor: Monitor,
    target: ClassTarget,
    *,
    key: Key = None,
    keys: Keys = None,
    verify: Annotated[bool, Help("Only verify the certificate against the files. No code is run.")] = False,
    constants: Constants = (),
    max_states: MaxStates = None,
    timeout: Timeout = None,
    step_timeout: StepTimeout = None,
    python: Python = None,
) -> Report:
    """Check a machine in full, and sign a certificate of the code that passed. A runtime can require it."""
    from functools import cache

    from polygraph.machines.admission.examination import examine
    from polygraph.machines.admission.signing import certify

    if verify:
        if key or constants:
            raise Refusal("bad-option", "--verify signs and checks nothing.", "Leave out --key and --set.")
        return _verify(target, keys)
    machine, bounds = machine_named(
        target, constants=constants, python=python, max_states=max_states, timeout=timeout, step_timeout=step_timeout
    )
    held = _key_file(monitor, key, keys, machine.file)
    signer = cache(lambda: held.signer(lambda: _passphrase(monitor, "Passphrase: ")))
    report, pending = Report("admit"), [machine]
    while pending and not monitor.cancelled:
        examined = examine(pending.pop(0), bounds, monitor)
        certify(examined, machine.file, held.trusted, signer)
        report.subjects.append(examined.subject)
        pending += [replace(machine, name=other) for other in examined.others]
    return report


@command(writes=True, executes=True, audience="terminal")
def accept(
    monitor: Monitor,
    target: ClassTarget,
    id: Annotated[str, Help("The finding's id.")],
    *,
    note: Reason,
    key: Key = None,
    keys: Keys = None,
    constants: Constants = (),
    max_states: MaxStates = None,
    timeout: Timeout = None,
    step_timeout: StepTimeout = None,
    python: Python = None,
) -> Report:
    """Sign, as a person, that this code may be admitted despite one finding."""
    from polygraph.machines.admission import signing
    from polygraph.machines.admission.decisions import approvals_file
    from polygraph.machines.admission.examination import examine
    from polygraph.machines.rules.ledger_people import require_no_agent
    from polygraph.render.terminal import finding_text

    require_no_agent("accepts a finding", "accept")
    machine, bounds = machine_named(
        target, constants=constants, python=python, max_states=max_states, timeout=timeout, step_timeout=step_timeout
    )
    reason, held = _reason(note), _key_file(monitor, key, keys, machine.file)
    if not held.is_locked:
        message = "Only a person accepts a finding, and this key has no passphrase, so any program could use it."
        raise Refusal("not-a-person", message, "Use a key made by `polygraph keygen --person`.")
    examined = examine(machine, bounds, monitor)
    if not examined.code:
        return Report("accept", [examined.subject])
    findings = {finding.id: finding for finding in examined.subject.findings}
    if id not in findings:
        remedy = suggest(id, findings) or "It needs no acceptance."
        raise Refusal("bad-option", f"{examined.subject.name} has no finding `{id[:40]}`.", remedy)
    prompt = f"{finding_text(findings[id])}\nPassphrase, to accept this: "
    signer = held.signer(lambda: _passphrase(monitor, prompt))
    signed = signing.accept(findings[id], examined.code, machine.file, signer, reason)
    answer = {"id": id, "finding": signed.finding, "by": signed.by, "file": shown(approvals_file(machine.file))}
    return Report("accept", answer=answer)


@command("rules approve", writes=True, audience="person")
def approve(
    monitor: Monitor,
    target: Annotated[str, Help("The new version's file.")],
    rule: Annotated[str, Help("The old rule's name.")],
    id: Annotated[str, Help("The id of its change, as `evolve` or `gate` printed it.")],
    *,
    note: Reason,
    by: Annotated[str | None, Help("The person who approves.  [default: git's user.name]", "NAME")] = None,
) -> Report:
    """Record a person's approval of one weakened rule. It runs no code.

    `evolve` and `gate` print the command.
    """
    from polygraph.machines.admission import approvals
    from polygraph.machines.rules.ledger_people import person

    file = _machine_file(target)[0]
    author = person(by, file, "approves a weakened rule", "rules approve")
    approval, is_new = approvals.approve(file, rule, id, author, _reason(note))
    answer = {"id": id, "rule": rule, "by": approval.by, "added": is_new}
    return Report("rules approve", answer=answer | {"file": shown(approvals.approvals_file(file))})


def _verify(target: str, keys: str | None) -> Report:
    from polygraph.machines.admission.certificates import certificate_file, certificates_beside, verified
    from polygraph.machines.admission.keys import trusted_keys

    file, name = _machine_file(target)
    trusted, rows = trusted_keys(_keys_file(keys, project_root(file))), []
    if not (places := [certificate_file(file, name)] if name else certificates_beside(file)):
        raise Refusal("not-admitted", "No certificate lies beside the file.", "Run `polygraph admit`.", shown(file))
    for place in places:
        certificate = verified(place, trusted)
        row = {"certificate": shown(place), "machine": certificate.code.machine, "time": certificate.time}
        accepted = [{"finding": each.finding, "by": each.by, "note": each.note} for each in certificate.acceptances]
        sources, by = list(certificate.code.sources), trusted[certificate.key].name
        rows.append({**row, "by": by, "sources": sources, "accepted": accepted})
    return Report("admit", answer={"verified": rows})


def _machine_file(target: str) -> tuple[Path, str | None]:
    from polygraph.machines.check.targets import split_target

    file, name = split_target(target)
    if file.is_dir():
        raise Refusal("no-machine", "This takes one machine, not a folder.", "Give FILE or FILE::Class.", shown(file))
    return file, name


def _keys_file(keys: str | None, project: Path) -> Path:
    from polygraph.machines.admission.keys import KEYS_FILE

    return Path(keys).expanduser() if keys else project / KEYS_FILE


def _key_file(monitor: Monitor, key: str | None, keys: str | None, machine_file: Path) -> "KeyFile":
    from polygraph.machines.admission.keys import KeyFile

    if not key:
        raise Refusal("bad-option", "There is no key to sign with.", "Give --key FILE. `polygraph keygen` makes one.")
    project = project_root(machine_file)
    held = KeyFile(Path(key).expanduser(), project, _keys_file(keys, project))
    if held.is_locked:
        _require_terminal(monitor)
    return held


def _reason(note: str) -> str:
    from polygraph.machines.rules.ledger_desk import short_text

    if not (reason := short_text(note, "--note")):
        raise Refusal("bad-option", "--note is empty.", "Say why.")
    return reason


def _require_terminal(monitor: Monitor) -> None:
    if not monitor.can_ask:
        raise Refusal("no-terminal", "There is nobody to ask for a passphrase.", "Use a terminal, with no --json.")


def _passphrase(monitor: Monitor, prompt: str) -> str:
    from polygraph.core.monitor import Question

    _require_terminal(monitor)
    return monitor.ask(Question(prompt, "", is_secret=True))
