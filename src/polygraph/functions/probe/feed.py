"""Draws batches of new inputs from the sources, each in its turn."""

import math
from collections.abc import Iterator
from itertools import islice

import msgspec

from polygraph.core.errors import Refusal, describe
from polygraph.functions import plugins
from polygraph.functions.inputs.ground import Ground
from polygraph.functions.inputs.shape import MISFIT
from polygraph.functions.inputs.sources import InputSource
from polygraph.functions.languages.contract import Arguments
from polygraph.functions.probe.doubts import is_known_to_be_slow

_MOST_ENUMERATED, _MOST_REMEMBERED, _BARREN = 20_000, 2_000_000, 3000


class Feed:
    def __init__(self, ground: Ground) -> None:
        self._ground = ground
        #: Every possible input, if there are few.
        self.every = ground.shape.every(_MOST_ENUMERATED)
        #: Inputs that were sent and not run. They go first.
        self.unrun: list[Arguments] = []
        self.sent, self.most = 0, math.inf
        self._seen: set[int] = set()
        if self.every is not None:
            self._sources: dict[str, Iterator[Arguments | None]] = {"every": iter(self.every)}
        else:
            listed = sorted(plugins.load_all("inputs").items(), key=lambda pair: pair[1].order)
            self._sources = {name: self._open(name, source) for name, source in listed}

    def _open(self, name: str, source: InputSource) -> Iterator[Arguments | None]:
        proposals = source.propose(self._ground)
        if plugins.is_built_in("inputs", name):
            yield from proposals
        for each in proposals:
            adopted = each if each is None else self._ground.shape.adopt(each)
            yield None if adopted is MISFIT else adopted

    def is_new(self, arguments: Arguments) -> bool:
        key = hash(msgspec.json.encode(arguments))
        if key in self._seen:
            return False
        if len(self._seen) < _MOST_REMEMBERED:
            self._seen.add(key)
        return True

    def _take(self, name: str, room: int) -> list[Arguments]:
        taken: list[Arguments] = []
        is_new, proposed = self.is_new, 0
        try:
            for arguments in islice(self._sources[name], room + _BARREN):
                proposed += 1
                if arguments is None:
                    return taken
                if is_new(arguments):
                    taken.append(arguments)
                    if len(taken) == room:
                        return taken
        except Exception as error:
            if plugins.is_built_in("inputs", name) or isinstance(error, Refusal):
                raise
            raise Refusal(
                "bad-plugin", f"The input source `{name}` raised {describe(error)}.", "Mend or uninstall it."
            ) from None
        if proposed < room + _BARREN:
            del self._sources[name]
        return taken

    def allow(self, inputs: list[Arguments]) -> list[Arguments]:
        """As many as the bound on calls has room for. They count as sent."""
        allowed = inputs[: int(max(0, min(len(inputs), self.most - self.sent)))]
        self.sent += len(allowed)
        return allowed

    def give_back(self, inputs: list[Arguments]) -> None:
        self.sent -= len(inputs)
        self.unrun += inputs

    def batch(self, size: int) -> list[Arguments]:
        inputs, self.unrun = self.unrun[:size], self.unrun[size:]
        if self.every is None:
            inputs = [each for each in inputs if not is_known_to_be_slow(self._ground.shape, each)]
        names = list(self._sources)
        for name in names:
            room = int(min(size, self.most - self.sent)) - len(inputs)
            if room > 0:
                inputs += self._take(name, room if name == names[-1] or not self.sent else (room + 1) // 2)
        return self.allow(inputs[:size])
