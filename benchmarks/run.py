"""Polygraph, Spin and TLC side by side. Fails if their state counts differ, but never for being slow."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from checkers import MODELS, Run, measure, missing_packages, polygraph, spin, tlc

from polygraph.core.resources import cores, show_size

PEERS = {"Spin": spin, "TLC": tlc}
#: Model, sizes, and the peers that run it unless --all-peers is given.
LARGE = [
    ("twophase", {"N": 8}, ("Spin", "TLC")),
    ("philosophers", {"N": 11}, ("Spin", "TLC")),
    ("paxos", {"A": 3, "V": 2, "B": 3}, ("Spin", "TLC")),
    ("dinner", {"N": 11}, ("TLC",)),
    ("twophase", {"N": 9}, ("Spin",)),
    ("philosophers", {"N": 12}, ("Spin",)),
    ("paxos", {"A": 3, "V": 2, "B": 4}, ("Spin",)),
]
SMALL = [
    ("twophase", {"N": 5}, ("Spin", "TLC")),
    ("philosophers", {"N": 6}, ("Spin", "TLC")),
    ("paxos", {"A": 3, "V": 2, "B": 2}, ("Spin", "TLC")),
    ("dinner", {"N": 4}, ("TLC",)),
]
SMOKE = [
    ("twophase", {"N": 3}, ("Spin", "TLC")),
    ("philosophers", {"N": 4}, ("Spin", "TLC")),
    ("paxos", {"A": 2, "V": 2, "B": 2}, ("Spin", "TLC")),
    ("dinner", {"N": 3}, ("TLC",)),
]
#: Models of other shapes, which no peer runs.
SHAPES = [("raft", {"N": 3, "T": 3, "L": 2}), ("jobs", {"J": 5}), ("cache", {"K": 6, "C": 2})]
#: The models that have targets, and how many times as long each peer should take on them.
TARGETED, TIMES = LARGE[-3:], {"Spin": 3, "TLC": 20}
TARGET_ROW = "{:<56}{:>10}  {:<16}{}"
ROW = "{:<24}{:>12}  {:<10}{:>9}{:>11}{:>9}{:>9}"


def label_of(model: str, sizes: dict[str, int]) -> str:
    return " ".join([model, *(f"{name}={size}" for name, size in sizes.items())])


def target(what: str, figure: float, bound: int | float, *, at_most: bool = False) -> str:
    is_met = figure <= bound if at_most else figure >= bound
    wanted = f"at {'most' if at_most else 'least'} {bound:,}"
    return TARGET_ROW.format(what, f"{figure:,.{0 if bound > 100 else 2}f}", wanted, "met" if is_met else "missed")


def median_runs(checkers: dict[str, Callable[[], Run]], repeats: int) -> dict[str, Run]:
    """Checkers take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: checker() for name, checker in checkers.items()} for _ in range(repeats)]
    if len({run.states for runs in rounds for run in runs.values()}) > 1:
        sys.exit(f"The state counts differ: {rounds}")
    return {
        name: sorted((runs[name] for runs in rounds), key=lambda run: run.seconds)[repeats // 2] for name in checkers
    }


def compare(
    model: str, sizes: dict[str, int], peers: list[str], folder: Path, repeats: int, tuned: bool
) -> dict[str, Run]:
    ours = partial(polygraph, MODELS / f"{model}.py", sizes, folder)
    if tuned:
        ours()  # compiles the kernel for this width of state, if it is not cached
    runs = median_runs(
        {"Polygraph": ours} | {name: partial(PEERS[name], model, sizes, folder, tuned) for name in peers}, repeats
    )
    label, base = label_of(model, sizes), runs["Polygraph"]
    for name, run in runs.items():
        head = (label, f"{run.states:,}") if run is base else ("", "same")
        ratios = (
            ("", "")
            if run is base
            else (f"{run.seconds / base.seconds:.1f}x", f"{run.peak_bytes / base.peak_bytes:.1f}x")
        )
        print(ROW.format(*head, name, f"{run.seconds:.2f}", show_size(run.peak_bytes), *ratios).rstrip(), flush=True)
    return runs


def scaling(folder: Path, repeats: int, managers: int) -> list[str]:
    """Start-up is a check that loads the kernel and finds hardly any states."""
    check = partial(polygraph, MODELS / "twophase.py", {"N": managers}, folder)
    runs = median_runs({count: partial(check, f"--workers={count}") for count in "12"}, repeats)
    start_up = polygraph(MODELS / "twophase.py", {"N": 3}, folder, "--engine=tables")
    one, two, label = runs["1"], runs["2"], f"twophase N={managers}"
    print(f"\n{label}: {two.states:,} states; {one.seconds:.2f} s on one thread, and {two.seconds:.2f} s on two")
    gain = (one.seconds - start_up.seconds) / (two.seconds - start_up.seconds)
    print(f"start-up takes {start_up.seconds:.2f} s, and without it two threads are {gain:.2f} times as fast")
    print(f"its peak is {show_size(two.peak_bytes)}, and start-up's {show_size(start_up.peak_bytes)}", flush=True)
    each = (two.peak_bytes - start_up.peak_bytes) / two.states
    return [
        target(f"two threads against one, {label}", one.seconds / two.seconds, 1.6),
        target(f"bytes a state above start-up, {label}", each, 32, at_most=True),
    ]


def small_checks(folder: Path, repeats: int, managers: int) -> float:
    """Gives the reference engine's states a second."""
    example = MODELS.parent.parent / "examples" / "single_charge.py"
    runs = median_runs(
        {"": partial(polygraph, MODELS / "twophase.py", {"N": managers}, folder, "--engine=reference")}, repeats
    )
    rate = runs[""].states / runs[""].seconds
    run = median_runs({"": partial(polygraph, example, {}, folder)}, repeats)[""]
    print(f"\nreference engine, twophase N={managers}: {rate:,.0f} states a second")
    if runs[""].seconds > 1.5 * run.seconds:
        print(f"without the time of a small check: {runs[''].states / (runs[''].seconds - run.seconds):,.0f}")
    imports = measure([[sys.executable, "-X", "importtime", "-m", "polygraph", "check", str(example)]], folder)[0]
    bare = measure([[sys.executable, "-c", ""]], folder)[1]
    kernel = "kernel loaded" if "llvmlite" in imports else "kernel not loaded"
    print(f"a machine of {run.states} states: {run.seconds:.2f} s ({run.seconds / bare:.0f}x a bare Python), {kernel}")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", help="run only these models")
    parser.add_argument("--small", action="store_true", help="sizes that take seconds")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes and untuned peers: only the counts matter")
    parser.add_argument("--all-peers", action="store_true", help="run TLC on the largest sizes too, for minutes each")
    parser.add_argument("--targets", action="store_true", help="only the sizes that have targets")
    parser.add_argument("--largest", action="store_true", help="also twophase N=10, on one thread and on two")
    parser.add_argument("--repeats", type=int, default=1, help="report the median of so many runs")
    options = parser.parse_args()
    if unknown := set(options.models) - {model for model, *_ in (*LARGE, *SHAPES)} or options.repeats < 1:
        parser.error(f"no such model: {unknown}" if options.repeats > 0 else "--repeats must be at least 1")
    if missing := [package for peer in PEERS for package in missing_packages(peer)]:
        sys.exit(f"The benchmark needs more programs. On Debian or Ubuntu: apt-get install {' '.join(missing)}")
    print(f"Whole processes on {cores()} cores. Ratios are the peer's over Polygraph's. Spin includes its build.\n")
    print(ROW.format("model", "states", "checker", "seconds", "peak", "time", "memory"))
    is_large, targets = not (options.smoke or options.small), list[str]()
    with tempfile.TemporaryDirectory() as name:
        folder, repeats = Path(name), options.repeats
        for row in (TARGETED if options.targets else LARGE) if is_large else SMOKE if options.smoke else SMALL:
            model, sizes, peers = row
            if model in (options.models or [model]):
                chosen = list(dict.fromkeys([*peers, *["TLC"] * options.all_peers]))
                runs = compare(model, sizes, chosen, folder, repeats, tuned=not options.smoke)
                for peer, times in TIMES.items() if row in TARGETED else ():
                    what = f"times as fast as {peer}, {label_of(model, sizes)}"
                    unmeasured = TARGET_ROW.format(what, "not run", f"at least {times}", "needs --all-peers")
                    ratio = peer in runs and runs[peer].seconds / runs["Polygraph"].seconds
                    targets.append(target(what, ratio, times) if ratio else unmeasured)
        for model, sizes in SHAPES if is_large and not options.targets else ():
            if model in (options.models or [model]):
                compare(model, sizes, [], folder, repeats, tuned=True)
        if is_large and "twophase" in (options.models or ["twophase"]):
            for managers in (9, 10) if options.largest else (9,):
                targets += scaling(folder, repeats, managers)
        rate = small_checks(folder, repeats, 3 if options.smoke else 5)
    if is_large:
        targets.append(target("states a second, reference engine, twophase N=5", rate, 8000))
        print("", TARGET_ROW.format("measure", "figure", "target", "").rstrip(), *targets, sep="\n")


if __name__ == "__main__":
    main()
