import pytest
from changes.watch.looping import Loop, still_stands

from polygraph.changes.watch import deliver, engine, events, review, start


@pytest.fixture
def loop(tmp_path, monkeypatch):
    loop = Loop(tmp_path.resolve() / "my pröject", monkeypatch)
    for name in "ab":
        loop.write(f"{name}.py", f"{name} = 1\nz = 0\n")
    monkeypatch.chdir(loop.tree)
    monkeypatch.delenv("POLYGRAPH_DIR")
    for module in (start, events):
        monkeypatch.setattr(module, "detach_worker", loop.spawn)
    monkeypatch.setattr(review, "review_turn", loop.review_turn)
    monkeypatch.setattr(review, "still_stands", still_stands)
    monkeypatch.setattr(deliver, "RECHECK_SECONDS", 300)
    monkeypatch.setattr("polygraph.execution.sandbox.strongest_level", lambda: "landlock")
    monkeypatch.setattr(engine, "strongest_level", lambda: "landlock")
    return loop
