"""Who may use the HTTP API, and for what."""

import socket
import subprocess
from pathlib import Path
from typing import Annotated

import pytest
from helpers import in_process
from surfaces.clients import failed, workers

from polygraph.commands import COMMANDS
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal
from polygraph.execution.sandbox import REQUIRED_LEVEL, Sandbox, at_least_required, strongest_level
from polygraph.web.access import Rate
from polygraph.web.api import Api
from polygraph.web.confinement import confined_arguments
from polygraph.web.policy import Policy

CODE = "open-sesame-1234"


def test_the_token_becomes_a_cookie_that_only_the_servers_own_pages_can_use(serve):
    client = serve()
    door = client.ask("GET", f"/?token={client.token}", Authorization=None)
    cookie, *flags = door.getheader("Set-Cookie").split("; ")
    assert (door.status, door.getheader("Location")) == (303, "/") and client.token not in cookie
    assert {"HttpOnly", "SameSite=strict"} <= set(flags)
    assert client.ask("GET", "/?token=wrong", Authorization=None).getheader("Set-Cookie") is None

    def status(**headers):
        return client.ask("GET", "/api/history", Authorization=None, Cookie=cookie, **headers).status

    assert status() == status(Origin=f"http://{client.address}", Sec_Fetch_Site="same-origin") == 200
    assert status(Origin="http://127.0.0.1:1") == status(Origin="null") == status(Sec_Fetch_Site="same-site") == 403
    assert status(Host="rebound.example") == status(Host="localhost.example") == status(Host="a@localhost") == 400
    client.ask("DELETE", "/api/session", Cookie=cookie)
    assert status() == 401
    page = client.ask("GET", "/", Authorization=None)
    assert "script-src 'self';" in page.getheader("Content-Security-Policy")


def test_every_route_is_described_and_needs_a_sign_in(serve, tmp_path):
    client = serve()
    described = client.get("/api/openapi.json")["paths"]
    names = [each["operationId"] for item in described.values() for key, each in item.items() if key != "parameters"]
    assert len(names) == len(set(names))
    for route in Api(Policy(tmp_path)).routes():
        path, (method,) = route.path.replace("{name:path}", "check"), route.methods - {"HEAD"}
        if described[path][method.lower()].get("security") != []:
            assert failed(client.ask(method, path.replace("{id}", "1"), Authorization=None)) == (401, "not-signed-in")


def test_wrong_codes_and_starts_are_rate_limited(serve):
    client = serve(code=CODE, guesses_per_minute=2, starts_per_minute=1)
    assert client.ask("POST", "/api/commands/status?wait=true").json["report"]["runs"] == []
    assert failed(client.ask("POST", "/api/commands/status")) == (429, "too-many")
    assert failed(client.ask("POST", "/api/explore", {"target": "shop.py"})) == (429, "too-many")
    tries = [client.ask("POST", "/api/session", {"code": code}) for code in (CODE, "é\ud800", "", "third", CODE)]
    assert [each.status for each in tries] == [200, 401, 401, 429, 429] and tries[-1].getheader("Retry-After")
    cookie = tries[0].getheader("Set-Cookie").partition(";")[0]
    assert client.ask("GET", "/api/history", Authorization=None, Cookie=cookie).status == 200

    rate = Rate(1, "starts", iter([0, 0, 59, 60, 60]).__next__)
    rate.count()
    with pytest.raises(Refusal, match="too many starts"):
        rate.count()
    rate.count()


def test_each_bad_request_gets_its_status_and_a_message(serve):
    client = serve()
    for status, *request in [
        (400, "POST", "/api/runs", "{"),
        (400, "POST", "/api/runs", b"\xff\xfe\xfd"),
        (400, "POST", "/api/runs", "[" * 100_000),
        (400, "POST", "/api/runs", []),
        (400, "GET", "/api/history?limit=-1"),
        (400, "GET", "/dashboard?theme=pink"),
        (403, "POST", "/api/commands/watch", {}),
        (403, "POST", "/api/commands/init", {}),
        (403, "POST", "/api/commands/check", {"target": "shop.py", "python": "python3"}),
        (403, "POST", "/api/commands/probe", {"target": "shop.py", "sandbox": "hook"}),
        (403, "POST", "/api/commands/probe", {"target": "shop.py", "allow_network": True}),
        (403, "POST", "/api/explore", {"target": "../shop.py"}),
        (403, "GET", "/api/graph?target=../shop.py"),
        (404, "POST", "/api/commands/chek", {}),
        (404, "GET", "/api/runs/7"),
        (404, "GET", f"/api/runs/{10**30}/events"),
        (404, "GET", "/api/reviews/none"),
        (404, "GET", "/api/nothing"),
        (404, "GET", "/static/%2e%2e/static/app.js"),
        (404, "GET", "/static/shared/document.py"),
        (405, "DELETE", "/api/runs"),
        (422, "POST", "/api/runs", {"command": ["check"]}),
        (422, "POST", "/api/runs", {"command": "check", "target": "shop.py"}),
        (422, "POST", "/api/commands/check", {}),
        (422, "POST", "/api/commands/traces/validate", {"target": 3}),
        (422, "POST", "/api/commands/check", {"target": "\ud800"}),
        (422, "POST", "/api/commands/check", {"target": "a\0"}),
        (422, "POST", "/api/explore", {"target": "absent.py"}),
        (422, "POST", "/api/explore", {"target": "shop.py", "path": "pay"}),
    ]:
        assert failed(client.ask(*request))[0] == status, request[:2]
    assert failed(client.ask("POST", "/api/runs", "{}", Content_Type="text/plain")) == (415, "not-json")
    assert failed(client.ask("POST", "/api/runs", Content_Length="262145")) == (413, "too-large")
    assert failed(client.ask("POST", "/api/runs", iter([b" " * 262_145]), Connection=None)) == (413, "too-large")
    assert client.get("/api/history")["total"] == 0


