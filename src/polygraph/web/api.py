"""The routes. Each checks what it was given, and hands it on."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from polygraph.changes.watch.board import current
from polygraph.commands import COMMANDS
from polygraph.commands.explore import explore_with
from polygraph.commands.registry import Command
from polygraph.commands.requests import schema_of
from polygraph.core.errors import Refusal
from polygraph.core.reading import report_from_json
from polygraph.machines.check.explorer import Explorers
from polygraph.render.formats import rendered
from polygraph.render.html.dashboard import dashboard_body, dashboard_page
from polygraph.render.html.overview import report_body
from polygraph.web.archive import Archive
from polygraph.web.confinement import confined_arguments, offered_command
from polygraph.web.files import text_response, whole_page
from polygraph.web.openapi import FORMATS, description_of
from polygraph.web.policy import Policy
from polygraph.web.problems import as_json, object_in, one_of, whole_number
from polygraph.web.project import overview_of
from polygraph.web.runs import Run, Runs

_MOST_ITEMS, _MOST_WORDS = 200, 20
#: A client that takes nothing for so long is dropped. It can rejoin where it was.
_SECONDS_TO_SEND = 60
_BOUNDS_OF_A_PICTURE = {"timeout": 10, "max_states": 10_000}


class Api:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.runs, self.explorers = policy, Runs(policy), Explorers()
        self._archive = Archive(policy.folder, self.runs)

    def routes(self) -> list[Route]:
        return [
            Route("/api/openapi.json", self.openapi),
            Route("/api/project", self.project),
            Route("/api/commands", self.commands),
            Route("/api/commands/{name:path}", self.start_named, methods=["POST"]),
            Route("/api/runs", self.start, methods=["POST"]),
            Route("/api/runs/{id}", self.run),
            Route("/api/runs/{id}/events", self.events),
            Route("/api/runs/{id}/cancel", self.cancel, methods=["POST"]),
            Route("/api/runs/{id}/report", self.report),
            Route("/api/history", self.history),
            Route("/api/reviews/{id}", self.review),
            Route("/api/reviews/{id}/report", self.review_report),
            Route("/api/reviews/{id}/outcomes", self.outcome, methods=["POST"]),
            Route("/api/dashboard", self.dashboard_data),
            Route("/dashboard", self.dashboard),
            Route("/api/explore", self.explore, methods=["POST"]),
            Route("/api/graph", self.graph),
        ]

    def openapi(self, request: Request) -> Response:
        return as_json(description_of(self.policy))

    def project(self, request: Request) -> Response:
        return as_json(overview_of(self.policy))

    def commands(self, request: Request) -> Response:
        keys = ("name", "description", "examines", "executes", "writes")
        listed = [
            {key: getattr(each, key) for key in keys} | {"schema": schema_of(self.policy.parameters(each))}
            for each in self.policy.commands().values()
        ]
        return as_json({"commands": listed})

    async def start(self, request: Request) -> Response:
        body = await object_in(request, ("command", "arguments", "input"))
        if not isinstance(text := body.get("input", ""), str):
            raise Refusal("usage", "`input` is not text.", 'Give the text that {"description": "-"} stands for.')
        command = offered_command(self.policy, body.get("command"))
        return await self._accept(request, command, body.get("arguments", {}), text)

    async def start_named(self, request: Request) -> Response:
        command = offered_command(self.policy, request.path_params["name"].replace("/", " "))
        return await self._accept(request, command, await object_in(request), "")

    async def _accept(self, request: Request, command: Command, given: object, text: str) -> Response:
        waits = one_of(request.query_params.get("wait"), "wait", ("false", "true")) == "true"
        run = self.runs.start(command, await self._confined(command, given), text)
        if not waits:
            return as_json(run.to_json(), 202, {"Location": f"/api/runs/{run.id}"})
        await self._wait(request, run)
        return as_json(run.to_json() | {"report": run.report})

    async def _confined(self, command: Command, given: object) -> dict[str, Any]:
        return await asyncio.to_thread(confined_arguments, self.policy, command, given)

    async def _wait(self, request: Request, run: Run) -> None:
        """A client that leaves now never learnt the run's id, so the run is cancelled."""

        async def cancel_when_gone() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            self.runs.cancel(run)

        watcher = asyncio.create_task(cancel_when_gone())
        try:
            await run.wait()
        finally:
            watcher.cancel()

    async def _answer(self, request: Request, name: str, given: dict[str, Any]) -> dict[str, Any]:
        """A command's answer. If it has none, its reason is the request's."""
        run = self.runs.start(COMMANDS[name], await self._confined(COMMANDS[name], given), is_quick=True)
        await self._wait(request, run)
        report = report_from_json(run.report or {})
        if report.answer is not None:
            return report.answer
        notes = [*report.notes, *(note for subject in report.subjects for note in subject.notes)]
        note = next((each for each in notes if each.verdict == report.verdict), notes[0])
        place = note.location
        raise Refusal(note.code, note.message, note.remedy, place.file, place.line)

    async def run(self, request: Request) -> Response:
        return as_json((await self._archive.find(request.path_params["id"])).to_json())

    async def events(self, request: Request) -> Response:
        run = await self._archive.find(request.path_params["id"])
        last = request.headers.get("last-event-id") or request.query_params.get("after")
        after = whole_number(last, "Last-Event-ID", 0)
        if run.ended and after == len(run.log):
            return Response(status_code=204)  # which tells a browser not to reconnect

        async def stream() -> AsyncIterator[ServerSentEvent]:
            # An id past the end is from before a restart.
            async for id, name, data in run.events(after if after <= len(run.log) else 0):
                yield ServerSentEvent(data, event=name, id=str(id), sep="\n")

        return EventSourceResponse(stream(), sep="\n", send_timeout=_SECONDS_TO_SEND)

    async def cancel(self, request: Request) -> Response:
        run = await self._archive.find(request.path_params["id"])
        if not self.runs.cancel(run) and run.stored and not run.ended:
            await asyncio.to_thread(self._archive.halt, run.stored)
        return as_json(run.to_json(), 202)

    async def report(self, request: Request) -> Response:
        run = await self._archive.find(request.path_params["id"])
        return await asyncio.to_thread(_formatted, request, run.report)

    async def history(self, request: Request) -> Response:
        asked = request.query_params
        first = whole_number(asked.get("offset"), "offset", 0)
        page = slice(first, first + whole_number(asked.get("limit"), "limit", 50, _MOST_ITEMS))
        if len(words := asked.get("q", "").split()) > _MOST_WORDS:
            raise Refusal("bad-request", f"`q` has more than {_MOST_WORDS} words.", "Give fewer.")
        live, filters = list(self.runs.known.values()), (asked.get("command", ""), asked.get("verdict", ""))
        return as_json(await asyncio.to_thread(self._archive.history, live, words, *filters, page))

    def review(self, request: Request) -> Response:
        return as_json(self._archive.review(request.path_params["id"])[0])

    def review_report(self, request: Request) -> Response:
        return _formatted(request, self._archive.review(request.path_params["id"])[1])

    async def outcome(self, request: Request) -> Response:
        body = await object_in(request, ("number", "judgement", "note", "by"))
        body["by"] = body.get("by") or "user"  # whoever sends it need not be the one that git knows here
        return as_json(await self._answer(request, "outcome", body | {"id": request.path_params["id"]}))

    def dashboard_data(self, request: Request) -> Response:
        return as_json(current(self.policy.folder, {}))

    def dashboard(self, request: Request) -> Response:
        theme = request.query_params.get("theme")
        options = {"theme": one_of(theme, "theme", ("auto", "light", "dark")) if theme else None}
        answer = current(self.policy.folder, options)
        if one_of(request.query_params.get("format"), "format", ("html", "fragment")) == "fragment":
            return text_response(dashboard_body(answer), "text/html")
        return whole_page(dashboard_page(answer))

    async def explore(self, request: Request) -> Response:
        body = await object_in(request)
        if not isinstance(path := body.pop("path", []), list):
            raise Refusal("usage", "`path` is not a list.", "Give the labels of the steps, from the first.")
        steps = [json.dumps([s.get("action"), s.get("args", {})]) if isinstance(s, dict) else s for s in path]
        arguments = await self._confined(COMMANDS["explore"], {"step": steps} | body)
        options: dict[str, Any] = arguments | {"sandbox": self.policy.required_sandbox}
        return as_json(await asyncio.to_thread(explore_with, self.explorers, self.runs.starts.count, **options))

    async def graph(self, request: Request) -> Response:
        asked = request.query_params
        given: dict[str, Any] = {name: asked.getlist(name) for name in ("set", "group_by")}
        given |= _BOUNDS_OF_A_PICTURE
        given |= {"target": asked.get("target"), "figure": asked.get("figure", "graph"), "format": "svg"}
        given |= {"theme": one_of(asked.get("theme"), "theme", ("light", "dark")), "finding": asked.get("finding")}
        (picture,) = (await self._answer(request, "draw", given))["pictures"]
        policy = "default-src 'none'; style-src 'unsafe-inline'; sandbox"
        return text_response(picture["text"], "image/svg+xml", {"Content-Security-Policy": policy})


def _formatted(request: Request, saved: dict[str, Any] | None) -> Response:
    form = one_of(request.query_params.get("format"), "format", tuple(FORMATS))
    if saved is None:
        raise Refusal("not-finished", "It has no report yet.", "Ask again once it has ended.")
    if form == "json":
        return as_json(saved)
    report = report_from_json(saved)
    text = str(report_body(report)) if form == "fragment" else rendered(report, form)
    return whole_page(text) if form == "html" else text_response(text, FORMATS[form])
