"""Commands of the `run` group: instances and their tasks."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

from polygraph.commands.operating import DatabaseUrl, Machines, open_runtime
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Note, Report, Verdict
from polygraph.core.files import MAX_TEXT_BYTES, decode_text
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.machines.runtime.runtime import Runtime
    from polygraph.machines.runtime.steps import Result

_Id = Annotated[str, Help("The instance's id.")]
_Task = Annotated[str, Help("The task's id, as `polygraph run tasks` lists it.")]
_Payload = Annotated[str | None, Help("The action's arguments, as an object; - reads standard input.", "JSON")]
_Fields = Annotated[str | None, Help("Values by field, as an object; - reads standard input.", "JSON")]
_By = Annotated[str | None, Help("Who does this, for the journal.  [default: git's user.name]", "NAME")]
_Limit = Annotated[int | None, Help("Show at most this many.  [default: 100]", "N")]
_PAGE = 100


@command("run create", writes=True, executes=True, audience="terminal")
def create(
    monitor: Monitor,
    machine: Annotated[str, Help("The machine's class.")],
    id: _Id,
    *,
    fields: _Fields = None,
    action: Annotated[str | None, Help("A first action, taken in the same transaction.", "NAME")] = None,
    payload: _Payload = None,
    database: DatabaseUrl = None,
    machines: Machines = (),
) -> Report:
    """Store a new instance, and make the database if there is none. Repeating this is harmless."""
    if payload is not None and action is None:
        raise Refusal("usage", "--payload is for a first action, and none is named.", "Give --action, or --fields.")
    given, args = _object(fields, "--fields"), _object(payload, "--payload")
    with _running(database, machines, create=True) as runtime:
        return _stepped("run create", runtime, runtime.create(machine, id, given, action=action, payload=args))


@command("run dispatch", writes=True, executes=True, audience="terminal")
def dispatch(
    monitor: Monitor,
    id: _Id,
    action: Annotated[str, Help("The action's name.")],
    *,
    payload: _Payload = None,
    request_id: Annotated[str | None, Help("A repeat of it gets the first answer.  [default: a new one]", "ID")] = None,
    database: DatabaseUrl = None,
    machines: Machines = (),
) -> Report:
    """Take one step of an instance. Its effects and timers wait for a worker."""
    import secrets

    from polygraph.machines.runtime.errors import StoreUnavailable

    args, request_id = _object(payload, "--payload"), secrets.token_hex(8) if request_id is None else request_id
    with _running(database, machines) as runtime:
        try:
            return _stepped("run dispatch", runtime, runtime.dispatch(id, action, args, request_id=request_id))
        except StoreUnavailable as error:
            error.remedy = f"The step may be stored. Try again with --request-id {request_id}."
            raise


@command("run show", audience="terminal")
def show(monitor: Monitor, id: _Id, *, database: DatabaseUrl = None) -> Report:
    """Show an instance's state, and what waits for it."""
    with open_runtime(database) as runtime:
        instance, waiting = asdict(runtime.instance(id)), runtime.tasks(instance=id)
    return Report("run show", answer={"instance": instance, "tasks": list(map(asdict, waiting))})


@command("run list", audience="terminal")
def list_instances(
    monitor: Monitor,
    machine: Annotated[str | None, Help("Only instances of this class.")] = None,
    *,
    status: Annotated[Literal["active", "terminal", "quarantined"] | None, Help("Only those with this status.")] = None,
    where: Annotated[
        tuple[str, ...], Help("Only those with this value, JSON or text. Repeatable.", "FIELD=VALUE")
    ] = (),
    after: Annotated[str | None, Help("Begin after this id, the last of the page before.", "LAST")] = None,
    limit: _Limit = None,
    database: DatabaseUrl = None,
) -> Report:
    """List instances in the order of their ids; with MACHINE, only those of that class."""
    wanted, most = dict(map(_condition, where)), _PAGE if limit is None else limit
    with open_runtime(database) as runtime:
        found = runtime.instances(machine, status=status, where=wanted, after=after, limit=most)
        has_more = found and runtime.instances(machine, status=status, where=wanted, after=found[-1].id, limit=1)
    return Report(
        "run list", answer={"instances": list(map(asdict, found)), "next": found[-1].id if has_more else None}
    )


@command("run journal", audience="terminal")
def journal(
    monitor: Monitor,
    id: _Id,
    *,
    after: Annotated[int | None, Help("Begin after this entry's number, the last of the page before.", "LAST")] = None,
    limit: _Limit = None,
    database: DatabaseUrl = None,
) -> Report:
    """Show what has happened to an instance, oldest first."""
    with open_runtime(database) as runtime:
        entries = runtime.journal(id, after=-1 if after is None else after, limit=_PAGE if limit is None else limit)
        has_more = entries and entries[-1].seq < runtime.instance(id).seq
    answer = {"entries": list(map(asdict, entries)), "next": entries[-1].seq if has_more else None}
    return Report("run journal", answer=answer)


@command("run tasks", audience="terminal")
def tasks(
    monitor: Monitor,
    id: Annotated[str | None, Help("Only those of this instance.")] = None,
    *,
    status: Annotated[Literal["waiting", "escalated", "dead"] | None, Help("Only those with this status.")] = None,
    limit: _Limit = None,
    database: DatabaseUrl = None,
) -> Report:
    """List dead letters, escalations, and the effects, timers and messages that wait; with ID, one instance's."""
    most = _PAGE if limit is None else limit
    with open_runtime(database) as runtime:
        found = runtime.tasks(status=status, instance=id, limit=most)
        if id is not None and not found:
            runtime.instance(id)  # which refuses one that is unknown
    return Report("run tasks", answer={"tasks": list(map(asdict, found)), "at_limit": len(found) == most})