def test_arguments_are_confined_to_the_project_and_to_what_its_owner_allowed(tmp_path, monkeypatch):
    for name in ("project/src/pkg/cart.py", "project/linked/a.py", "project/json.py", "project-2/deep/other.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(project := tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/other")
    for link, end in {"out": "deep", "alias.py": "deep/other.py", "linked/b.py": "deep/other.py"}.items():
        Path(link).symlink_to(tmp_path / "project-2" / end)
    policy = Policy(project, repositories=("acme/shop",), packages=("Left_Pad",))

    def refusal(name, **given):
        try:
            confined_arguments(policy, COMMANDS[name], given)
        except Refusal as refused:
            return refused.slug

    away = ["../project-2", str(tmp_path), "~/project-2", "out/other.py::f", "out/../x.py", "alias.py::A::b", "linked"]
    away += ["alias:f", "json:loads", "absent.module:f", ".git/config"]
    assert [refusal("probe", target=each) for each in away] == ["outside-project"] * len(away)
    within = ["src/pkg/cart.py::Cart.add", "pkg.cart:total", "src", str(project / "src"), "src/../json.py"]
    assert [refusal("probe", target=each) for each in within] == [None] * len(within)
    assert refusal("draw", target="a.py", output=["a.svg", "out/new.svg"]) == "outside-project"
    assert refusal("check", target="a.py", contract="../c.json") == "outside-project"
    for target in ("acme/other#1", "https://github.com/acme/other/pull/1", "12", "#12"):
        assert refusal("diff", target=target) == "outside-project"
    assert refusal("diff", old="other==1.0") == refusal("diff", old="src", new="..") == "outside-project"
    assert refusal("diff", target="--output=x") == refusal("diff", target="main...--all") == "usage"
    assert refusal("rerun", target="-") == refusal("diff", old="left-pad==1 @ file:x") == "usage"
    assert refusal("diff", target="Acme/Shop#3") is refusal("diff", old="left-pad==1.0", description="-") is None
    assert refusal("diff", target="HEAD~1..HEAD") is refusal("pin", target="12") is None
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert refusal("diff", target="HEAD") == "outside-project"
    assert "apply" in policy.commands() and "apply" not in Policy(project).commands()


def test_a_server_that_others_could_reach_is_refused_before_it_binds(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It must not bind."))
    monkeypatch.setattr("polygraph.execution.sandbox.strongest_level", lambda: "hook")
    for code, cause in (("", "needs an access code"), ("short", "too short"), (CODE, "operating-system sandbox")):
        for option in (("--host", "0.0.0.0"), ("--allow-host", "shop.example")):
            monkeypatch.setenv("POLYGRAPH_ACCESS_CODE", code)
            done = in_process("web", *option)
            assert done.returncode == 2 and cause in done.stderr


def test_a_shared_server_sandboxes_even_a_check_and_writes_nothing(serve):
    client = serve(code=CODE, host_names=("shop.example",))
    assert client.ask("GET", "/api/history", Host="shop.example").status == 200
    Path("go").touch()
    assert client.end_of(client.start("check", target="gated.py"))["verdict"] == "refused"
    assert failed(client.ask("POST", "/api/explore", {"target": "gated.py"}))[0] == 422
    assert workers() == []
    assert client.end_of(client.start("check", target="shop.py"))["findings"] == 3
    assert failed(client.ask("POST", "/api/commands/pin", {"target": "1"})) == (403, "not-offered")
    assert failed(client.ask("POST", "/api/commands/probe", {"target": "a.py", "apply": True})) == (403, "not-offered")


def test_a_required_sandbox_replaces_none_or_a_weaker_one(monkeypatch):
    monkeypatch.setenv(REQUIRED_LEVEL, level := strongest_level())
    assert at_least_required(None) == at_least_required(Sandbox("hook", network=True)) == Sandbox(level)


def test_a_command_added_later_is_offered_described_and_confined(serve, request):
    request.addfinalizer(lambda: COMMANDS.pop("weigh"))

    @command()
    def weigh(monitor, target: Annotated[str, Help("A file.")], *, python: Annotated[str | None, Help("")] = None):
        """Weigh a file."""

    client = serve()
    operation = client.get("/api/openapi.json")["paths"]["/api/commands/weigh"]["post"]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    assert (operation["summary"], list(schema["properties"])) == ("Weigh a file.", ["target"])
    assert client.get("/api/commands")["commands"][-1]["schema"] == schema
    assert failed(client.ask("POST", "/api/commands/weigh", {"target": ".."})) == (403, "outside-project")
