"""The routes. Each checks what it was given, and hands it to the runtime on a thread."""

import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from polygraph.core.errors import PolygraphError, Refusal, suggest
from polygraph.core.values import decode
from polygraph.machines.runtime.errors import StoreUnavailable
from polygraph.machines.runtime.runtime import Runtime
from polygraph.machines.runtime.steps import Result
from polygraph.web.access import Rate
from polygraph.web.instances.console import Console
from polygraph.web.instances.metrics import Metrics
from polygraph.web.instances.openapi import BODIES, OPERATIONS, description
from polygraph.web.problems import as_json, failure, object_in, whole_number

_LARGEST_PAGE, _USUAL_PAGE = 1000, 100
_LAST_PLACE = 2**63 - 1
#: Anyone may ask after its health, so the database is asked no more often than this.
_SECONDS_HEALTHY = 1.0


class InstanceApi:
    def __init__(self, runtime: Runtime, metrics: Metrics, requests_per_minute: int) -> None:
        self._runtime, self._metrics, self._rate = runtime, metrics, Rate(requests_per_minute, "requests")
        self._health: tuple[float, bool] | None = None

    def routes(self, console: Console) -> list[Route]:
        paths: dict[str, dict[str, str]] = {}
        for name, operation in OPERATIONS.items():
            paths.setdefault(operation.path.replace("{id}", "{id:path}"), {})[operation.method] = name
        return [
            *(Route(path, self._endpoint(names), methods=list(names)) for path, names in paths.items()),
            Route("/health", self.health),
            Route("/metrics", lambda _: Response(self._metrics.text(), media_type="text/plain; version=0.0.4")),
            Route("/api/openapi.json", lambda _: as_json(description())),
            *(Route(path, self._limited(read)) for path, read in console.pages().items()),
        ]

    def _limited(self, read: Callable[[Request], Any]) -> Callable[[Request], Response]:
        def answer(request: Request) -> Response:
            self._rate.count()
            return as_json(read(request))

        return answer

    def _endpoint(self, names: dict[str, str]) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            name, started = names.get(request.method) or names["GET"], time.perf_counter()
            try:
                self._rate.count()
                given = await _given(request, name)
                response: Response = await run_in_threadpool(partial(getattr(self, name), **given))
            except PolygraphError as error:
                response = failure(error)
            self._metrics.answered(name, response.status_code, time.perf_counter() - started)
            return response

        return answer

    def health(self, request: Request) -> Response:
        if not self._health or time.monotonic() > self._health[0] + _SECONDS_HEALTHY:
            try:
                self._runtime._core.read(lambda database: database.run("SELECT format FROM polygraph_format"))
                self._health = time.monotonic(), True
            except StoreUnavailable:
                self._health = time.monotonic(), False
        return as_json({"status": "ok"}) if self._health[1] else as_json({"status": "store-unavailable"}, 503)

    def machines(self) -> Response:
        listed = [
            {"name": each.name, "version": each.version, "actions": {n: each.signature(n) for n in each.inputs}}
            for each in self._runtime._core.catalog
        ]
        return as_json({"machines": listed})

    def create(
        self, machine: str, id: str, fields: Any = None, action: str | None = None, payload: Any = None
    ) -> Response:
        if payload and not action:
            raise Refusal("usage", "There is a `payload`, and no `action` to take it.", "Name the first action.")
        result = self._runtime.create(machine, id, fields, action=action, payload=payload)
        return _answer(result, 200 if result.duplicate else 201)

    def dispatch(self, id: str, action: str, request_id: str, payload: Any = None) -> Response:
        return _answer(self._runtime.dispatch(id, action, payload, request_id=request_id), 200)

    def instance(self, id: str) -> Response:
        return as_json(vars(self._runtime.instance(id)))

    def instances(self, where: str = "{}", limit: str = "", **chosen: Any) -> Response:
        most = _limit(limit)
        found = self._runtime.instances(where=_fields_in(where), limit=most, **chosen)
        return as_json({"instances": list(map(vars, found)), "next": found[-1].id if len(found) == most else None})

    def journal(self, id: str, after: str = "", limit: str = "") -> Response:
        most = _limit(limit)
        found = self._runtime.journal(id, after=whole_number(after, "after", -1, _LAST_PLACE), limit=most)
        return as_json({"entries": list(map(vars, found)), "next": found[-1].seq if len(found) == most else None})

    def feed(self, cursor: str = "", limit: str = "") -> Response:
        found, following = self._runtime.feed(whole_number(cursor, "cursor", 0, _LAST_PLACE), limit=_limit(limit))
        return as_json({"entries": list(map(vars, found)), "cursor": following})

    def tasks(self, status: str | None = None, instance: str | None = None, limit: str = "") -> Response:
        return as_json(
            {"tasks": list(map(vars, self._runtime.tasks(status=status, instance=instance, limit=_limit(limit))))}
        )


async def _given(request: Request, name: str) -> dict[str, Any]:
    """A misspelt filter is refused, or it would seem to match everything."""
    operation, query = OPERATIONS[name], request.query_params
    for key in query.keys() - set(operation.query):
        raise Refusal("usage", f"This takes no `{key[:80]}`.", suggest(key[:80], operation.query) or "Leave it out.")
    if operation.method == "GET":
        return {key: value for key, value in query.items() if value} | request.path_params
    if not request.headers.get("authorization", "").lower().startswith("bearer "):
        raise Refusal("not-offered", "The console's cookie only reads.", "Send `Authorization: Bearer TOKEN`.")
    body = {key: value for key, value in (await object_in(request, tuple(BODIES[name]))).items() if value is not None}
    for key, (kind, is_required, about) in BODIES[name].items():
        if (is_required or key in body) and not isinstance(body.get(key), kind):
            raise Refusal("usage", f"`{key}` is missing, or is not {'text' if kind is str else 'an object'}.", about)
    return body | request.path_params


def _answer(result: Result, status: int) -> Response:
    """A client that looks only at the status must not take a refusal for a step."""
    body = asdict(result)
    if result.accepted:
        return as_json(body, status)
    remedy = "It is in the journal, and this request id will always get this answer."
    return as_json(body | {"error": {"code": result.outcome, "message": result.reason, "remedy": remedy}}, 409)


def _limit(text: str) -> int:
    with suppress(Refusal):
        if limit := whole_number(text, "limit", _USUAL_PAGE, _LARGEST_PAGE):
            return limit
    raise Refusal("bad-request", "`limit` is out of range.", f"Give a whole number from 1 to {_LARGEST_PAGE:,}.")


def _fields_in(text: str) -> dict[str, Any]:
    """Values are written as a state shows them, so that one can be copied."""
    try:
        if isinstance(fields := json.loads(text), dict):
            return {name: decode(value) for name, value in fields.items()}
    except (ValueError, RecursionError):
        pass
    raise Refusal("bad-request", "`where` is not a JSON object.", 'Write it as {"status": "paid"}.')
