"""What the console's pages read. These paths are the pages' own, and no part of the API."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from starlette.requests import Request

from polygraph import __version__
from polygraph.core.display import changes, show, show_call
from polygraph.core.errors import PolygraphError, Refusal, suggest
from polygraph.machines.check.atlas import Atlas
from polygraph.machines.model.source import file_of
from polygraph.machines.runtime.runtime import Runtime
from polygraph.machines.runtime.views import Entry, Task
from polygraph.web.instances.chart import Chart, Key, atlas_of, children_in
from polygraph.web.instances.counts import instance_counts, snapshots, task_counts

_MOST_COUNTED, _MOST_ENTRIES, _MOST_CHANGES, _MOST_STRAYS, _MOST_LISTED = 100_000, 200, 12, 10, 200
#: A count is kept for so many times as long as it took, so that open pages cannot take the server's time.
_THRIFT = 10


class Console:
    def __init__(self, runtime: Runtime, group_by: tuple[str, ...]) -> None:
        self._runtime, self._catalog, self._group_by = runtime, runtime._core.catalog, group_by
        self._files = {served.name: file_of(served.declared) or "" for served in self._catalog}
        self._sources = {file: _source(file) for file in self._files.values()}
        self._charts: dict[str, Chart | PolygraphError] = {}
        self._counts: dict[str, tuple[float, dict[str, Any]]] = {}
        self._turn = threading.RLock()
        self._require_fields()

    def _require_fields(self) -> None:
        known = {name for served in self._catalog for name in served.blueprint.hints}
        for served in self._catalog if self._group_by else ():
            with suppress(Exception):  # it may need fields
                known |= json.loads(served.codec.dump(served.cls())).keys()
        for name in (name for name in self._group_by if name not in known):
            raise Refusal("unknown-field", f"--group-by names `{name}`, which no machine has.", suggest(name, known))

    def pages(self) -> dict[str, Callable[[Request], Any]]:
        return {
            "/console/overview": lambda _: self.overview(),
            "/console/attention": lambda _: self.attention(),
            "/console/graph": lambda request: self.graph(request.query_params.get("machine", "")),
            "/console/instance": lambda request: self.instance(request.query_params.get("id", "")),
        }

    def overview(self) -> dict[str, Any]:
        names = self._catalog.names
        machines, tasks = self._runtime._core.read(lambda d: (instance_counts(d, names), task_counts(d)))
        return {"version": __version__, "machines": machines, "tasks": tasks}

    def attention(self) -> dict[str, Any]:
        quarantined = self._runtime.instances(status="quarantined", limit=_MOST_LISTED)
        held = {
            each: list(map(_task, self._runtime.tasks(status=each, limit=_MOST_LISTED)))
            for each in ("dead", "escalated")
        }
        return {"quarantined": [vars(each) | {"state": None} for each in quarantined], **held}

    def graph(self, machine: str) -> dict[str, Any]:
        with self._turn:
            if isinstance(chart := self._chart(machine), PolygraphError):
                return _problem(chart)
            if (started := time.monotonic()) >= self._counts.get(machine, (0, {}))[0]:
                counts = self._counted(machine, chart)
                self._counts[machine] = started + (time.monotonic() - started) * _THRIFT, counts
            return {"drawing": chart.drawing, "fields": chart.fields, **self._counts[machine][1]}

    def _counted(self, machine: str, chart: Chart) -> dict[str, Any]:
        boxes: list[Counter[str]] = [Counter() for _ in chart.drawing["boxes"]]
        strays: Counter[Key] = Counter()
        for status, text in islice(snapshots(self._runtime, machine), _MOST_COUNTED):
            if (box := chart.box(key := chart.key(_state(text)))) is None:
                strays[key] += 1
            else:
                boxes[box][status] += 1
        examples = [", ".join(chart.lines(key)) for key, _ in strays.most_common(_MOST_STRAYS)]
        counted = sum(each.total() for each in boxes) + strays.total()
        return {"counts": boxes, "counted": counted, "strays": strays.total(), "stray_values": examples}

    def instance(self, id: str) -> dict[str, Any]:
        instance = self._runtime.instance(id)
        entries = self._runtime.journal(id, after=max(instance.seq - _MOST_ENTRIES, -1), limit=_MOST_ENTRIES)
        chart = self._chart(instance.machine)

        def box(state: dict[str, Any] | None) -> int | None:
            return chart.box(chart.key(state)) if state is not None and isinstance(chart, Chart) else None

        rows, before = [], None
        for entry in entries:
            rows.append(_row(entry, before) | {"from": box(before), "to": box(entry.state)})
            before = before if entry.state is None else entry.state
        return {
            **vars(instance),
            "state": {name: show(value, 400) for name, value in instance.state.items()},
            "box": box(instance.state),
            "entries": rows,
            "tasks": list(map(_task, self._runtime.tasks(instance=id, limit=_MOST_LISTED))),
            **({"drawing": chart.drawing} if isinstance(chart, Chart) else _problem(chart)),
        }

    def _chart(self, machine: str) -> Chart | PolygraphError:
        if machine not in self._files:
            return Refusal("no-graph", f"This server lacks the code of `{machine[:80]}`.", "Add it to --machines.")
        with self._turn:
            if machine not in self._charts:
                try:
                    self._charts[machine] = Chart(self._atlas(machine), self._group_by)
                except PolygraphError as error:
                    self._charts[machine] = error
            return self._charts[machine]

    def _atlas(self, machine: str, *, is_alone: bool = False) -> Atlas:
        if _source(file := self._files[machine]) != self._sources[file]:
            raise Refusal("no-graph", "The machine's file has changed since it was loaded.", "Restart the server.")
        try:
            return atlas_of(f"{file}::{machine}")
        except Refusal:  # a child that signals its parent cannot be searched alone
            for parent in () if is_alone else self._catalog:
                for kind in parent.blueprint.children:
                    if self._catalog[kind.machine].name == machine and isinstance(kind.keys, Collection):
                        keys = [str(getattr(key, "value", key)) for key in kind.keys]
                        if (atlas := children_in(self._atlas(parent.name, is_alone=True), keys)).states:
                            return atlas
            raise


def _source(file: str) -> bytes | None:
    with suppress(OSError):
        return Path(file).read_bytes()
    return None


def _state(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(state := json.loads(text), dict):
            return state
    return {}


def _problem(error: PolygraphError) -> dict[str, Any]:
    return {"problem": {"message": f"There is no graph. {error.message}", "remedy": error.remedy}}


def _task(task: Task) -> dict[str, Any]:
    return vars(task) | {"data": None, "call": show_call(task.name, task.data)}


def _row(entry: Entry, before: dict[str, Any] | None) -> dict[str, Any]:
    changed = changes(before, entry.state) if before is not None and entry.state is not None else []
    return {
        **{key: getattr(entry, key) for key in ("seq", "origin", "outcome", "reason", "at")},
        "call": show_call(entry.action or entry.origin, entry.args),
        "changes": changed[:_MOST_CHANGES] + ["…"] * (len(changed) > _MOST_CHANGES),
        "effects": [str(effect.get("kind", "")) for effect in entry.effects],
    }
