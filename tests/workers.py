"""Workers that run whatever code a test sends them."""

import os
import sys
import textwrap
import time
from pathlib import Path

from polygraph.execution.worker import Limits, Worker

PYTHON_SERVICE = """
from polygraph.execution.guard import Blocked, guard

class Service:
    def run(self, code):
        guard.blocked, names = None, {"guard": guard}
        try:
            exec("import ctypes, os, socket, subprocess, sys, time\\nos.chdir(guard.scratch or '.')\\n" + code, names)
        except Blocked:
            return {"blocked": guard.blocked}
        except Exception as error:
            return {"error": type(error).__name__, "explained": guard.explain(error)}
        return names.get("result")
"""
NODE_SERVICE = """
const fs = require("fs"), replies = Number(process.env.POLYGRAPH_REPLIES_FD), buffer = Buffer.alloc(65536);
fs.writeSync(replies, "\\npolygraph worker 1\\n");
for (let size; (size = fs.readSync(Number(process.env.POLYGRAPH_REQUESTS_FD), buffer)); ) {
  let result;
  try {
    result = eval(JSON.parse(buffer.toString("utf8", 0, size)).arguments.code) ?? null;
  } catch (error) {
    result = { error: error.code ?? error.name };
  }
  fs.writeSync(replies, JSON.stringify({ result }) + "\\n");
}
"""


def python_worker(sandbox, python=sys.executable, service="any_code:Service"):
    (folder := Path("service").absolute()).mkdir(exist_ok=True)
    (folder / "any_code.py").write_text(PYTHON_SERVICE)
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return Worker(python, service, environment, hash_seed=0, memory_ceiling=2**30, sandbox=sandbox)


def node_worker(sandbox, node="node", source=NODE_SERVICE):
    (script := Path("service.cjs").absolute()).write_text(source)
    return Worker(node, str(script), os.environ, hash_seed=0, memory_ceiling=2**26, sandbox=sandbox, node=True)


def run(worker, code):
    return worker.call("run", Limits(30), code=textwrap.dedent(code))


def running(marker):
    """The processes that have this text in their command line."""
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [command.parent.name] if os.fsencode(marker) in command.read_bytes() else []
        except OSError:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
