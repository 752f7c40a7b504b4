"""Which changes belong to an agent's turn."""

import os
import shutil
import time

import pytest
from changes.watch.looping import A, B
from helpers import in_process, in_process_json

from polygraph.changes.watch import saves
from polygraph.commands import COMMANDS
from polygraph.core.monitor import Monitor


def test_a_turn_is_copied_when_it_stops_and_holds_no_edit_from_between_turns(loop):
    loop.is_prompt = False
    loop.write("gone.py", "g = 1\n")
    loop.event("SessionStart")
    loop.write("b.py", "the user's\n")
    loop.prompt("first")
    loop.write("a.py", "\ufeffa = 2\r\n")
    loop.event("SessionStart", source="compact")
    loop.prompt("second, after an interruption")
    loop.write("deep/new.ts", "let n = 1\n")
    loop.write("node_modules/x/index.js", "x\n")
    (loop.tree / "gone.py").unlink()
    assert loop.stop(cwd=loop.tree / "deep") == {}
    loop.write("a.py", "later\n")
    loop.work()
    sides = {"a.py": (A, "\ufeffa = 2\r\n"), "deep/new.ts": (None, "let n = 1\n"), "gone.py": ("g = 1\n", None)}
    assert loop.turns == [sides] and loop.requests == ["first\n\nsecond, after an interruption"]
    assert loop.prompt() == ("", "")
    loop.write("notes.md", "no code\n")
    loop.stop()
    assert len(loop.reviews()) == 1 and loop.errors() == []


def test_the_old_side_outlasts_a_stash_and_a_commit_and_git_is_never_written(loop):
    loop.write(".gitignore", "out/\n")
    loop.commit()
    loop.write("a.py", "dirty\n")
    loop.prompt()
    loop.git("stash")
    loop.write("a.py", "the agent's\n")
    loop.write("out/built.js", "x\n")
    loop.git("commit", "-am", "work")
    os.utime(loop.tree / "b.py", (1, 1))

    def git_files():
        return {file: file.read_bytes() for file in (loop.tree / ".git").rglob("*") if file.is_file()}

    before = git_files()
    loop.stop()
    assert loop.turns == [{"a.py": ("dirty\n", "the agent's\n")}] and git_files() == before


def test_what_a_change_of_branch_brings_is_not_the_turns(loop):
    loop.commit()
    loop.git("switch", "-c", "other")
    loop.write("a.py", "theirs\n")
    loop.write("b.py", "BUG of theirs\n")
    loop.git("commit", "-am", "theirs")
    loop.git("switch", "main")
    loop.prompt()
    loop.git("switch", "other")
    loop.write("a.py", "theirs\nmine\n")
    loop.git("commit", "-am", "mine")
    loop.stop()
    assert loop.turns == [{"a.py": ("theirs\n", "theirs\nmine\n")}]
    loop.prompt()
    loop.git("switch", "main")
    loop.stop()
    assert len(loop.turns) == 1 and loop.prompt() == ("", "")
    loop.git("switch", "other")
    loop.stop()
    loop.write("a.py", "amended\n")
    loop.git("commit", "--amend", "-am", "mine")
    loop.stop()
    assert loop.turns[1:] == [{"a.py": ("theirs\nmine\n", "amended\n")}]


@pytest.mark.parametrize("has_git", [False, True])
def test_with_no_prompt_the_tools_and_git_give_the_old_side(loop, has_git):
    loop.write("c.py", "c = 1\n")
    if has_git:
        loop.commit()
    loop.write("a.py", "dirty = 1\n")
    loop.edit("a.py", "1", "2")
    loop.edit("a.py", "dirty", "clean")
    loop.edit("b.py", "b = 1\n", "", tells_original=True)
    loop.write("c.py", "by sed\n")
    loop.stop()
    by_tool = {"a.py": ("dirty = 1\n", "clean = 2\n"), "b.py": (B, "z = 0\n")}
    assert loop.turns == [by_tool | ({"c.py": ("c = 1\n", "by sed\n")} if has_git else {})]
    loop.write("c.py", "again\n")
    loop.stop()
    assert loop.turns[1] == {"c.py": ("by sed\n", "again\n")}


