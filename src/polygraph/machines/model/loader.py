"""Imports the user's file and finds its machines."""

import ast
import inspect
import linecache
import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from polygraph.core.errors import Refusal, describe, suggest
from polygraph.core.files import project_root, read_text, shown
from polygraph.execution.watchdog import Halt, Hang, guarded
from polygraph.machines.model import api
from polygraph.machines.model.source import locate_class, locate_error
from polygraph.machines.model.spec import marked_methods


def load_module(file: str, settings: dict[str, str]) -> ModuleType:
    """`settings` are the texts given to `--set`, by name."""
    api.overrides.clear()
    api.constants.clear()
    api.overrides.update({name: _override(name, text, file) for name, text in settings.items()})
    try:
        return _execute(Path(os.path.abspath(file)))
    except (Refusal, MemoryError):
        raise
    except SyntaxError as error:
        message = f"The file is not valid Python: {error.msg}."
        raise Refusal(
            "syntax-error", message, "Mend the syntax.", shown(error.filename or file), error.lineno
        ) from None
    except BaseException as error:
        if isinstance(error, Halt) and error.args[0] != "timeout":
            raise
        where = locate_error(error, own_code=True)
        message = f"Importing the file raised {describe(error)}."
        remedy = 'Mend it, or move code that should not run on import under `if __name__ == "__main__":`.'
        if isinstance(error, Hang | Halt):
            message = "Importing the file did not finish in time."
        elif isinstance(error, ImportError):
            remedy = f"Install it for {sys.executable}, or name the project's interpreter with --python."
            if error.name == "polygraph":
                remedy = f"Polygraph offers: {', '.join(sys.modules['polygraph'].__all__)}."
        raise Refusal("import-error", message, remedy, where.file or shown(file), where.line) from None


def _override(name: str, text: str, file: str) -> Callable[[Any], Any]:
    def value_for(default: Any) -> Any:
        try:
            value = ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = {"true": True, "false": False}.get(text.lower(), text) if isinstance(default, bool) else text
        if isinstance(default, str) and not isinstance(value, str | None):
            return text
        scalar = isinstance(default, bool | int | float)
        if (scalar and not isinstance(value, bool | int | float | None)) or (
            value is text and not isinstance(default, str | None)
        ):
            caller = sys._getframe(2)
            message = f"--set {name}={text} does not fit the default, {default!r}."
            remedy = f"Give a Python literal of that kind, as in --set {name}={default!r}."
            raise Refusal("bad-constant", message, remedy, shown(caller.f_code.co_filename or file), caller.f_lineno)
        return value

    return value_for


def _extend_path(first: Path, root: Path) -> None:
    # After the standard library, which a file called queue.py must not hide from Polygraph itself.
    installed = next((at for at, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path.insert(installed, str(first))
    sys.path += [str(f) for f in (root, root / "src", Path.cwd()) if f.is_dir() and str(f) not in sys.path]


@guarded
def _execute(path: Path) -> ModuleType:
    top, packages = path.parent, list[str]()
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top, packages = top.parent, [top.name, *packages]
    _extend_path(top, project_root(path))
    if packages and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    name = ".".join([*packages, path.stem.replace(".", "_")]).removesuffix(".__init__")
    if packages:
        import_module(".".join(packages))
        if name in sys.modules:
            return sys.modules[name]
    elif name in sys.modules or name in sys.stdlib_module_names:
        name += "_machine"
    module = module_from_spec(spec_from_file_location(name, path.with_suffix(".py")))  # type: ignore[arg-type]
    module.__file__ = str(path)
    sys.modules[name] = module
    # Compiled from the source each time: cached bytecode misses an edit made within the same second.
    exec(compile(_source(path), path, "exec", dont_inherit=True), vars(module))
    return module


def _source(path: Path) -> bytes | str:
    try:
        data = path.read_bytes()
    except OSError:
        return read_text(path)  # which refuses, with the cause
    if not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data
    text = read_text(path)  # UTF-16, as PowerShell writes it
    linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
    return text


def machines_in(module: ModuleType, wanted: str | None) -> dict[str, type[api.Machine]]:
    """The machine named, or all that the file defines, less those that serve only as a base."""
    file = shown(module.__file__ or "")
    classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
    machines = {name: cls for name, cls in classes.items() if issubclass(cls, api.Machine) and cls is not api.Machine}
    if wanted in machines:
        return {wanted: machines[wanted]}
    if wanted is not None and wanted not in classes:
        remedy = suggest(wanted, machines) or "Define it as a subclass of polygraph.Machine."
        raise Refusal("no-machine", f"The file has no machine named `{wanted}`.", remedy, file)

    def only_a_base(cls: type) -> bool:
        acts = any(mark.role == "action" for marks in marked_methods(cls).values() for mark in marks)
        return inspect.isabstract(cls) or (not acts and bool(cls.__subclasses__()))

    own = {c: name for name, c in reversed(machines.items()) if c.__module__ == module.__name__ and not only_a_base(c)}
    if own and wanted is None:
        return {name: cls for cls, name in reversed(own.items())}
    for name, cls in classes.items():
        if name == wanted or (name not in machines and cls.__module__ == module.__name__ and marked_methods(cls)):
            remedy = f"Declare it as `class {name}(Machine)`."
            raise Refusal("no-machine", f"`{name}` is not a machine.", remedy, file, locate_class(cls).line)
    remedy = "Define a subclass of polygraph.Machine with at least one @action."
    raise Refusal("no-machine", "The file defines no machine.", remedy, file, 1)
