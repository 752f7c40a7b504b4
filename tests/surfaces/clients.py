"""A real client of the HTTP API, and the project that it examines."""

import http.client
import json
from contextlib import closing
from pathlib import Path

SHOP = """
from limits import MOST

@dataclass
class Shop(Machine):
    paid: int = 0
    note: str = "<script>alert(1)</script>"

    @action(n=[1, 2])
    def pay(self, n):
        require(self.paid < 2, "paid in full")
        self.paid += n
        emit("charge", n=n)

    @invariant
    def jamais_payé_trop(self):
        return self.paid <= MOST

    @step_rule
    def small_steps(self, before, step):
        return self.paid - before.paid < 2 or before.paid == 0

    @terminal
    def done(self):
        return self.paid == 2
"""
#: Its import says which process it is in, and waits for a file named `go`.
GATED = """
import os, time
with open(f"worker-{os.getpid()}", "w"):
    pass
while not os.path.exists("go"):
    time.sleep(0.05)

@dataclass
class Lamp(Machine):
    on: bool = False

    @action
    def flip(self):
        self.on = not self.on
"""


class Client:
    def __init__(self, url, token):
        self.address, self.token = url.removeprefix("http://"), token

    def open(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.address, timeout=120)
        usual = {"Authorization": f"Bearer {self.token}", "Content_Type": "application/json", "Connection": "close"}
        sent = {name.replace("_", "-"): value for name, value in (usual | headers).items() if value}
        connection.request(method, path, json.dumps(body) if isinstance(body, dict | list) else body, sent)
        return connection

    def ask(self, method, path, body=None, **headers):
        with closing(self.open(method, path, body, **headers)) as connection:
            response = connection.getresponse()
            response.text = response.read().decode()
        response.json = json.loads(response.text) if response.getheader("content-type") == "application/json" else None
        return response

    def get(self, path):
        response = self.ask("GET", path)
        assert response.status == 200, response.text
        return response.text if response.json is None else response.json

    def start(self, name, **arguments):
        response = self.ask("POST", "/api/runs", {"command": name, "arguments": arguments})
        assert response.status == 202, response.text
        return response.json["id"]

    def events(self, run, **headers):
        with closing(self.open("GET", f"/api/runs/{run}/events", **headers)) as connection:
            fields = {}
            with connection.getresponse() as response:
                for line in map(bytes.decode, response):
                    if line.strip():
                        fields.update([line.rstrip("\n").split(": ", 1)])
                    elif "id" in fields:
                        yield int(fields.pop("id")), fields["event"], json.loads(fields["data"])

    def end_of(self, run):
        *_, (_, name, data) = self.events(run)
        assert name == "end"
        return data


def workers():
    return [int(file.name.removeprefix("worker-")) for file in Path().glob("worker-*")]


def failed(response):
    assert response.json["error"]["message"] and response.json["error"]["remedy"]
    return response.status, response.json["error"]["code"]
