"""The command line reads as one product: help, examples, completion, and what options are called."""

import os
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import click
import pytest
from helpers import in_process

from polygraph.cli.catalogue import ENTRIES, SECTIONS, example
from polygraph.cli.help import every_command
from polygraph.cli.line import build

ROOT = build()
EVERY = dict(every_command(ROOT))
OPTIONS = [(name, each) for name, command in EVERY.items() for each in command.params if isinstance(each, click.Option)]


def test_every_command_is_in_the_catalogue():
    assert set(EVERY) == set(ENTRIES)


def test_help_lists_each_command_once_under_its_subject():
    sections = {text.partition(":\n")[0]: text for text in in_process("--help").stdout.split("\n\n")}
    for title, entries in SECTIONS.items():
        listed = [line.split()[0] for line in sections[title].splitlines()[1:]]
        assert listed == [name for name in entries if " " not in name]


def test_help_explains_arguments_and_shows_an_example():
    for name, command in EVERY.items():
        context = click.Context(ROOT, help_option_names=[])
        for word in name.split():
            context = click.Context(command, context, word)
        text = command.get_help(context)
        assert f"Example:\n  {example(name)}\n" in text and "For example" not in text
    assert "Arguments:\n  TARGET " in in_process("check", "--help").stdout


def test_every_example_parses():
    for name in ENTRIES:
        words = shlex.split(example(name).partition(" < ")[0])[1:]
        command = ROOT
        while isinstance(command, click.Group) and words and words[0] in command.commands:
            command = command.commands[words.pop(0)]
        assert not command.make_context(name, words).args, name


def test_an_option_takes_the_same_kind_of_value_everywhere():
    kinds = defaultdict(set)
    for _, option in OPTIONS:
        kinds[option.opts[0]].add("switch" if option.is_flag else option.metavar or tuple(option.type.choices))
    # What these take depends on what the command writes or lists.
    varying = {flag for flag, found in kinds.items() if len(found) > 1}
    assert varying == {"--format", "--output", "--status"}


def test_every_option_is_explained_and_says_if_it_repeats():
    for name, option in OPTIONS:
        assert option.help.partition("[default")[0].strip(), (name, option.name)
        assert option.multiple == ("Repeatable." in option.help), (name, option.name)


@pytest.mark.parametrize("name", ["check", "run worker", "web export", "mcp"])
def test_wrong_usage_points_to_the_commands_own_help(name):
    done = in_process(*name.split(), "--nonsense")
    assert done.returncode == 2 and f"`polygraph {name} --help`" in done.stdout


@pytest.mark.parametrize(
    ("words", "offered"),
    [("rules gr", "plain,grade"), ("check a.py --engine t", "plain,tables"), ("probe sh", "file,sh")],
)
def test_completion_offers_commands_choices_and_paths(words, offered, monkeypatch, capfd):
    monkeypatch.setenv("_POLYGRAPH_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"polygraph {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    with pytest.raises(SystemExit):
        ROOT.main([], "polygraph")
    assert capfd.readouterr().out.split() == [offered]


def test_bash_completes_with_the_printed_script(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = in_process("completion", "bash").stdout
    script += 'COMP_WORDS=(polygraph check --max-s); COMP_CWORD=2; _polygraph_completion polygraph; echo "$COMPREPLY"'
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "--max-states\n"
