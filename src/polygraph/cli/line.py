"""Builds the command line from the registry."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from polygraph import __version__
from polygraph.cli.completion import COMPLETION, complete_path
from polygraph.cli.help import Argument, Group, adopted, every_command
from polygraph.cli.help import Command as Leaf
from polygraph.cli.prompt import ask, can_ask
from polygraph.commands import COMMANDS
from polygraph.commands.registry import GROUPS, Command, Parameter, note_interruption
from polygraph.core.addresses import without_password
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Note, Report, Verdict
from polygraph.core.files import write_text
from polygraph.core.monitor import Monitor
from polygraph.render.formats import rendered

_SOURCE_SUFFIXES = (".py", ".pyi", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_FORMATS = ("text", "json", "markdown", "sarif", "junit", "html")
_GENERAL_FORMATS = ("text", "json", "html")
_SUFFIXES = {".json": "json", ".md": "markdown", ".sarif": "sarif", ".xml": "junit", ".html": "html"}
_ABOUT_HOOK = """Handle one event of a coding agent, read as JSON from standard input.

For Claude Code's SessionStart, UserPromptSubmit, PostToolUse and Stop hooks. It exits 0 whatever happens, and logs
trouble in .polygraph/errors.jsonl. docs/watch.md shows how to set it up.
"""


def _option(parameter: Parameter) -> click.Parameter:
    about = parameter.help
    kind: Any = click.Choice(parameter.choices) if parameter.choices else parameter.type
    given: dict[str, Any] = {"type": kind, "required": parameter.required}
    given["shell_complete"] = complete_path if parameter.may_be_a_path else None
    if parameter.positional:
        return Argument(parameter.name, about.text, nargs=-1 if parameter.repeated else 1, **given)
    names = ["--" + (about.name or parameter.name).replace("_", "-"), parameter.name]
    if parameter.type is bool:
        return click.Option(names, is_flag=True, help=about.text)
    return click.Option(names, multiple=parameter.repeated, metavar=about.placeholder, help=about.text, **given)


def _has_folder_and_report(command: Command) -> bool:
    """Then --output names either, as the suffix tells."""
    return command.examines and any((p.name, p.help.placeholder) == ("output", "DIR") for p in command.parameters)


def _parameters(command: Command) -> Iterator[Parameter]:
    for each in command.parameters:
        if each.name == "output" and _has_folder_and_report(command):
            text, mark, default = each.help.text.partition("  [default")
            text += f" A name that ends in {', '.join(_SUFFIXES)} gets the report. Repeatable.{mark}{default}"
            yield replace(each, repeated=True, help=replace(each.help, text=text))
        else:
            yield each


def _one_folder(command: Command, folders: tuple[str, ...]) -> str | None:
    if len(folders) > 1 or (not folders and any(p.name == "output" and p.required for p in command.parameters)):
        raise click.UsageError("--output must name one folder, besides any files for the report.")
    return next(iter(folders), None)


def _file_option(names: list[str], about: str, *, multiple: bool = False) -> click.Option:
    return click.Option(names, metavar="FILE", multiple=multiple, help=about, shell_complete=complete_path)


def _suffixes(command: Command) -> dict[str, str]:
    return {suffix: form for suffix, form in _SUFFIXES.items() if command.examines or form in _GENERAL_FORMATS}


def build(only: str | None = None) -> click.Group:
    """With `only`, no other command is in it, or is imported."""
    about = "Finds bugs by running code, and proves each with a witness that anyone can rerun."
    group = Group("polygraph", help=about, context_settings={"help_option_names": ["-h", "--help"]})
    click.version_option(__version__, prog_name="polygraph")(group)
    families = {"": group}
    for command in [COMMANDS[only]] if only else COMMANDS.values():
        options = list(map(_option, _parameters(command)))
        options.append(click.Option(["--json", "as_json"], is_flag=True, help="Print the report as one JSON object."))
        # A command that makes files has an --output of its own, and perhaps a --format.
        own = {flag for option in options for flag in option.opts}
        if "--format" not in own:
            formats = click.Choice(_FORMATS if command.examines else _GENERAL_FORMATS)
            options.append(click.Option(["--format", "form"], type=formats, help="Print the report in this format."))
        if "--output" not in own:
            about = f"Write the report here too; {', '.join(_suffixes(command))} choose the format. Repeatable."
            options.append(_file_option(["--output", "outputs"], about, multiple=True))
        if command.pins:
            about = "Write a test file that fails until each finding is mended."
            options.append(_file_option(["--pin"], about))
        family, _, name = command.name.rpartition(" ")
        if family and family not in families:
            group.add_command(families.setdefault(family, Group(family, help=GROUPS[family])))
        families[family].add_command(Leaf(name, None, partial(_run, command), options, command.description))
    if not only:
        _add_unregistered(group, families["run"])
    return group


def _add_unregistered(root: click.Group, run: click.Group) -> None:
    """The commands that return no report."""
    from polygraph.cli.running import RUN_SERVERS
    from polygraph.lsp.command import lsp
    from polygraph.mcp.command import mcp
    from polygraph.web.command import web

    for server in (lsp, mcp, web):
        root.add_command(adopted(server))
    for server in RUN_SERVERS:
        run.add_command(adopted(server))
    root.add_command(COMPLETION)
    # For --help. The entry point runs a hook without building any of this.
    root.add_command(Leaf("hook", callback=_hook, help=_ABOUT_HOOK))


def _hook() -> int:
    from polygraph.changes.watch.hook import handle_standard_input

    handle_standard_input()
    return 0


@contextmanager
def _interruptible(monitor: Monitor) -> Iterator[None]:
    """The first Ctrl-C asks for what has been found so far. The second gives up."""

    def interrupt(*_: object) -> None:
        if monitor.cancelled:
            raise KeyboardInterrupt
        monitor.cancelled = True

    earlier = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _run(
    command: Command,
    *,
    as_json: bool,
    outputs: tuple[str, ...] = (),
    form: str | None = None,
    pin: str | None = None,
    **arguments: Any,
) -> int:
    from polygraph.render.progress import live_progress

    asked = arguments.get("format", form)
    if as_json and asked not in (None, "json"):
        raise click.UsageError(f"--json and --format {asked} ask for two formats.")
    draws = command.name == "draw"
    if draws or _has_folder_and_report(command):
        # Its --output takes what it makes, as well as its report.
        outputs = tuple(each for each in arguments["output"] if Path(each).suffix.lower() in _suffixes(command))
        products = tuple(each for each in arguments["output"] if each not in outputs)
        arguments["output"] = products if draws else _one_folder(command, products)
    if draws:
        form = asked if asked in _GENERAL_FORMATS else None
    form = "json" if as_json else form or "text"
    monitor = Monitor(ask=ask) if can_ask() and form == "text" else Monitor()
    monitor.tell = partial(_emit_meanwhile, form)
    try:
        _check_destinations(outputs, pin)
    except Refusal as refusal:
        return _emit(Report(command.name, notes=[Note.of(refusal)]), form)
    try:
        with _interruptible(monitor), live_progress() as monitor.show:
            report = command.run(monitor, **arguments)
    except KeyboardInterrupt:
        report = note_interruption(Report(command.name))
    except Refusal as refusal:
        # The files are still written: one left by an earlier run would pass for this one's. But the file that
        # `rerun` was given may be among them.
        report, pin = Report(command.name, notes=[Note.of(refusal)]), None
        outputs = outputs if command.pins else ()
    if pin:
        from polygraph.render.pin import write_pin

        with _noting(report):
            report.notes += write_pin(report, Path(pin))
    suffixes = _suffixes(command)
    for output in map(Path, outputs):
        with _noting(report):
            write_text(output, rendered(report, suffixes.get(output.suffix.lower(), form)))
    if draws and form == "text" and asked != "text":
        return _emit_picture(report, is_piped=asked is not None)
    return _emit(report, form)


def _emit_meanwhile(form: str, report: Report) -> None:
    """In any format but text, standard output is kept for the one report at the end."""
    from polygraph.render.progress import clear_progress

    clear_progress()
    with redirect_stdout(sys.stdout if form == "text" else sys.stderr):
        _emit(report, "text")
        print(flush=True)


def _emit_picture(report: Report, *, is_piped: bool) -> int:
    """A picture that is printed has standard output to itself. A refusal must not be saved in its place."""
    texts = [picture["text"] for picture in (report.answer or {}).get("pictures", ()) if "text" in picture]
    if not texts and (report.answer or not is_piped):
        return _emit(report, "text")
    with suppress(BrokenPipeError):
        sys.stdout.buffer.write("".join(texts).encode())
        sys.stdout.buffer.flush()
    if not texts or report.notes:
        sys.stderr.write(rendered(replace(report, answer=None), "text"))
    return report.verdict.exit_status


@contextmanager
def _noting(report: Report) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        report.notes.append(Note.of(refusal))


def _check_destinations(outputs: tuple[str, ...], pin: str | None) -> None:
    """Before the work is done, and so that a slip of the hand cannot cost a source file."""
    if pin:
        from polygraph.render.pin import require_replaceable

        require_replaceable(Path(pin))
    for output in outputs:
        if os.path.isdir(output or ".") or (output.lower().endswith(_SOURCE_SUFFIXES) and os.path.exists(output)):
            message = "--output would replace a folder or a source file."
            raise Refusal("unwritable-file", message, "Choose another path.", output)


def _emit(report: Report, form: str) -> int:
    with suppress(BrokenPipeError):
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")
        if form != "text" or not (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")):
            sys.stdout.write(rendered(report, form))
        else:
            from polygraph.render.terminal import print_in_colour

            print_in_colour(report)
        sys.stdout.flush()
    return report.verdict.exit_status


def _format_asked(words: list[str]) -> str:
    """For a command line that could not be parsed."""
    given = {*words, *(f"{flag}={value}" for flag, value in pairwise(words))}
    return "json" if "--json" in words else next((form for form in _FORMATS if f"--format={form}" in given), "text")


def run_command(words: list[str]) -> int:
    root = build(next((name for name in (" ".join(words[:2]), *words[:1]) if name in COMMANDS), None))
    try:
        return int(root.main(words, "polygraph", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return Verdict.REFUSED.exit_status
    except click.UsageError as error:
        known = dict(every_command(root))
        name = next((name for name in (" ".join(words[:2]), *words[:1]) if name in known), "")
        message = without_password(error.format_message())
        refusal = Refusal("usage", message, f"See `{f'polygraph {name}'.strip()} --help`.")
        return _emit(Report(name, notes=[Note.of(refusal)]), _format_asked(words))
    except click.Abort:
        return Verdict.INCONCLUSIVE.exit_status
