"""Time and peak memory of the main commands, at a usual size and at ten times it. Each runs as a whole process."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from checkers import measure

from polygraph.core.resources import cores, show_size

ROW = "{:<18}{:<12}{:>9}{:>9}{:>10}{:>10}{:>9}{:>10}{:>8}{:>8}"
#: It has 50 states for each value of `high`.
METER = """from dataclasses import dataclass
from polygraph import Machine, action, constant, invariant

SIZE = constant("SIZE", {size})

@dataclass
class Meter(Machine):
    low: int = 0
    high: int = 0

    @action(by=[1, 7])
    def tick(self, by: int):
        self.low = (self.low + by) % 50

    @action(by=[1, 7])
    def turn(self, by: int):
        self.high = (self.high + by) % SIZE

    @invariant
    def in_range(self):
        return 0 <= self.low < 50 and 0 <= self.high < SIZE
"""
TICKET = """from dataclasses import dataclass
from polygraph import Machine, action, invariant, require, terminal

@dataclass
class Ticket(Machine):
    uses: int = 0

    @action
    def use(self):
        require(self.uses < 3, "used up")
        self.uses += 1

    @invariant
    def not_overused(self):
        return self.uses <= 3

    @terminal
    def used_up(self):
        return self.uses == 3
"""
FILL = """import sys
from concurrent.futures import ThreadPoolExecutor
from polygraph.runtime import Runtime
from ticket import Ticket

def use_up(number):
    runtime.create("Ticket", f"t-{number}", action="use")
    runtime.dispatch(f"t-{number}", "use")
    runtime.dispatch(f"t-{number}", "use")

with Runtime("sqlite:///tickets.db", machines=[Ticket]) as runtime, ThreadPoolExecutor(16) as pool:
    list(pool.map(use_up, range(int(sys.argv[1]))))
