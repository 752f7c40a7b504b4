"""What has been spent, for all of a user's projects. A charge is on disk before its call is sent."""

import math
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import platformdirs

from polygraph.core.errors import Refusal, newer_format

LEDGER_FORMAT = 1
#: Amounts are whole billionths, so that sums are exact.
_UNIT = 10**9
_MOST = 10**15
_BUSY_SECONDS = 30.0
_SCHEMA = (
    """CREATE TABLE charges (
        id INTEGER PRIMARY KEY, account TEXT NOT NULL, run TEXT NOT NULL, day TEXT NOT NULL, at REAL NOT NULL,
        project TEXT NOT NULL, model TEXT NOT NULL, role TEXT NOT NULL, amount INTEGER NOT NULL,
        settled INTEGER NOT NULL DEFAULT 0,
        tokens_in INTEGER NOT NULL DEFAULT 0, tokens_out INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX charges_of_run ON charges (run, account, amount)",
    "CREATE INDEX charges_of_day ON charges (account, day, amount)",
    f"PRAGMA user_version = {LEDGER_FORMAT}",
)


@dataclass(frozen=True)
class Caps:
    per_run: float | None
    per_day: float | None
    total: float | None = None


@dataclass(frozen=True)
class Overdraft:
    """A reservation that was not made: the name of its cap, that cap, and what was left of it."""

    name: str
    cap: float
    left: float


def ledger_file() -> Path:
    return platformdirs.user_state_path("polygraph") / "spend.db"


def _units(amount: float) -> int:
    return math.ceil(min(round(amount * _UNIT, 3), _MOST))


class Ledger:
    """One run's use of an account: `models`, in US dollars, or another in its own unit. Threads may share it."""

    def __init__(self, account: str, run: str, caps: Caps, project: str = "") -> None:
        self._account, self._run, self._caps, self._project = account, run, caps, project

    def reserve(self, amount: float, model: str, role: str) -> int | Overdraft:
        """The charge's number. Until it is settled it counts in full, so killing its process frees nothing."""
        day, units = time.strftime("%Y-%m-%d"), _units(amount)
        spans = {"per_run": ("AND run = ?", [self._run]), "per_day": ("AND day = ?", [day]), "total": ("", [])}
        with transaction() as db:
            for name, (condition, values) in spans.items():
                if (cap := getattr(self._caps, name)) is not None and units:
                    query = f"SELECT total(amount) FROM charges WHERE account = ? {condition}"
                    left = cap * _UNIT - db.execute(query, [self._account, *values]).fetchone()[0]
                    if units > round(left, 3):
                        return Overdraft(name, cap, max(left, 0) / _UNIT)
            row = (self._account, self._run, day, time.time(), self._project, model, role, units)
            columns = "account, run, day, at, project, model, role, amount"
            return db.execute(f"INSERT INTO charges ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def settle(self, charge: int, amount: float, tokens_in: int = 0, tokens_out: int = 0) -> None:
        with transaction() as db:
            update = "UPDATE charges SET amount = ?, tokens_in = ?, tokens_out = ?, settled = 1 WHERE id = ?"
            db.execute(update, (_units(amount), tokens_in, tokens_out, charge))

    def of_run(self) -> tuple[float, int, int, int]:
        """The amount, the calls, and the tokens in and out, from every process of the run."""
        sums = "total(amount), count(*), total(tokens_in), total(tokens_out)"
        with transaction() as db:
            query = f"SELECT {sums} FROM charges WHERE run = ? AND account = ?"
            amount, calls, tokens_in, tokens_out = db.execute(query, (self._run, self._account)).fetchone()
        return amount / _UNIT, calls, int(tokens_in), int(tokens_out)


def totals(account: str, by: Literal["account", "model", "project", "run"], most: int) -> list[dict[str, Any]]:
    """For each value of one column: runs from the latest, and the others from the dearest."""
    if not os.path.lexists(ledger_file()):
        return []
    query = f"""SELECT {by}, total(amount), total(amount * (day = ?)), total(amount * (1 - settled)), count(*),
        total(1 - settled), total(tokens_in), total(tokens_out), project, max(at)
        FROM charges WHERE account = ? GROUP BY 1 ORDER BY {10 if by == "run" else 2} DESC, 1 LIMIT ?"""
    with transaction() as db:
        rows = db.execute(query, (time.strftime("%Y-%m-%d"), account, most)).fetchall()
    return [
        {by: row[0]}
        | {name: value / _UNIT for name, value in zip(("total", "today", "unsettled"), row[1:4], strict=True)}
        | dict(zip(("calls", "unsettled_calls", "tokens_in", "tokens_out"), map(int, row[4:8]), strict=True))
        | ({"project": row[8], "at": datetime.fromtimestamp(int(row[9]), UTC).isoformat()} if by == "run" else {})
        for row in rows
    ]


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    """Refuses if the ledger cannot be used, since nothing may then be spent."""
    file = ledger_file()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > LEDGER_FORMAT:
                raise newer_format("record of spending", version, str(file))
            for statement in () if version else _SCHEMA:
                db.execute(statement)
            yield db
            db.execute("COMMIT")
    except (OSError, sqlite3.Error) as error:
        message = f"The record of spending cannot be used, so no model is called: {error}."
        remedy = "Free some space or mend its permissions. If it is damaged, move it away; the totals then start again."
        raise Refusal("unusable-ledger", message, remedy, str(file)) from None
