"""From what the user typed to the functions to probe."""

import ast
import os
import re
import warnings
from fnmatch import fnmatch
from pathlib import Path

from polygraph.core.errors import Refusal, suggest
from polygraph.core.evidence import Note
from polygraph.core.files import project_root, shown
from polygraph.core.rules import COMPANION_SUFFIXES
from polygraph.core.walk import project_folders
from polygraph.execution.importing import import_refusal
from polygraph.functions import plugins
from polygraph.functions.languages.contract import Target
from polygraph.functions.source import syntax
from polygraph.functions.source.files import is_test_file, read_source, source_files

_IN_A_MODULE = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")
_FORMS = "Give FILE::function, FILE::Class.method, module:dotted.name, a file or a folder."
#: Importing these runs a program.
_SCRIPTS = ("setup.py", "__main__.py", "manage.py", "noxfile.py", "conf.py")


def split_target(text: str) -> tuple[Path | None, str | None, str | None]:
    """The file or folder, the module, and the function's name."""
    file, marked, name = text.rpartition("::")
    path = Path(os.path.abspath(file if marked else text))
    if not os.path.exists(path):
        before = text.rpartition(":")[0]
        if not marked and os.path.isfile(before):
            raise Refusal(
                "missing-file",
                "There is no such file or folder.",
                f"To name a function, use two colons: {'::'.join(text.rsplit(':', 1))}",
                text,
            )
        if (named := _IN_A_MODULE.fullmatch(text)) and not syntax.grammar_of(before):
            return None, named[1], named[2]
        hint = suggest(path.name, os.listdir(path.parent)) if os.path.isdir(path.parent) else ""
        raise Refusal(
            "missing-file", "There is no such file or folder.", hint if hint.startswith("Did") else _FORMS, shown(path)
        )
    if not text or (marked and (path.is_dir() or not name)) or not (path.is_dir() or path.is_file()):
        raise Refusal("missing-file", f"`{text}` names no function.", _FORMS)
    return path, None, name.removesuffix("()") if marked else None


def language_for(file: Path | None) -> str | None:
    """The name of its entry point. Languages are loaded only until one fits."""
    likeliest = "python" if file is None or file.suffix == ".py" else "javascript"
    for name in sorted(plugins.names("languages"), key=lambda name: name != likeliest):
        if file is None or file.suffix.lower() in plugins.load("languages", name).suffixes:
            return name
    return None


def _files(folder: Path, exclude: list[str]) -> list[Path]:
    found = source_files(folder)
    added = [name for name in plugins.names("languages") if not plugins.is_built_in("languages", name)]
    if suffixes := tuple(suffix for name in added for suffix in plugins.load("languages", name).suffixes):
        found += sorted(
            parent / name for parent, names in project_folders(folder) for name in names if name.endswith(suffixes)
        )
    root = project_root(folder)

    def is_excluded(file: Path) -> bool:
        name = file.relative_to(root).as_posix()
        return any(
            fnmatch(name, each) or fnmatch(name, f"{each.rstrip('/')}/*") or fnmatch(f"/{name}", each)
            for each in exclude
        )

    return [
        file
        for file in found
        if not (is_test_file(file) or is_excluded(file) or file.name in _SCRIPTS or ".config." in file.name)
        if not file.name.endswith(COMPANION_SUFFIXES)
    ]


def find_targets(
    path: Path | None, module: str | None, name: str | None, exclude: list[str]
) -> tuple[list[tuple[str, Target]], list[Note]]:
    """Each function with its language, and the files that could not be listed."""
    found: list[tuple[str, Target]] = []
    notes = []
    is_folder = path is not None and path.is_dir()
    for file in _files(path, exclude) if path and is_folder else [path]:
        if (language := language_for(file)) is None:
            raise Refusal(
                "no-source",
                "The file is in no language that can be probed.",
                "Give a Python, JavaScript or TypeScript file.",
                shown(file or ""),
            )
        try:
            names = [name] if name or file is None else _functions(language, file)
        except Refusal as refusal:
            if not is_folder:
                raise
            notes.append(Note.of(refusal))
        else:
            found += [(language, Target(each or "", file=file, module=module)) for each in names]
    if not (found or notes):
        remedy = "Name a private function as FILE::function. In a folder, tests and excluded files are left out."
        raise Refusal("unknown-function", "There is no public function here.", remedy, shown(path or ""))
    return found, notes


def _functions(language: str, file: Path) -> list[str]:
    names: list[str] = plugins.load("languages", language)().functions(file)
    if not names and (grammar := syntax.grammar_of(file)):
        root = syntax.parse(read_source(file), grammar).root_node
        if root.has_error and grammar == "python":  # which has the last word, where tree-sitter's grammar is behind
            try:
                with warnings.catch_warnings(action="ignore"):
                    ast.parse(read_source(file), file)
            except SyntaxError as error:
                raise import_refusal(error, str(file), None) from None
        elif root.has_error:
            line = next((syntax.line(node) for node in syntax.walk(root) if node.is_error), None)
            raise Refusal("syntax-error", "The file does not parse.", "Mend the syntax.", shown(file), line)
    return names
