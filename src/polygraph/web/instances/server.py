"""The API, the metrics and the console of one runtime, behind the web app's guard."""

import re
from dataclasses import dataclass
from pathlib import Path

from polygraph.core.errors import Refusal
from polygraph.machines.runtime.runtime import Runtime
from polygraph.web.access import Access
from polygraph.web.app import application
from polygraph.web.instances.api import InstanceApi
from polygraph.web.instances.console import Console
from polygraph.web.instances.metrics import Metrics
from polygraph.web.pages import console_page
from polygraph.web.policy import Policy
from polygraph.web.server import Listener

#: Long enough that guessing is no threat, so wrong guesses never lock out a client with the right token.
_SHORTEST_TOKEN = 24


@dataclass(frozen=True)
class Terms:
    host: str = "127.0.0.1"
    port: int = 0
    host_names: tuple[str, ...] = ()
    #: In place of a random one.
    token: str | None = None
    requests_per_minute: int = 60_000
    group_by: tuple[str, ...] = ()

    def verify(self) -> None:
        if self.token is not None and not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", self.token):
            remedy = f"Set POLYGRAPH_TOKEN to {_SHORTEST_TOKEN} or more random characters: `openssl rand -hex 16`."
            raise Refusal("unsafe-server", "The token is too short, or is not ASCII without spaces.", remedy)
        if not self.host:  # the system would take it for every address
            raise Refusal("bad-option", "--host is empty.", "Give an address, or leave it out.")
        for name in (name for name in self.host_names if not re.fullmatch(r"[A-Za-z0-9._-]+", name)):
            raise Refusal("bad-option", f"`{name}` is no host name.", "Give the name alone, with no scheme or port.")


class InstanceServer(Listener):
    def __init__(self, runtime: Runtime, terms: Terms) -> None:
        policy = Policy(Path.cwd(), terms.host, host_names=terms.host_names, command="polygraph run serve")
        access, api = Access(policy, terms.token), InstanceApi(runtime, Metrics(runtime), terms.requests_per_minute)
        routes = api.routes(Console(runtime, terms.group_by))
        super().__init__(application(routes, policy, access, console_page()), terms.host, terms.port)
        self.token = access.secret
        # A token that outlasts the process is kept out of its log.
        self.start_url = f"{self.url}/" if terms.token else f"{self.url}/?token={self.token}"