@command("run retry", writes=True, executes=True, audience="terminal")
def retry(
    monitor: Monitor, task: _Task, *, by: _By = None, database: DatabaseUrl = None, machines: Machines = ()
) -> Report:
    """Give a dead letter all its attempts again, under the same idempotency key."""
    return _ruled("retry", task, _anyone(by), database, machines)


@command("run discard", writes=True, executes=True, audience="terminal")
def discard(
    monitor: Monitor, task: _Task, *, by: _By = None, database: DatabaseUrl = None, machines: Machines = ()
) -> Report:
    """Drop a dead letter, or a task of a quarantined instance."""
    return _ruled("discard", task, _anyone(by), database, machines)


@command("run approve", writes=True, executes=True, audience="terminal")
def approve(
    monitor: Monitor, task: _Task, *, by: _By = None, database: DatabaseUrl = None, machines: Machines = ()
) -> Report:
    """Let an effect that a policy escalated go ahead. Only a person may."""
    return _ruled("approve", task, _person(by, "approve"), database, machines)


@command("run reject", writes=True, executes=True, audience="terminal")
def reject(
    monitor: Monitor, task: _Task, *, by: _By = None, database: DatabaseUrl = None, machines: Machines = ()
) -> Report:
    """Deny an effect that a policy escalated. Only a person may."""
    return _ruled("reject", task, _person(by, "reject"), database, machines)


@command("run repair", writes=True, executes=True, audience="terminal")
def repair(
    monitor: Monitor,
    id: _Id,
    *,
    fields: Annotated[str, Help("Values by field, as an object; - reads standard input.", "JSON")],
    by: _By = None,
    database: DatabaseUrl = None,
    machines: Machines = (),
) -> Report:
    """Set fields of a quarantined instance, which must then keep its rules. Only a person may."""
    name, given = _person(by, "repair"), _object(fields, "--fields")
    with _running(database, machines) as runtime:
        return _stepped("run repair", runtime, runtime.repair(id, given, by=name))


@command("run resume", writes=True, executes=True, audience="terminal")
def resume(
    monitor: Monitor, id: _Id, *, by: _By = None, database: DatabaseUrl = None, machines: Machines = ()
) -> Report:
    """End an instance's quarantine, so that what waited for it is delivered. Only a person may."""
    name = _person(by, "resume")
    with _running(database, machines) as runtime:
        return _stepped("run resume", runtime, runtime.resume(id, by=name))


@contextmanager
def _running(database: str | None, machines: Sequence[str], *, create: bool = False) -> Iterator["Runtime"]:
    """What an action prints must not get into the report."""
    with redirect_stdout(sys.stderr), open_runtime(database, machines, create=create) as runtime:
        yield runtime


def _stepped(name: str, runtime: "Runtime", result: "Result") -> Report:
    from polygraph.machines.runtime.errors import UnknownInstance

    answer = {"result": asdict(result), "entry": None, "instance": None}
    try:
        answer["instance"] = asdict(runtime.instance(result.instance))
        answer["entry"] = asdict(runtime.journal(result.instance, after=result.seq - 1, limit=1)[0])
    except UnknownInstance:  # a repeat is answered even once it is archived
        pass
    notes = []
    if not result.accepted:
        message = f"The step was {result.outcome}" + (f": {result.reason}." if result.reason else ".")
        remedy = "Mend the code or use `polygraph run repair`, and then `polygraph run resume`."
        is_stopped = (answer["instance"] or {}).get("status") == "quarantined"
        notes.append(Note("not-accepted", message, remedy=remedy * is_stopped, verdict=Verdict.REFUSED))
    return Report(name, notes=notes, answer=answer)


def _ruled(verb: str, task: str, by: str, database: str | None, machines: Sequence[str]) -> Report:
    with _running(database, machines) as runtime:
        getattr(runtime, verb)(task, by=by)
    return Report(f"run {verb}", answer={"task": task, "by": by})


def _anyone(by: str | None) -> str:
    from polygraph.machines.rules.ledger_people import proposer

    return proposer(by, Path.cwd() / "any")


def _person(by: str | None, verb: str) -> str:
    from polygraph.machines.rules.ledger_people import agent_variable, person

    if variable := agent_variable():
        message = f"Only a person may {verb}, and {variable} says that a coding agent is running this."
        raise Refusal("not-a-person", message, f"Ask the user to run `polygraph run {verb}` in their own terminal.")
    return person(by, Path.cwd() / "any")


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _object(text: str | None, flag: str) -> dict[str, Any]:
    if text == "-":
        text = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1), "-")
    remedy = f"""Write it as {flag} '{{"name": "value"}}'."""
    try:
        found = {} if text is None else json.loads(text, parse_constant=_no_constant)
    except (ValueError, RecursionError) as error:
        raise Refusal("bad-payload", f"{flag} is not valid JSON: {error}.", remedy) from None
    if not isinstance(found, dict):
        raise Refusal("bad-payload", f"{flag} is not a JSON object.", remedy)
    return found


def _condition(text: str) -> tuple[str, Any]:
    name, sign, value = text.partition("=")
    if not (name and sign):
        raise Refusal("bad-option", f"--where {text[:80]} is not FIELD=VALUE.", "Write it as --where status=paid.")
    try:
        return name, json.loads(value, parse_constant=_no_constant)
    except (ValueError, RecursionError):
        return name, value
