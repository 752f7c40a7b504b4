import os
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from polygraph.commands.registry import command
from polygraph.core.display import plural
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Note, Report, Verdict
from polygraph.core.extras import missing_extra
from polygraph.core.monitor import Monitor

if TYPE_CHECKING:
    from polygraph.core.settings import Settings
    from polygraph.llm.health import Check

_OLDEST_JAVA = 11
#: The modules of each, and what it is for.
_EXTRAS = {
    "llm": (("anthropic", "openai"), "language models"),
    "solver": (("z3",), "solving branch conditions"),
    "draw": (("pygraphviz", "resvg_py"), "pictures"),
    "web": (("sse_starlette", "starlette", "uvicorn"), "the HTTP servers"),
    "mcp": (("mcp",), "serving coding agents"),
    "lsp": (("pygls",), "serving editors"),
    "postgres": (("psycopg",), "running machines on PostgreSQL"),
    "cluster": (("distributed",), "--cluster"),
}


@command()
def doctor(monitor: Monitor) -> Report:
    """Check settings, keys, models' endpoints, the tools that Polygraph uses, and the sandbox.

    Each configured server is asked for its list of models, which is free. No prompt is sent, and no key is shown.
    """
    from polygraph.core.settings import Settings, load_settings, user_settings_file
    from polygraph.llm.health import Check, key_checks, ledger_check, model_checks
    from polygraph.llm.privacy import Privacy

    try:
        settings, file = load_settings(Path.cwd()), user_settings_file()
        checks = [Check("settings", "ok", str(file) if os.path.exists(file) else f"the defaults; {file} is not there")]
        checks += [*model_checks(settings), ledger_check(settings)]
    except Refusal as refusal:
        settings, checks = Settings(), [Check.of("settings", refusal)]
    checks += [*key_checks(settings), _sandbox(), *_tools(settings), *_extras()]
    redact = Privacy(Path.cwd(), (), settings.secret_names).redact
    rows = [{key: redact(text) for key, text in asdict(check).items()} for check in checks]
    report = Report("doctor", answer={"checks": rows})
    if problems := sum(check.status == "problem" for check in checks):
        report.notes.append(
            Note("needs-attention", f"Found {plural(problems, 'problem')}.", verdict=Verdict.INCONCLUSIVE)
        )
    return report


def _sandbox() -> "Check":
    from polygraph.execution.sandbox import strongest_level
    from polygraph.llm.health import Check

    if (level := strongest_level()) != "hook":
        return Check("sandbox", "ok", level)
    remedy = "On Linux, install bubblewrap. Elsewhere, examine code that you do not trust in a container."
    return Check("sandbox", "warning", "hook, which only guards against accidents", remedy)


def _version(*command: str) -> str:
    """Empty if the program does not run."""
    import subprocess

    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    said = (done.stdout + done.stderr).decode(errors="replace")
    found = re.search(r'(?:version "?|^v|^Python )(\d[\d.]*)', said, re.MULTILINE)
    return found[1] if found and not done.returncode else ""


def _tools(settings: "Settings") -> Iterator["Check"]:
    import shutil

    from polygraph.execution.interpreter import find_interpreter
    from polygraph.execution.javascript import find_node
    from polygraph.llm.health import Check

    try:  # it may be the project's own, so it is not run outside a sandbox
        yield Check("python", "ok", find_interpreter(Path.cwd() / "file.py", settings.python))
    except Refusal as refusal:
        yield Check.of("python", refusal)
    try:
        node = find_node(os.environ)
        yield Check("node", "ok", f"{_version(node, '--version')} at {node}")
    except Refusal as refusal:
        yield Check.of("node", refusal, "problem" if shutil.which("node") else "absent")
    if version := _version("git", "--version"):
        yield Check("git", "ok", version)
    else:
        yield Check("git", "absent", "no `git` on PATH runs", "Install git, for `diff` to compare revisions.")
    yield from (_java(), _tlc())


def _java() -> "Check":
    from polygraph.llm.health import Check

    named = os.environ.get("POLYGRAPH_JAVA")
    remedy = f"For --tla, install Java {_OLDEST_JAVA} or later, and put it on PATH or name it in POLYGRAPH_JAVA."
    version = _version(os.path.expanduser(named or "java"), "-version")
    if version and int(version.partition(".")[0]) >= _OLDEST_JAVA:
        return Check("java", "ok", version)
    is_wanted = named or os.environ.get("POLYGRAPH_TLA_JAR")
    detail = f"{version} is too old" if version else f"`{named or 'java'}` is missing, or does not run"
    return Check("java", "problem" if is_wanted else "absent", detail, remedy)


def _tlc() -> "Check":
    import zipfile
    from contextlib import suppress

    from polygraph.llm.health import Check

    remedy = "For --tla, get tla2tools.jar from github.com/tlaplus/tlaplus/releases, and name it in POLYGRAPH_TLA_JAR."
    if not (jar := os.environ.get("POLYGRAPH_TLA_JAR")):
        return Check("tlc", "absent", "POLYGRAPH_TLA_JAR is not set", remedy)
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(os.path.expanduser(jar)) as archive:
        if "tlc2/TLC.class" in archive.namelist():
            return Check("tlc", "ok", jar)
    return Check("tlc", "problem", f"POLYGRAPH_TLA_JAR names `{jar}`, which is no jar with TLC in it", remedy)


def _extras() -> Iterator["Check"]:
    from importlib.util import find_spec

    from polygraph.llm.health import Check

    for extra, (modules, purpose) in _EXTRAS.items():
        if all(map(find_spec, modules)):
            yield Check(f"{extra} extra", "ok", "installed")
        else:
            remedy = missing_extra(extra, purpose).remedy
            yield Check(f"{extra} extra", "absent", f"not installed; it is for {purpose}", remedy)
