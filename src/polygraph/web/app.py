"""The whole application: the pages, signing in, and the API, behind the guard."""

from contextlib import suppress

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from polygraph.core.errors import Refusal
from polygraph.web.access import Access
from polygraph.web.files import static_file, text_response
from polygraph.web.guard import Guard, client_of, cookie_name, is_signed_in
from polygraph.web.pages import app_page
from polygraph.web.policy import Policy
from polygraph.web.problems import as_json, failure, object_in


class _Door:
    def __init__(self, access: Access, page: str) -> None:
        self._access, self._page = access, page

    async def home(self, request: Request) -> Response:
        if (token := request.query_params.get("token")) is None:
            return text_response(self._page, "text/html")
        # The token leaves the address bar. With one from an earlier start, the page asks for the right one.
        response = RedirectResponse("/", 303)
        with suppress(Refusal):
            self._sign_in(request, token, response)
        return response

    async def session(self, request: Request) -> Response:
        about = {"needs": self._access.needs}
        if request.method == "POST":
            if not isinstance(code := (await object_in(request, ("code",))).get("code"), str):
                raise Refusal("usage", "`code` is missing, or is not text.", 'Send {"code": "..."}.')
            return self._sign_in(request, code.strip(), as_json({"signed_in": True} | about))
        if request.method == "DELETE":
            self._access.close_session(request.cookies.get(cookie_name(request), ""))
            (response := as_json({"signed_in": False} | about)).delete_cookie(cookie_name(request))
            return response
        return as_json({"signed_in": is_signed_in(request, self._access)} | about)

    def _sign_in(self, request: Request, guess: str, response: Response) -> Response:
        self._access.verify(guess, client_of(request))
        is_secure = request.headers.get("origin", "").startswith("https:")
        session = self._access.open_session()
        response.set_cookie(cookie_name(request), session, httponly=True, samesite="strict", secure=is_secure)
        return response


def application(own: list[Route], policy: Policy, access: Access, page: str | None = None) -> ASGIApp:
    door = _Door(access, page or app_page())
    routes = [
        Route("/", door.home),
        Route("/api/session", door.session, methods=["GET", "POST", "DELETE"]),
        Route("/static/{name:path}", lambda request: static_file(request.path_params["name"])),
        Route("/favicon.ico", lambda request: Response(status_code=204)),
        *own,
    ]

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        """Starlette's own router answers a wrong path or method in plain text."""
        for route in routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                return await route.handle({**scope, **found}, receive, send)
            if match is Match.PARTIAL:
                allowed = ", ".join(sorted(route.methods or ()))
                response = failure(Refusal("wrong-method", f"This takes no {scope['method']}.", f"Use {allowed}."))
                response.headers["Allow"] = allowed
                return await response(scope, receive, send)
        raise Refusal("not-found", "There is nothing at this path.", "/api/openapi.json lists the paths.")

    return Guard(dispatch, policy, access)
