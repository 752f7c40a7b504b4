"""Inside a worker: imports the user's file as its own project would."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from polygraph.core.errors import Refusal, describe
from polygraph.core.files import project_root, read_text, shown
from polygraph.execution.watchdog import Halt, Hang, guarded

#: On a cluster, this variable holds the address of the Dask worker.
CLUSTER_WORKER = "POLYGRAPH_CLUSTER_WORKER"
#: Text to import in place of files, by absolute path.
replaced: dict[str, str] = {}
_get_code = SourceFileLoader.get_code


def replace_sources(sources: Mapping[str, str]) -> None:
    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if loader.path in replaced:
            return compile(replaced[loader.path], loader.path, "exec", dont_inherit=True)
        return _get_code(loader, name)

    replaced.clear()
    replaced.update(sources)
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def use_unsaved(texts: Mapping[str, str]) -> None:
    """Import and quote these texts as if they were in their files."""
    replace_sources(texts)
    for file, text in texts.items():
        # With no time, the entry is never compared with the disk.
        linecache.cache[file] = (len(text), None, [f"{line}\n" for line in text.split("\n")], file)


def package_of(path: Path) -> tuple[Path, list[str]]:
    """The folder from which the file is imported, and the packages that hold it."""
    top, packages = path.parent, list[str]()
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top, packages = top.parent, [top.name, *packages]
    return top, packages


def extend_path(first: Path, root: Path) -> None:
    # After the standard library, which a file called queue.py must not hide from Polygraph itself.
    installed = next((at for at, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    if str(first) not in sys.path[: installed + 1]:
        sys.path.insert(installed, str(first))
    sys.path += [str(f) for f in (root, root / "src", Path.cwd()) if f.is_dir() and str(f) not in sys.path]


@guarded
def import_file(path: Path) -> ModuleType:
    top, packages = package_of(path)
    extend_path(top, project_root(path))
    if packages and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    name = ".".join([*packages, path.stem.replace(".", "_")]).removesuffix(".__init__")
    if packages:
        import_module(".".join(packages))
        if name in sys.modules:
            return sys.modules[name]
    elif name in sys.modules or _is_standard(name):
        name += "_subject"
    module = module_from_spec(spec_from_file_location(name, path.with_suffix(".py")))  # type: ignore[arg-type]
    module.__file__ = str(path)
    sys.modules[name] = module
    # Compiled from the source each time: cached bytecode misses an edit made within the same second.
    exec(compile(source_of(path), path, "exec", dont_inherit=True), vars(module))
    return module


def _is_standard(name: str) -> bool:
    if hasattr(sys, "stdlib_module_names"):
        return name in sys.stdlib_module_names
    origin = getattr(find_spec(name), "origin", None) or ""
    return origin.startswith(str(Path(linecache.__file__).parent)) and "-packages" not in origin


def source_of(path: Path) -> bytes | str:
    if str(path) in replaced:
        return replaced[str(path)]
    try:
        data = path.read_bytes()
    except OSError:
        return read_text(path)  # which refuses, with the cause
    if not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data
    text = read_text(path)  # UTF-16, as PowerShell writes it
    linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
    return text


def import_refusal(error: BaseException, file: str, line: int | None) -> Refusal:
    """Why a module could not be imported. `file` and `line` are where the project's own code was at the time."""
    if isinstance(error, SyntaxError):
        message = f"The file is not valid Python: {error.msg}."
        version = ".".join(map(str, sys.version_info[:2]))
        remedy = f"Mend the syntax. If it is meant for a newer Python than {version}, use that one."
        return Refusal("syntax-error", message, remedy, shown(error.filename or file), error.lineno)
    message = f"Importing the file raised {describe(error)}."
    remedy = 'Mend it, or move code that should not run on import under `if __name__ == "__main__":`.'
    if isinstance(error, (Hang, Halt)):
        message = "Importing the file did not finish in time."
    elif isinstance(error, ImportError):
        remedy = f"Install it for {sys.executable}, or name the project's interpreter with --python."
        if worker := os.environ.get(CLUSTER_WORKER):
            remedy = f"Install it on every worker of the cluster: the one at {worker} runs {sys.executable}."
            remedy += " If it is the project's own, note that ignored and secret files are not sent."
        if error.name == "polygraph":
            remedy = f"Polygraph offers: {', '.join(sys.modules['polygraph'].__all__)}."
    return Refusal("import-error", message, remedy, shown(file), line)
