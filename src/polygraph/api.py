"""Polygraph's commands as typed functions. Each returns the report that `--json` prints."""

import os
from collections.abc import Sequence

from polygraph.commands import COMMANDS
from polygraph.commands.machine import SandboxLevel
from polygraph.core.change import ChangeFinding, ChangeSubject, Claim
from polygraph.core.evidence import CallFinding, FunctionSubject, Patch, Report, Verdict
from polygraph.core.monitor import Monitor

__all__ = [
    "CallFinding",
    "ChangeFinding",
    "ChangeSubject",
    "Claim",
    "FunctionSubject",
    "Patch",
    "Report",
    "Verdict",
    "diff",
    "probe",
]

_Path = str | os.PathLike[str]


def probe(
    target: _Path,
    *,
    pre: Sequence[str] = (),
    post: Sequence[str] = (),
    budget: float | None = None,
    calls: int | None = None,
    seed: int | None = None,
    call_timeout: float | None = None,
    repair_budget: float | None = None,
    patch: _Path | None = None,
    apply: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    max_memory: str | None = None,
    sandbox: SandboxLevel | None = None,
    allow_network: bool = False,
    allow_write: Sequence[_Path] = (),
    allow_subprocess: bool = False,
    python: _Path | None = None,
    model: str | None = None,
    max_tokens: int | None = None,
    show_prompts: bool = False,
    no_model: bool = False,
) -> Report:
    """As `polygraph probe`. Bad input raises nothing: it gives a report whose verdict is `refused`."""
    return COMMANDS["probe"].run(
        Monitor(),
        target=os.fspath(target),
        pre=_texts(pre),
        post=_texts(post),
        budget=budget,
        calls=calls,
        seed=seed,
        call_timeout=call_timeout,
        repair_budget=repair_budget,
        patch=patch and os.fspath(patch),
        apply=apply,
        workers=workers,
        cluster=cluster,
        max_memory=max_memory,
        sandbox=sandbox,
        allow_network=allow_network,
        allow_write=_texts(allow_write),
        allow_subprocess=allow_subprocess,
        python=python and os.fspath(python),
        model=model,
        max_tokens=max_tokens,
        show_prompts=show_prompts,
        no_model=no_model,
    )


def diff(
    target: str | None = None,
    *,
    old: _Path | None = None,
    new: _Path | None = None,
    description: _Path | None = None,
    only: Sequence[str] = (),
    budget: float | None = None,
    seed: int | None = None,
    fetch_changelogs: bool = False,
    cluster: str | None = None,
    max_memory: str | None = None,
    sandbox: SandboxLevel | None = None,
    allow_network: bool = False,
    allow_write: Sequence[_Path] = (),
    allow_subprocess: bool = False,
    python: _Path | None = None,
    control_review: bool = False,
    model: str | None = None,
    max_tokens: int | None = None,
    show_prompts: bool = False,
    no_model: bool = False,
) -> Report:
    """As `polygraph diff`. The report's `change` has the ruling, unless its verdict is `refused`."""
    return COMMANDS["diff"].run(
        Monitor(),
        target=target,
        old=old and os.fspath(old),
        new=new and os.fspath(new),
        description=description and os.fspath(description),
        only=_texts(only),
        budget=budget,
        seed=seed,
        fetch_changelogs=fetch_changelogs,
        cluster=cluster,
        max_memory=max_memory,
        sandbox=sandbox,
        allow_network=allow_network,
        allow_write=_texts(allow_write),
        allow_subprocess=allow_subprocess,
        python=python and os.fspath(python),
        control_review=control_review,
        model=model,
        max_tokens=max_tokens,
        show_prompts=show_prompts,
        no_model=no_model,
    )


def _texts(given: Sequence[_Path]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(os.fspath(each) for each in given)