"""
FUNCTION = "def scaled_{n}(amount: int, label: str) -> str:\n    return label.strip() + str({body})\n\n\n"


def write(folder: Path, name: str, text: str) -> str:
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return name


def meter(folder: Path, states: int) -> str:
    return write(folder, "meter.py", METER.format(size=max(states // 50, 2)))


def state(number: int) -> dict[str, int]:
    return {"low": number % 50, "high": number // 50 % 20}


def traces(folder: Path, count: int) -> str:
    lines, pre = [], state(0)
    for number in range(1, count + 1):
        action, field, size = ("tick", "low", 50) if number % 51 else ("turn", "high", 20)
        post = pre | {field: (pre[field] + 1) % size}
        lines.append(json.dumps({"pre": pre, "action": action, "data": {"by": 1}, "post": post}))
        pre = post
    return write(folder, "steps.ndjson", "".join(f"{line}\n" for line in lines))


def functions(folder: Path, count: int, within: str = "shop", body: str = "amount + {n}") -> str:
    for first in range(0, count, 10):
        texts = (FUNCTION.format(n=n, body=body.format(n=n)) for n in range(first, min(first + 10, count)))
        write(folder, f"{within}/part_{first}.py", "".join(texts))
    return within


def evolve(folder: Path, count: int) -> list[str]:
    fleet = write(folder, "fleet.json", json.dumps(list(map(state, range(count)))))
    new = write(folder, "new.py", METER.format(size=20).replace("self.low + by", "self.low - by"))
    return [meter(folder, 1000), new, "--snapshots", fleet]


def diff(folder: Path, count: int) -> list[str]:
    old, new = functions(folder, count, "old"), functions(folder, count, "new", "{n} + amount")
    return ["--old", old, "--new", new, "--budget", str(10 * count), "--no-model"]


def commit(folder: Path) -> None:
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)


def gate(folder: Path, count: int) -> list[str]:
    for number in range(count):
        write(folder, f"ticket_{number}.py", TICKET)
    commit(folder)
    return ["--base", "main"]


def review(folder: Path, count: int) -> list[str]:
    """One function changes, among so many."""
    functions(folder, count)
    commit(folder)
    edited = folder / "shop" / "part_0.py"
    edited.write_text(edited.read_text().replace("amount + 1)", "1 + amount)"))
    return ["shop", "--budget", "5", "--no-model"]


def stored(folder: Path, count: int, *more: str) -> list[str]:
    write(folder, "ticket.py", TICKET)
    subprocess.run([sys.executable, "-c", FILL, str(count)], cwd=folder, check=True)
    return ["--database", "sqlite:///tickets.db", *more]


#: For each command: what grows, its usual number, and the arguments for so many.
CASES: dict[str, tuple[str, int, Callable[[Path, int], list[str]]]] = {
    "check": ("states", 100_000, lambda at, n: [meter(at, n), "--timeout", "3600"]),
    "draw": ("states", 1000, lambda at, n: [meter(at, n), "--group-by=low", "--output=meter.svg"]),
    "rules harvest": ("states", 100, lambda at, n: [meter(at, n), "--dry-run"]),
    "rules grade": ("states", 100, lambda at, n: [meter(at, n)]),
    "traces generate": ("states", 500, lambda at, n: [meter(at, n), "--output=made"]),
    "traces validate": ("windows", 10_000, lambda at, n: [traces(at, n), "--allow-unfinished"]),
    "replay": ("windows", 10_000, lambda at, n: [meter(at, 1000), "--traces", traces(at, n)]),
    "rules export": (
        "windows",
        10_000,
        lambda at, n: [meter(at, 1000), "--traces", traces(at, n), "--output=o.jsonl"],
    ),
    "evolve": ("instances", 10_000, evolve),
    "gate": ("machines", 3, gate),
    "run list": ("instances", 1000, lambda at, n: stored(at, n, "--where=uses=0")),
    "run audit": ("instances", 1000, lambda at, n: stored(at, n, "--machines=ticket.py")),
    "run export": ("instances", 1000, lambda at, n: stored(at, n, "--machines=ticket.py", "--output=live.ndjson")),
    "run archive": ("instances", 1000, lambda at, n: stored(at, n, "--older-than=0s", "--output=old.jsonl")),
    "run simulate": ("runs", 100, lambda at, n: ["--machines", write(at, "ticket.py", TICKET), f"--runs={n}"]),
    "analyze": ("functions", 1000, lambda at, n: [functions(at, n)]),
    "probe": ("functions", 10, lambda at, n: [functions(at, n), "--calls", "1000", "--no-model"]),
    "diff": ("functions", 5, diff),
    "review": ("functions", 1000, review),
}


def measured(command: str, count: int) -> tuple[float, int]:
    """It ends the benchmark unless the verdict is clean."""
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), "polygraph.toml", "")
        words = [sys.executable, "-m", "polygraph", *command.split(), *CASES[command][2](folder, count)]
        return measure([words], folder)[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CASES, help="Measure this command. Repeatable.")
    parser.add_argument("--scale", type=float, default=1, help="Multiply every size by this.")
    options = parser.parse_args()
    os.environ["POLYGRAPH_NO_MEMORY"] = "1"
    print(f"{cores()} cores. The first check of a large machine compiles the kernel, so run it twice.")
    print(ROW.format("command", "grows in", "usual", "time", "memory", "tenfold", "time", "memory", "time", "memory"))
    for command in options.only or CASES:
        noun, usual, _ = CASES[command]
        counts = [count := max(round(usual * options.scale), 1), count * 10]
        small, large = runs = [measured(command, each) for each in counts]
        cells = [
            cell
            for n, (s, peak) in zip(counts, runs, strict=True)
            for cell in (f"{n:,}", f"{s:.1f} s", show_size(peak))
        ]
        ratios = (f"{after / before:.1f}x" for before, after in zip(small, large, strict=True))
        print(ROW.format(command, noun, *cells, *ratios), flush=True)


if __name__ == "__main__":
    main()
