"""Polygraph as a tool, installed apart from the checkout and from the project that it checks."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from helpers import ROOT, polygraph_json

MACHINE = """
    import only_here, os
    from importlib.util import find_spec
    @dataclass
    class M(Machine):
        n: int = 0
        @action
        def up(self): self.n = (self.n + 1) % only_here.SIZE
        @invariant
        def alone(self): return not find_spec("numba") and "SOME_API_KEY" not in os.environ
        @invariant
        def small(self): return self.n < 3
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def environment(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder, check=True)
    return next(Path(folder).glob("lib/python*/site-packages"))


def install(kind):
    """Its dependencies are borrowed from this environment, so that no package index is needed."""
    source = Path("source").resolve()
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    if kind == "wheel":
        run(*pip, "wheel", *offline, "-w", "dist", source, check=True)
        origin = next(Path("dist").glob("*.whl"))
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"],
        ):
            run("git", *words, cwd=source, check=True)
        origin = f"git+{source.as_uri()}"
    packages = environment("tool")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run("tool/bin/python", "-m", "pip", "install", "--ignore-installed", *offline, origin, check=True)
    shutil.rmtree(source)
    return packages / "polygraph"


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", ["git URL", "wheel"])
def test_an_installed_tool_gives_the_same_answers_under_a_projects_own_interpreter(write, kind):
    package = install(kind)
    assert (package / "py.typed").exists()
    (environment("project/.venv") / "only_here.py").write_text("SIZE = 5\n")
    Path("project/pyproject.toml").touch()
    name = write(MACHINE, "project/models/m.py")
    files = set(package.rglob("*"))
    # Root can write anywhere, so a cache folder that lies under a file stands in for one that is read-only.
    env = os.environ | {
        "SOME_API_KEY": "x",
        "XDG_CACHE_HOME": f"{Path(name).resolve()}/cache",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    engine = "tables" if kind == "wheel" else "reference"
    done = run(
        "tool/bin/polygraph", "check", name, "--engine", engine, "--json", "--pin", "project/test_pin.py", env=env
    )

    (ours,), (theirs,) = polygraph_json("check", name)["subjects"], json.loads(done.stdout)["subjects"]
    assert [finding["name"] for finding in theirs["findings"]] == ["small"]
    assert (theirs["findings"], theirs["stats"]["states"], theirs["stats"]["engine"]) == (ours["findings"], 5, engine)
    assert set(package.rglob("*")) == files


def test_importing_the_package_needs_no_dependency():
    assert run(sys.executable, "-S", "-c", "import polygraph", env={"PYTHONPATH": str(ROOT / "src")}).returncode == 0
