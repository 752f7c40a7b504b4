"""Runs each witness again on the unchanged code, in fresh workers, before it may become a finding."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from polygraph.changes.diff.experiments.bench import Bench
from polygraph.changes.diff.experiments.clusters import Cluster, Sample
from polygraph.changes.diff.experiments.compare import overlaps
from polygraph.core.errors import Refusal
from polygraph.functions.probe.outcome import Call
from polygraph.functions.probe.runner import Manner, Runner

RUNS = 20
HANG_SECONDS = 0.5
_FIRST_HASH_SEED = 11


def confirmed(bench: Bench, clusters: list[Cluster], show: Callable[[], None]) -> list[Cluster]:
    """Those whose witness differs in every one of the interleaved runs, with neither side varying."""
    pairs, alive = bench.dialects[0].confirming_pairs, list(clusters)
    firsts: dict[Cluster, list[Call]] = {}
    for turn in range(pairs):
        if not alive:
            break
        show()
        targets = [function.target for function in alive[0].sample.pairing.functions]
        with ExitStack() as stack:
            runners = [
                stack.enter_context(bench.start(side, targets[side], _FIRST_HASH_SEED + turn)) for side in (0, 1)
            ]
            # In another order each time, so that what one witness leaves behind cannot be what another needs.
            for cluster in alive[turn % len(alive) :] + alive[: turn % len(alive)]:
                holds = False
                with suppress(Refusal):
                    runs = _runs(bench, runners, cluster.sample, RUNS // pairs)
                    holds = all(_repeats(bench, cluster.sample, firsts.setdefault(cluster, run), run) for run in runs)
                if not holds:
                    alive.remove(cluster)
    return alive


def _runs(bench: Bench, runners: list[Runner], sample: Sample, count: int) -> list[list[Call]]:
    manner = Manner(detail=True, seconds=HANG_SECONDS if sample.difference.aspect == "hang" else None)
    for side, runner in enumerate(runners):
        bench.load(runner, side, sample.pairing, {}, traced=False)
    return [[runner.calls([sample.arguments], manner)[0] for runner in runners] for _ in range(count)]


def _repeats(bench: Bench, sample: Sample, first: list[Call], run: list[Call]) -> bool:
    def differ(a: Call, b: Call) -> bool:
        return overlaps(sample.difference.place, {each.place for each in bench.comparer.differences(a, b)})

    if [call.status for call in run] != [sample.before.status, sample.after.status]:
        return False
    return sample.difference.aspect == "hang" or (differ(*run) and not any(map(differ, first, run)))
