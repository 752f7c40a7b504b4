"""The hooks when workers die, events are bad or the disk fails."""

import errno
import json
import os

import pytest
from changes.watch.looping import A, B, configure

from polygraph.changes.watch import events, scan, snapshots, start, worker
from polygraph.memory.reviews import Reviews
from polygraph.memory.store import existing_store


@pytest.mark.parametrize("deaths", [1, start.MOST_ATTEMPTS])
def test_a_killed_worker_is_stuck_and_then_tried_again_a_few_times(loop, deaths):
    loop.is_prompt = False
    loop.prompt()
    loop.write("a.py", "BUG\n")
    loop.stop()
    for _ in range(deaths):
        with existing_store(loop.tree) as store:
            Reviews(store).claim(loop.spawned.pop()[1]).release()
        assert loop.reviews()[0].state == "stuck"
        told = loop.prompt()
    loop.work()
    assert "BUG" in loop.prompt()[1] if deaths == 1 else "The review failed" in told[0] and not loop.turns


def test_few_workers_run_at_once_and_the_rest_follow(loop, monkeypatch):
    with worker._slot(), worker._slot():
        assert not any(map(worker._take, (loop.tree.parent / ".state/polygraph/slots").iterdir()))
    loop.is_prompt = False
    monkeypatch.setattr(start, "_MOST_WORKERS", 1)
    loop.prompt()
    loop.write("a.py", "one\n")
    loop.stop()
    with existing_store(loop.tree) as store:
        lock = Reviews(store).claim(loop.spawned[0][1])
        loop.write("a.py", "two\n")
        loop.stop()
        lock.release()
    assert len(loop.spawned) == 1
    loop.work()
    assert [turn["a.py"][1] for turn in loop.turns] == ["one\n", "two\n"]


def test_bad_events_are_logged_and_cost_no_record(loop, monkeypatch):
    monkeypatch.setattr("polygraph.changes.watch.hook._LARGEST_EVENT", 200_000)
    loop.edit("a.py", "a = 1", "a = 2")
    for data in (b"", b"\xff\x00{", b"[1]", b"[" * 100_000, b'{"hook_event_name": "Stop"}', b" " * 200_001):
        assert loop.send(data) == {}
    assert loop.event("Teleport") == loop.event(["x"]) == loop.event("Stop", "new", cwd="/no/such/folder") == {}
    assert loop.event("PostToolUse", tool_name="Edit", tool_input=7) == {}
    assert len(loop.errors()) == 10 and any("Teleport" in cause for cause in loop.errors())
    loop.event("PostToolUse", tool_name="Write", tool_input={"file_path": "deleted.py", "content": "x"})
    with next(loop.tree.glob(".polygraph/watch/*/sessions/*/edits.jsonl")).open("a") as journal:
        journal.write('{"at": 1, "file": "cut sh')
    loop.edit("b.py", "b = 1", "b = 2")
    loop.send(json.dumps({"hook_event_name": "Stop", "session_id": "a", "cwd": str(loop.tree)}).encode("utf-8-sig"))
    assert {name: old for name, (old, _) in loop.turns[0].items()} == {"a.py": A, "b.py": B}


@pytest.mark.parametrize("trouble", ["store.db", "watch/*/snapshots-1.db", errno.ENOSPC, errno.EROFS])
def test_trouble_with_the_disk_is_told_once_and_the_turn_is_reviewed_later(loop, monkeypatch, trouble):
    def fail(*_, **__):
        raise OSError(trouble, os.strerror(trouble))

    loop.prompt()
    loop.stop()
    loop.prompt()
    loop.edit("a.py", "a = 1", "BUG")
    with monkeypatch.context() as patch:
        if isinstance(trouble, str):
            (damaged := next((loop.tree / ".polygraph").glob(trouble))).write_bytes(b"not a database" * 100)
        else:
            patch.setattr(snapshots.Vault, "put", fail)
        assert "cannot review" in loop.stop()["systemMessage"] and len(loop.errors()) == 1
        assert loop.stop() == {}
    if trouble == "store.db":
        assert damaged.read_bytes().startswith(b"not a database")
        damaged.unlink()
    loop.stop()
    assert loop.turns == [{"a.py": (A, "BUG\nz = 0\n")}] and "BUG" in loop.prompt()[1]


def test_a_project_that_cannot_be_written_or_is_too_large_says_so(loop, monkeypatch):
    loop.write(".polygraph", "a file is in the way")
    assert "cannot review" in loop.prompt()[0] and loop.errors()
    (loop.tree / ".polygraph").unlink()
    monkeypatch.setattr(scan, "MOST_FILES", 1)
    assert "too much to copy" in loop.prompt()[0] and loop.prompt() == ("", "")


def test_a_large_tree_is_copied_in_the_background_and_the_next_prompt_waits_for_it(loop, monkeypatch):
    monkeypatch.setattr(events, "MOST_FILES_AWAITED", 1)
    monkeypatch.setattr("polygraph.changes.watch.background._LONGEST_WAIT", 300)
    loop.prompt()
    loop.write("a.py", "BUG\n")
    assert loop.stop() == {} and not loop.turns  # another process has them
    assert "BUG" in loop.prompt()[1]

    configure('[watch]\ndeliver = "stop"\n')
    loop.write("b.py", "BUG 2\n")
    assert loop.stop() == {} and "BUG 2" in loop.prompt()[1]  # set too late for that turn, but nothing is lost
    loop.write("b.py", "BUG 3\n")
    loop.stop()
    assert loop.turns == [{"b.py": ("BUG 2\n", "BUG 3\n")}]


def test_trouble_in_the_background_is_told_at_the_next_stop(loop, monkeypatch):
    monkeypatch.setattr(events, "MOST_FILES_AWAITED", 1)
    monkeypatch.setattr("polygraph.changes.watch.background._LONGEST_WAIT", 300)
    monkeypatch.setattr(events, "end_turn", lambda *_: 1 / 0)
    loop.prompt()
    assert loop.stop() == {}
    loop.prompt()
    assert "cannot review" in loop.stop()["systemMessage"]


def test_old_copies_are_pruned_but_not_those_in_use(loop):
    with snapshots.open_vault(loop.tree.parent, loop.tree) as vault:
        first = vault.take("one").files
        loop.write("a.py", "new\n")
        (loop.tree / "out.py").symlink_to(loop.tree.parent / ".settings.toml")
        (loop.tree / "in.py").symlink_to("b.py")
        second = vault.take("one").files
        vault.prune()
        with pytest.raises(LookupError):
            vault.text(first["a.py"][1])
        _, new = vault.write_sides({}, second, loop.tree.parent / "sides")
    assert {file.name: file.read_text() for file in new.iterdir()} == {"a.py": "new\n", "b.py": B, "in.py": B}