def test_two_agents_get_only_their_own_changes(loop):
    loop.write("c.py", "c = 1\n")
    for session in "ab":
        loop.prompt(session=session)
    loop.edit("a.py", "a = 1", "BUG of a", "a")
    loop.edit("a.py", "z = 0", "BUG of b", "b")
    loop.edit("b.py", "b = 1", "b = 2", "b")
    loop.write("c.py", "c = 2\n")
    for session, command in (("a", "ls"), ("b", "sed -i s/1/2/ c.py")):
        loop.event("PostToolUse", session, tool_name="Bash", tool_input={"command": command})
    loop.write("d.py", "by nobody known\n")
    for session in "ab":
        loop.stop(session=session)
    assert [sorted(turn) for turn in loop.turns] == [["a.py", "d.py"], ["a.py", "b.py", "c.py"]]
    assert loop.prompt(session="c") == ("", "")
    for own, other in ("ab", "ba"):
        for text in loop.prompt(session=own):
            assert f"BUG of {own}" in text and f"BUG of {other}" not in text


def test_a_command_that_fails_still_owns_its_changes_and_an_edit_that_fails_owns_none(loop):
    for session in "ab":
        loop.prompt(session=session)
    loop.write("b.py", "b = 2\n")
    loop.event("PostToolUseFailure", "a", tool_name="Write", tool_input={"file_path": str(loop.tree / "b.py")})
    loop.event("PostToolUseFailure", "b", tool_name="Bash", tool_input={"command": "sed -i s/1/2/ b.py && pytest"})
    loop.edit("a.py", "a = 1", "a = 2", "a")
    for session in "ab":
        loop.stop(session=session)
    assert [sorted(turn) for turn in loop.turns] == [["a.py"], ["b.py"]]


def test_a_worktree_is_a_tree_of_its_own_even_in_a_shared_store(loop, monkeypatch):
    monkeypatch.setenv("POLYGRAPH_DIR", str(loop.tree.parent / "shared"))
    loop.commit()
    loop.git("worktree", "add", "inner")
    trees = loop.tree, loop.tree / "inner"
    for tree in trees:
        loop.prompt(cwd=tree)
    loop.write("inner/a.py", "BUG\n")
    for tree in trees:
        loop.stop(cwd=tree)
    assert loop.turns == [{"a.py": (A, "BUG\n")}]
    assert ["BUG" in loop.prompt(cwd=tree)[1] for tree in trees] == [False, True]


def test_review_compares_with_head_and_is_stored(loop):
    assert in_process_json("review", "a.py", "--task", "why")["verdict"] == "clean"
    loop.commit()
    assert in_process_json("review", ".")["notes"][0]["code"] == "nothing-to-review"
    assert in_process_json("review", "typo.py")["notes"][0]["code"] == "missing-file"
    loop.write("a.py", "BUG\n")
    report = in_process_json("review", "a.py", "b.py")
    assert loop.turns == [{"a.py": (None, A)}, {"a.py": (A, "BUG\n"), "b.py": (None, B)}] and loop.requests[0] == "why"
    assert report["status"] == 1 and [note["code"] for note in report["notes"]] == ["reviewed-whole"]
    latest = loop.reviews()[0]
    assert (latest.id, latest.state, latest.run) == (report["subjects"][0]["scope"]["review"], "done", 2)
    shutil.rmtree(loop.tree / ".polygraph")
    loop.write(".polygraph", "a file is in the way")
    report = in_process_json("review", ".")
    assert report["status"] == 1 and [note["code"] for note in report["notes"]] == ["not-recorded"]


def test_watch_reviews_each_save_against_the_last_that_parsed(loop, monkeypatch):
    monkeypatch.setattr(saves, "POLL_SECONDS", 0.001)
    texts, told, deadline = ["BUG = 1\n", "def f(:\n", "a = 2\n"], [], time.monotonic() + 120

    def tell(report):
        told.append(report.verdict)
        loop.write("a.py", texts.pop()) if texts else setattr(monitor, "cancelled", True)
        assert time.monotonic() < deadline

    report = COMMANDS["watch"].run(monitor := Monitor(tell=tell))
    assert [turn["a.py"] for turn in loop.turns] == [(A, "a = 2\n"), ("a = 2\n", "def f(:\n"), ("a = 2\n", "BUG = 1\n")]
    assert told[1:] == ["clean", "clean", "findings"] and "3 reviews" in report.notes[0].message
    assert len(loop.reviews()) == 3 and in_process("watch", "nowhere").returncode == 2
