import sys
from pathlib import Path

from polygraph.execution.interpreter import environment_without_keys, find_interpreter


def environment(folder):
    (python := Path(folder, "bin", "python").absolute()).parent.mkdir(parents=True)
    python.touch()
    return str(python)


def test_the_named_interpreter_wins_then_the_active_then_the_projects(monkeypatch):
    target = Path("shop/models/m.py")
    assert find_interpreter(target, None) == sys.executable
    project, active, named = map(environment, ("shop/.venv", "active", "named"))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert find_interpreter(target, None) == project
    monkeypatch.setenv("VIRTUAL_ENV", "active")
    assert find_interpreter(target, None) == active
    assert find_interpreter(target, "named") == named


def test_keys_are_kept_from_workers(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "GITHUB_TOKEN", "MY_KEY", "DATABASE_URL"):
        monkeypatch.setenv(name, "x")
    assert {"ANTHROPIC_API_KEY", "GITHUB_TOKEN", "MY_KEY", "DATABASE_URL"} & set(
        environment_without_keys(["MY_KEY"])
    ) == {"DATABASE_URL"}
