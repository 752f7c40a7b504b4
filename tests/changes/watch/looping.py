"""The hooks, in this process. The examination is replaced by one that notes each turn and objects to `BUG`."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

from helpers import in_process

from polygraph.changes.watch import worker
from polygraph.changes.watch.rank import rank
from polygraph.core.evidence import Finding, Location, Note, Report, Verdict
from polygraph.core.review import Remark, ReviewSubject
from polygraph.memory.reviews import Reviews
from polygraph.memory.store import existing_store


class Loop:
    def __init__(self, tree, monkeypatch):
        self.tree, self._patch = tree, monkeypatch
        self.turns, self.requests, self.models, self.spawned, self.is_prompt = [], [], [], [], True

    def send(self, data):
        self._patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        done = in_process("hook", "--no-such-option", "extra")
        assert done.returncode == 0 and "Traceback" not in done.stderr
        return json.loads(done.stdout or "{}")

    def event(self, name, session="a", cwd=None, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": str(cwd or self.tree), **fields}
        return self.send(json.dumps(event).encode())

    def prompt(self, text="go", **fields):
        """What the user is told, and what the agent is."""
        answer = self.event("UserPromptSubmit", prompt=text, **fields)
        return answer.get("systemMessage", ""), answer.get("hookSpecificOutput", {}).get("additionalContext", "")

    def stop(self, **fields):
        return self.event("Stop", **fields)

    def write(self, name, text):
        (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
        (self.tree / name).write_bytes(text.encode())

    def edit(self, name, old, new, session="a", *, tells_original=False):
        text = (self.tree / name).read_text()
        self.write(name, text.replace(old, new))
        given = {"file_path": str(self.tree / name), "old_string": old, "new_string": new}
        response = {"originalFile": text} if tells_original else {}
        assert self.event("PostToolUse", session, tool_name="Edit", tool_input=given, tool_response=response) == {}

    def git(self, *words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *words], cwd=self.tree, check=True, capture_output=True)

    def commit(self):
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "all"]):
            self.git(*words)

    def spawn(self, tree, id):
        self.spawned.append((tree, id))
        if self.is_prompt:
            self.work()

    def work(self):
        while self.spawned:
            worker.work(*self.spawned.pop(0))

    def review_turn(self, turn, settings, setup, monitor, gateway, *, may_run=True):
        def read(file):
            return file.read_bytes().decode() if file.exists() else None

        self.turns.append(sides := {name: (read(turn.old / name), read(turn.new / name)) for name in turn.files})
        self.requests.append(turn.request)
        self.models.append(settings.models)
        subject = ReviewSubject("turn", files=list(turn.files), stats={"complete": True})
        for name, (old, new) in sides.items():
            if "FAULT" in (new or ""):
                raise RuntimeError("the examination broke")
            if "NO IMPORT" in (new or ""):
                subject.notes.append(Note("import-error", "It cannot be imported.", verdict=Verdict.INCONCLUSIVE))
            for line in sorted(set((new or "").splitlines()) - set((old or "").splitlines())):
                if "BUG" in line:
                    subject.findings.append(Finding(line, "crash", name))
                    subject.remarks.append(Remark(line, "executed", "crash", "high", line, "", Location(name), "f()"))
        rank(subject, turn.project, settings.watch)
        return Report("review", [subject])

    def reviews(self):
        with existing_store(self.tree) as store:
            return Reviews(store).since() if store else []

    def errors(self):
        logs = self.tree.parent.glob("**/errors.jsonl")
        return [json.loads(line)["cause"] for log in logs for line in log.read_text().splitlines() if line]


def still_stands(remark, turn, settings, setup):
    return (turn.new / remark.location.file).exists() and remark.title in (turn.new / remark.location.file).read_text()


def configure(text):
    Path(os.environ["POLYGRAPH_CONFIG"]).write_text(text)


A, B = "a = 1\nz = 0\n", "b = 1\nz = 0\n"
