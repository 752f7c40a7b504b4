"""Real git repositories, and a GitHub on the loopback."""

import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

TOKEN = "test-token-5f1c"


def isolate(monkeypatch, tmp_path):
    """From the developer's git settings, tokens and proxies, and from a CI that runs these tests."""
    for name in list(os.environ):
        if name.startswith(("GIT_", "GITHUB_", "GH_")):
            monkeypatch.delenv(name)
    settings = tmp_path / ".gitconfig"
    settings.write_text("[user]\nname = Ada\nemail = ada@example.invalid\n[init]\ndefaultBranch = main\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


class Checkout:
    def __init__(self, path, *clone):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.git(*(("clone", "-q", *clone, ".") if clone else ("init", "-q")))

    def git(self, *words, **options):
        done = subprocess.run(["git", *map(str, words)], cwd=self.path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        write_files(self.path, files)

    def commit(self, message, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")


def write_files(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


class GitHub:
    """Has the repository `acme/shop` with pull request 12. `scripted` answers are given before any real one."""

    def __init__(self, url):
        self.url = url
        self.requests, self.scripted, self.comments, self.issues = [], [], [], {}
        self.pull = None
        #: A person's login, or an app's, which ends in `[bot]`.
        self.login, self.may_write, self.has_graphql = "github-actions[bot]", True, True
        #: The folder that holds `acme/shop.git`.
        self.root = None

    def open_pull(self, base, head, title, body):
        tips = {"base": {"sha": base, "ref": "main"}, "head": {"sha": head, "ref": "work"}}
        self.pull = {"number": 12, "title": title, "body": body, **tips}

    def add_comment(self, login, body):
        number = len(self.comments) + 1
        self.comments.append(
            {"id": number, "user": {"login": login}, "body": body, "html_url": f"{self.url}/c{number}"}
        )
        return self.comments[-1]

    def answer(self, method, address, headers, content):
        self.requests.append((method, address, headers.get("Authorization")))
        parts = urlsplit(address)
        if self.scripted:
            return self.scripted.pop(0)
        if ".git/" in parts.path:
            return self._git(method, parts, headers, content)
        path = parts.path.removeprefix("/api/v3").removeprefix("/repos/acme/shop")
        forbidden = 403, {}, {"message": "Resource not accessible by integration"}
        if path == "/user":
            return forbidden if self.login.endswith("[bot]") else (200, {}, {"login": self.login})
        if path == "/api/graphql" and self.has_graphql:
            return 200, {}, {"data": {"viewer": {"login": self.login}}}
        if path == "/pulls/12" and self.pull:
            return 200, {}, self.pull
        if (match := re.fullmatch(r"/issues/(\d+)", path)) and int(match[1]) in self.issues:
            return 200, {}, self.issues[int(match[1])]
        if (method, path) == ("GET", "/issues/12/comments"):
            query = parse_qs(parts.query)
            page, size = int(query.get("page", [1])[0]), min(int(query.get("per_page", [30])[0]), 100)
            link = f'<{self.url}{parts.path}?per_page={size}&page=1>; rel="first"'
            if page * size < len(self.comments):
                link += f', <{self.url}{parts.path}?per_page={size}&page={page + 1}>; rel="next"'
            return 200, {"Link": link}, self.comments[(page - 1) * size : page * size]
        if method != "GET" and "comments" in path:
            if not self.may_write:
                return forbidden
            if len(body := json.loads(content)["body"]) > 65536:
                return 422, {}, {"message": "Body is too long (maximum is 65536 characters)"}
            if method == "POST":
                return 201, {}, self.add_comment(self.login, body)
            (comment := self.comments[int(path.rpartition("/")[2]) - 1])["body"] = body
            return 200, {}, comment
        return 404, {}, {"message": "Not Found"}

    def _git(self, method, parts, headers, content):
        request = {"REQUEST_METHOD": method, "PATH_INFO": parts.path, "QUERY_STRING": parts.query}
        request |= {"CONTENT_TYPE": headers.get("Content-Type", ""), "GIT_PROTOCOL": headers.get("Git-Protocol", "")}
        env = os.environ | request | {"GIT_PROJECT_ROOT": str(self.root), "GIT_HTTP_EXPORT_ALL": "1"}
        output = subprocess.run(["git", "http-backend"], input=content, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(fields.pop("Status", "200")[:3]), fields, body


@contextmanager
def serve(monkeypatch=None):
    """With `monkeypatch`, it becomes the GitHub in use."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, data = github.answer(self.command, self.path, self.headers, content)
            body = data if isinstance(data, bytes) else json.dumps(data).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PATCH = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        github = GitHub(f"http://127.0.0.1:{server.server_port}")
        if monkeypatch:
            monkeypatch.setenv("GITHUB_SERVER_URL", github.url)
            monkeypatch.setenv("GITHUB_API_URL", f"{github.url}/api/v3")
            monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield github
        finally:
            server.shutdown()
