"""The search of one public function for inputs on which the two sides differ."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from time import monotonic
from typing import Any

from polygraph.changes.diff.edits.reach import Cause
from polygraph.changes.diff.experiments import seeds
from polygraph.changes.diff.experiments.bench import NEW, OLD, Bench, Pairing
from polygraph.changes.diff.experiments.clusters import Clusters
from polygraph.changes.diff.experiments.sifter import Sifter
from polygraph.changes.diff.languages.contract import SCRIPT, Public
from polygraph.core.values import canonical
from polygraph.functions.inputs.ground import Entry, Ground
from polygraph.functions.inputs.numbers import Number
from polygraph.functions.inputs.plain import fitted
from polygraph.functions.inputs.shape import MISFIT, Dice, parts_of
from polygraph.functions.languages.contract import Arguments, Conditions
from polygraph.functions.probe import doubts
from polygraph.functions.probe.feed import Feed
from polygraph.functions.probe.outcome import Call
from polygraph.functions.probe.runner import Manner
from polygraph.functions.spec import examples
from polygraph.functions.spec.specification import Specification

_FIRST_BATCH, _LARGEST_BATCH, _BATCH_SECONDS = 16, 400, 0.15
MANNER = Manner(50_000, 0.25, detail=True)
_MOST_PATHS, _FEWEST = 2000, 100
_NON_FINITE = re.compile(r'"value":"-?(nan|inf|NaN|Infinity)"')


class Experiment:
    def __init__(
        self, bench: Bench, clusters: Clusters, public: tuple[Public, Public], causes: set[Cause], prose: str
    ) -> None:
        """`prose` may quote calls. Raises Refusal or Unbuildable if the function cannot be called."""
        self._bench, self.dialect = bench, bench.dialects[0]
        old = bench.runner(OLD, public[0].target).describe(public[0].target)
        self.spec = spec = Specification(old, Conditions(), bench.edits.documents)
        spec.index, spec.is_stated = bench.indexes[0], True
        # A leading assertion is behaviour like any other, and must not hide its own change.
        spec.conditions = Conditions(pre=tuple(text for text in spec.conditions.pre if text in old.signature.doc))
        new = bench.dialects[1].counterpart(old, public[1].target)
        self.pairing = Pairing(public, (old, new), spec.conditions)
        self._new_source = self._text_of(public[1])
        self._short_name = old.target.name.rpartition(".")[2]
        spec.infer([*seeds.quoted_calls(f"{prose}\n{self._new_source}", self._short_name, spec), *self._new_calls()])
        self.sifter = Sifter(bench, clusters, self.pairing, causes, MANNER)
        self.counts = Counter[str]()
        #: The first call of each status that did not end.
        self.obstacles: dict[str, Call] = {}
        #: Some calls that fail by accident, and alike, on both sides.
        self.crashes: list[tuple[Call, Call]] = []
        self.seconds = 0.0
        self.touches_changes = self.is_dry = self.has_differed = False
        #: Whether batches grow whatever the clock says, for the same inputs under any load.
        self.is_by_count = False
        self._feed: Feed | None = None
        self._paths: set[int] = set()
        self._known = seeds.changed_constants(causes)
        self._size = _FIRST_BATCH
        self._waiting: list[Arguments] = []
        self._has_aimed = False
        self._heeds_non_finite = bool(
            re.search(r"nan|\binf\b|isinf|finite|infinity", spec.source + self._new_source, re.I)
        )

    def _text_of(self, public: Public) -> str:
        document = self._bench.edits.documents[str(self._bench.dialects[1].tree / public.key[0])]
        spans = [(each.line, each.end_line) for each, _ in document.definitions if each.name == public.key[1]]
        return "\n".join(line for first, last in spans for line in document.lines[first - 1 : last])

    def _new_calls(self) -> list[dict[str, Any]]:
        """Those in tests that the change brings."""
        edits = self._bench.edits
        if not any(
            self._short_name in edits.documents[str(edits.trees[1] / each.name)].text
            for each in edits.with_role("test")
        ):
            return []
        file, name = self.pairing.public[1].key
        calls = examples.project_calls(self._bench.indexes[1], str(self._bench.dialects[1].tree / file), name)
        return [
            each for call in calls for each in examples.literal_arguments(call, self.spec.function.signature.parameters)
        ]

    def prepare(self) -> None:
        """Raises Unbuildable. Examples can be run without this."""
        spec, dice = self.spec, Dice(self._bench.settings.seed)
        shape = spec.shape()
        dice.learn([*self._known, *spec.constants()])
        self.ground = Ground(shape, dice, Conditions(), self._compare, spec.node, spec.grammar, spec.examples(shape))
        self.sifter.ground = self.ground
        self._feed = Feed(self.ground)

    @property
    def is_prepared(self) -> bool:
        return self._feed is not None

    @property
    def is_thin(self) -> bool:
        return self.is_prepared and self.compared < _FEWEST and not self.is_dry

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def compared(self) -> int:
        return self.counts["r"] + self.counts["x"]

    @property
    def staleness(self) -> int:
        """Calls since the last new branch."""
        return self.ground.calls - self.ground.last_news

    def run_scripts(self, scripts: list[Arguments], *, sifts: bool = True) -> list[tuple[Call, Call]]:
        pairs = self._bench.both(self.pairing, scripts, MANNER)
        self._absorb(pairs, sifts=sifts)
        return pairs

    def run_doctests(self) -> None:
        if self.spec.grammar == "python":
            documented = [*seeds.doctests(self.spec.function.signature.doc), *seeds.doctests(self._new_source)]
            self.run_scripts(list({canonical(each): each for each in documented}.values()))

    def learn(self, recorded: list[dict[str, str]]) -> None:
        """Calls that the tests made."""
        self.offer(seeds.recorded_calls(recorded, self.spec.function.signature.parameters))

    def remember(self, witnesses: list[Any]) -> int:
        """Arguments that once broke the function, encoded, to be tried next. Gives how many still fit."""
        fitting = [each for old in witnesses if (each := fitted(self.ground.shape, old)) is not MISFIT]
        self._waiting[:0] = fitting
        return len(fitting)

    def offer(self, calls: list[dict[str, Any]]) -> None:
        """Arguments by name, to be tried next and varied."""
        found = self.spec.examples(self.ground.shape, calls)
        self.ground.examples += found
        self._waiting += found
        self.is_dry &= not found

    def _next(self) -> list[Arguments]:
        assert self._feed
        waiting, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
        inputs = list(filter(self._feed.is_new, waiting))
        inputs += self._feed.batch(max(self._size - len(inputs), self._size // 4))
        if not self._heeds_non_finite:  # nobody who calls a change a refactor is thinking of NaN
            inputs = [each for each in inputs if not _NON_FINITE.search(canonical(each))]
        return inputs

    def advance(self, until: float, calls: int) -> None:
        """Search until that time, or for that many more calls. At least one batch is run."""
        started, last, barren = monotonic(), self.ground.calls + calls, 0
        while not self.is_dry:
            began, inputs, stuck = monotonic(), self._next(), self.counts["f"]
            barren = 0 if inputs else barren + 1
            self.is_dry = barren > 2
            self._absorb(self._bench.both(self.pairing, inputs, MANNER))
            is_quick = self.counts["f"] == stuck if self.is_by_count else monotonic() - began < _BATCH_SECONDS
            self._size = min(self._size * 2, _LARGEST_BATCH) if is_quick else max(self._size // 2, 2)
            if not self._has_aimed and (self.ground.calls > 40 or self.is_dry):
                self._aim()
            if monotonic() > until or self.ground.calls >= last:
                break
        self.seconds += monotonic() - started

    def _aim(self) -> None:
        self._has_aimed, ground = True, self.ground
        bases = [*ground.examples[:1], *self.passing(2)] or ground.shape.edges(2)
        self._waiting += islice(seeds.aimed_at(self._known, ground.shape, bases, ground.dice), 1500)
        self.is_dry &= not self._waiting
        self._try_nothing()

    def passing(self, most: int) -> list[Arguments]:
        returned = [entry.arguments for entry in (*self.ground.pioneers, *self.ground.entries) if entry.status == "r"]
        return list({canonical(each): each for each in returned}.values())[:most]

    def _try_nothing(self) -> None:
        """Outside the declared types: None, and if that is taken, empty values."""
        bases = self.passing(4)
        for name, shape in self.ground.shape.fields.items():
            kinds = {each.kind for each in self.spec.function.signature.parameters if each.name == name}
            is_flag = shape.adopt(True) is True and shape.adopt("") is MISFIT
            if kinds - {"rest"} and not is_flag and seeds.is_tested_for_nothing(self.spec, name):
                for values in seeds.nothings(self.spec):
                    inputs = [base | {name: v} for v in values if shape.adopt(v) is MISFIT for base in bases]
                    pairs = [pair for pair in self._bench.both(self.pairing, inputs, MANNER) if pair[0].status == "r"]
                    self.sifter.sift(pairs)
                    if inputs and (not pairs or not re.search(rf"(not |!){re.escape(name)}\b", self.spec.source)):
                        break

    def _compare(self, inputs: list[Arguments]) -> list[list[Any]]:
        quick = [each for each in inputs if not doubts.is_known_to_be_slow(self.ground.shape, each)]
        pairs = self._bench.both(self.pairing, quick, replace(MANNER, compare=True))
        self._absorb(
            [pair for pair in pairs if self._heeds_non_finite or not _NON_FINITE.search(canonical(pair[0].arguments))]
        )
        found = {
            id(pair[0].arguments): [[n * 2 + side, *rest] for side in (0, 1) for n, *rest in pair[side].comparisons]
            for pair in pairs
        }
        return [found.get(id(each), []) for each in inputs]

    def _absorb(self, pairs: list[tuple[Call, Call]], *, sifts: bool = True) -> None:
        bench, suspects = self._bench, []
        for before, after in pairs:
            status = before.status if before.status not in "rx" or after.status in "rx" else after.status
            self.counts[status] += 1
            if status not in "rx-":
                self.obstacles.setdefault(status, before if before.status == status else after)
            hits = frozenset([*(hit * 2 for hit in before.hits or ()), *(hit * 2 + 1 for hit in after.hits or ())])
            is_new = (path := hash((status, hits))) not in self._paths
            if is_new and status in "rx" and not self.sifter.is_wrong_guess(before):
                is_crash = status == "x" and not before.result["raised"]["meant"] and before.result == after.result
                self.crashes += [(before, after)] * (is_crash and len(self.crashes) < 50)
                for side, call in enumerate((before, after)):
                    lines = bench.lines(side, call)
                    bench.ran[side].update(lines)
                    self.touches_changes |= bool(lines)
            if SCRIPT not in before.arguments:
                self._learn_from(before, status, hits, is_new)
            self._paths.add(path)
            if before.result != after.result or canonical(before.result) != canonical(after.result):
                suspects.append((before, after))
        if self._feed and pairs:
            for role in (OLD, NEW):
                runner = bench.ready(role, self.pairing)
                self.ground.dice.learn(runner.constants)
                runner.constants.clear()
                if role == OLD and len(self.ground.sites) < len(runner.sites):
                    self.ground.sites |= {number * 2: site for number, site in runner.sites.items()}
        self.has_differed |= bool(suspects)
        self.sifter.sift(suspects * sifts)

    def _learn_from(self, before: Call, status: str, hits: frozenset[int], is_new: bool) -> None:
        ground = self.ground
        ground.calls += status != "-"
        if status == "f" or before.flag == "slow":
            large = [
                part
                for part in parts_of(ground.shape, before.arguments)
                if doubts.size_of(part) > (20 if status == "f" else 5000)
            ]
            for part in large:
                if isinstance(part.shape, Number):
                    part.shape.ceiling = min(part.shape.ceiling, 10_000)
            doubts.slow_down(large)
        if (
            is_new
            and status not in "-f"
            and before.flag != "slow"
            and (len(ground.entries) < _MOST_PATHS or not hits <= ground.covered)
        ):
            ground.record(Entry(before.arguments, status, hits))
        elif status == "r" and not before.flag and not ground.calls % 16:
            ground.recent.append(before.arguments)
