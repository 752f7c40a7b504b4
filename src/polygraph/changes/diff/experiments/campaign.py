"""All the experiments in one language, and how the time is shared between them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from polygraph.changes.diff.contract import Example
from polygraph.changes.diff.edits.reach import Exposure
from polygraph.changes.diff.edits.survey import Omission, family_of
from polygraph.changes.diff.experiments.bench import NEW, OLD, Bench
from polygraph.changes.diff.experiments.clusters import Cluster, Clusters
from polygraph.changes.diff.experiments.experiment import Experiment
from polygraph.changes.diff.experiments.successors import successors
from polygraph.changes.diff.experiments.suites import Suites
from polygraph.changes.diff.languages.contract import SCRIPT, Public, Surface
from polygraph.core.display import plural
from polygraph.core.errors import Refusal
from polygraph.functions.inputs.build import Unbuildable
from polygraph.functions.languages.contract import Arguments, Target
from polygraph.functions.probe.outcome import Call
from polygraph.memory.past import Past

#: How far from the change a function is taken to be that only shares a file with it.
_BYSTANDER = 99
_FIRST_CALLS, _BYSTANDER_CALLS = 500, 120
#: A function has been searched enough after this many calls with no new branch: one that changed, and any other.
_ENOUGH = (25_000, 5000)
_FIRST_SHARE, _SLICE_SECONDS, _MOST_BYSTANDERS = 0.55, 0.5, 200


@dataclass
class Trial:
    """An example from the description, as it ran."""

    before: Call
    after: Call
    cluster: Cluster | None
    experiment: Experiment


@dataclass
class Aim:
    public: tuple[Public, Public]
    exposure: Exposure
    experiment: Experiment | None = None
    #: Why it was not compared.
    obstacle: str = "the budget ran out"


@dataclass
class Campaign:
    bench: Bench
    #: The dotted prefixes that `--only` names.
    only: tuple[str, ...]
    show: Callable[[str], None]
    surfaces: list[Surface] = field(default_factory=lambda: [Surface(), Surface()])
    aims: list[Aim] = field(default_factory=list)
    clusters: Clusters = field(default_factory=lambda: Clusters([]))
    omissions: list[Omission] = field(default_factory=list)
    #: Every public module that was considered, wanted or not.
    modules: set[str] = field(default_factory=set)
    #: What earlier runs learnt, by `FILE::name`; and how many of their witnesses were taken up.
    pasts: dict[str, Past] = field(default_factory=dict)
    old_witnesses: int = 0

    @property
    def near(self) -> list[Aim]:
        """Those that can reach the change."""
        return [aim for aim in self.aims if aim.exposure.distance < _BYSTANDER]

    def is_wanted(self, name: str) -> bool:
        return not self.only or any(f"{name}.".startswith(f"{each}.") for each in self.only)

    def survey(self, until: float) -> None:
        bench, edits = self.bench, self.bench.edits
        # What nothing is seen to read may be read by anything.
        is_blind = any(not any(each.watched) for each in edits.inputs)
        for side, dialect in enumerate(bench.dialects):
            sources = [each for each in edits.listed(side, "source") if family_of(each) == dialect.name]
            files = set(sources) if is_blind or self.only else edits.touched
            modules = dialect.modules_for(files, sources)
            self.modules |= set(modules.values())
            self.surfaces[side].modules = {
                file: name
                for file, name in modules.items()
                if self.is_wanted(name)
                or any(each.startswith(f"{name}.") and each not in modules.values() for each in self.only)
            }
        runners = []
        for role, surface in zip((OLD, NEW), self.surfaces, strict=True):
            first = next(iter(surface.modules), None)
            path = bench.dialects[role].tree / first if first and family_of(first) != "python" else None
            runners.append(bench.runner(role, Target("", file=path)) if first else None)
        for file in dict.fromkeys([*self.surfaces[0].modules, *self.surfaces[1].modules]):
            for runner, dialect, surface in zip(runners, bench.dialects, self.surfaces, strict=True):
                if runner and file in surface.modules and monotonic() > until:
                    self.omissions += [Omission(file, "the budget ran out")] * (surface is self.surfaces[1])
                    del surface.modules[file]
                elif runner and file in surface.modules:
                    self.show(f"importing {file}")
                    try:
                        dialect.survey(runner, file, surface.modules[file], surface)
                    except Refusal as refusal:
                        surface.broken[file] = refusal
        for side, surface in enumerate(self.surfaces):
            bench.ran_on_import[side].update(surface.ran & bench.watched[side])
            surface.public = {name: each for name, each in surface.public.items() if not edits.is_apart(*each.key)}
        self.choose()

    def choose(self) -> None:
        """The aims, once the surfaces are known."""
        old, new = self.surfaces[0].public, successors(*self.surfaces)
        exposed, seen = self.bench.edits.exposed, set()
        for name in sorted(filter(self.is_wanted, old.keys() & new.keys()), key=lambda name: (name.count("."), name)):
            pair = old[name], new[name]
            if pair[0].identity not in seen and pair[0].can_run and pair[1].kind != "constant":
                seen.add(pair[0].identity)
                keys = [each.key for each in pair] + [(each.key[0], each.key[1].partition(".")[0]) for each in pair]
                found = [exposed[key] for key in keys if key in exposed]
                distance = min((each.distance for each in found), default=_BYSTANDER)
                is_inherited = pair[0].kind == "method" and not name.endswith(pair[0].key[1])
                causes = {cause for each in found for cause in each.causes}
                self.aims.append(Aim(pair, Exposure(distance + is_inherited * (distance < _BYSTANDER), causes)))
        self.aims.sort(key=lambda aim: aim.exposure.distance)
        del self.aims[sum(aim.exposure.distance < _BYSTANDER for aim in self.aims) + _MOST_BYSTANDERS :]
        self.clusters = Clusters([each for aim in self.aims for each in aim.public])

    def begin(self, aim: Aim, prose: str) -> Experiment | None:
        if aim.experiment is None:
            try:
                aim.experiment = Experiment(self.bench, self.clusters, aim.public, aim.exposure.causes, prose)
                aim.experiment.prepare()
                # A teammate's may be malformed in ways that only a probe's own worker is ready for.
                lessons = self.pasts.get("::".join(aim.public[1].key), Past()).lessons
                self.old_witnesses += aim.experiment.remember(
                    [each.witness.get("arguments") for each in lessons if each.tier == "private"]
                )
            except Unbuildable as error:
                aim.obstacle = f"no input can be made for {error}"
            except Refusal as refusal:
                aim.obstacle = refusal.message
        return aim.experiment

    def advance(self, aim: Aim, until: float, calls: int) -> None:
        assert aim.experiment
        self.show(aim.public[0].name)
        try:
            if not aim.experiment.seconds:
                aim.experiment.run_doctests()
            if aim.experiment.is_prepared:
                aim.experiment.advance(until, calls)
        except Refusal as refusal:
            aim.obstacle, aim.experiment = refusal.message, None
            if not aim.public[0].target.module:  # Python's modules were tried by the survey
                side = int(str(self.bench.dialects[1].tree) in str(Path(refusal.file or "").absolute()))
                self.surfaces[side].broken.setdefault(aim.public[side].key[0], refusal)

    def follow(self, leads: dict[str, list[Arguments]], prose: str) -> None:
        """Inputs that differed elsewhere, by function. They are run whatever time is left."""
        for aim in self.aims:
            if (inputs := leads.get(aim.public[0].name)) and (experiment := self.begin(aim, prose)):
                for arguments in inputs if experiment.is_prepared else ():
                    if aim.experiment and experiment.remember([arguments]):
                        self.advance(aim, monotonic(), 1)

    def search(self, until: float, prose: str, suites: Suites | None) -> None:
        """Each function gets a short turn, nearest first. Those that run changed lines then share the rest."""
        first_until = monotonic() + _FIRST_SHARE * (until - monotonic())
        near = sum(aim.exposure.distance < _BYSTANDER for aim in self.aims)
        for at, aim in enumerate(self.aims):
            is_near = at < near
            is_needed = aim.exposure.distance <= 1 or not any(
                each.experiment and each.experiment.touches_changes for each in self.aims
            )
            if monotonic() > (until if is_needed else first_until):
                break
            share = max(first_until - monotonic(), 0) / max(near - at, 1) * (2 if aim.exposure.distance == 0 else 1)
            if self.begin(aim, prose):
                seconds = min(share, _SLICE_SECONDS) if is_near else 0.05
                self.advance(aim, monotonic() + seconds, _FIRST_CALLS if is_near else _BYSTANDER_CALLS)
        while monotonic() < until:
            self._learn(suites, waits=False)
            live = [aim for aim in self.aims if self._is_live(aim)]
            if not live and not self._learn(suites, waits=True):
                break
            for aim in sorted(live, key=_time_had)[:1]:
                self.advance(aim, min(monotonic() + _SLICE_SECONDS, until), 4000)

    def _is_live(self, aim: Aim) -> bool:
        experiment = aim.experiment
        if experiment is None or not experiment.is_prepared or experiment.is_dry:
            return False
        is_changed = aim.exposure.distance == 0
        enough = _ENOUGH[not (is_changed or (experiment.touches_changes and aim.exposure.distance == 1))]
        if not (experiment.touches_changes or is_changed):
            enough = 0 if aim.exposure.distance == _BYSTANDER and not self.bench.edits.inputs else 1500
        return experiment.staleness < enough / (1 + 2 * bool(experiment.sifter.clusters)) or experiment.has_waiting

    def _learn(self, suites: Suites | None, *, waits: bool) -> bool:
        news = suites.news(waits=waits) if suites else {}
        for aim in self.aims:
            file, name = aim.public[0].key
            if aim.experiment and aim.experiment.is_prepared and (calls := news.get((file, name.rpartition(".")[2]))):
                aim.experiment.learn(calls)
        return bool(news)

    def aims_named_in(self, code: str) -> list[Aim]:
        """The nearest to the change first. For a function that is new, the others of its file."""
        words = re.findall(r"[\w$]+", code)
        named = [aim for aim in self.aims if aim.public[0].name.rpartition(".")[2] in words]
        named.sort(key=lambda aim: (aim.exposure.distance, aim.public[0].kind == "class"))
        added = [each for each in self.surfaces[1].public.values() if each.name.rpartition(".")[2] in words]
        return named + [aim for each in added for aim in self.aims if aim.public[1].key[0] == each.key[0]]

    def run_example(self, example: Example, prose: str) -> Trial | None:
        named = self.aims_named_in(example.code)
        with suppress(Refusal):
            if named and (experiment := self.begin(named[0], prose)):
                ((before, after),) = pairs = experiment.run_scripts([{SCRIPT: [example.code]}], sifts=False)
                (sample,) = experiment.sifter.samples(pairs)
                return Trial(before, after, experiment.sifter.file(sample) if sample else None, experiment)
        return None

    def uncompared(self) -> list[Omission]:
        found = []
        for aim in self.aims:
            experiment = aim.experiment
            if aim.exposure.distance < _BYSTANDER and not (experiment and experiment.compared):
                call = next(iter(experiment.obstacles.values()), None) if experiment else None
                reason = aim.obstacle if call is None else _obstacle(call)
                found.append(
                    Omission(aim.public[0].name, reason, matters=reason == Aim.obstacle and not aim.exposure.distance)
                )
            elif experiment and not aim.exposure.distance and experiment.is_prepared and experiment.is_thin:
                reason = f"the budget ran out after {plural(experiment.compared, 'input')}"
                found += [Omission(aim.public[0].name, reason)] * experiment.touches_changes
        touching = [aim.experiment for aim in self.aims if aim.experiment and aim.experiment.touches_changes]
        if not any(each.matters for each in found) and touching and all(each.is_thin for each in touching):
            found += [
                Omission(each.pairing.name, f"the budget ran out after {plural(each.compared, 'input')}")
                for each in touching
            ]
        return found


def _time_had(aim: Aim) -> float:
    """Less counts for a function that changed itself, and more for one in which a change has been found."""
    assert aim.experiment
    weight = (1 if aim.experiment.touches_changes else 3) * (1 + min(aim.exposure.distance, 3))
    return aim.experiment.seconds * weight * (1 + 2 * len(aim.experiment.sifter.clusters))


def _obstacle(call: Call) -> str:
    if call.status == "b":
        return f"the sandbox stopped it: {call.why}" + f" (to allow that, pass {call.flag})" * bool(call.flag)
    return "it did not return in time" if call.status == "f" else f"its arguments could not be built: {call.why}"
