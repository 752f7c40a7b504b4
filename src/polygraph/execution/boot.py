"""The script that a worker starts from. It lends the user's interpreter this one package and nothing else."""

import gc
import os
import sys

#: A generated number that reaches `open` or `os.close` is unlikely to be this one.
_FIRST_DESCRIPTOR = 211


def out_of_the_way(descriptor: int) -> int:
    """A copy of a descriptor, with a high number where the system allows."""
    try:
        import fcntl

        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
    except (ImportError, OSError):
        return os.dup(descriptor)


def needs_machines(service: str) -> bool:
    return service.startswith("polygraph.machines.")


def _lend_package(folder: str, at_once: bool) -> None:
    """The package's public names need Python 3.11 and take time to load, so they can wait until one is asked for."""
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("polygraph", os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    package = sys.modules["polygraph"] = module_from_spec(spec)
    execute = spec.loader.exec_module

    def load(name: str) -> object:
        if sys.version_info < (3, 11) or (name.startswith("_") and name not in ("__all__", "__version__")):
            raise AttributeError(name)
        del vars(package)["__getattr__"]
        execute(package)
        return getattr(package, name)

    if at_once:
        execute(package)
    else:
        vars(package)["__getattr__"] = load


def boot() -> None:
    gc.disable()  # imports make no garbage, and a small check spends most of its time in them
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    # The protocol moves to descriptors of its own, so that nothing the user's code prints or reads can touch it.
    requests, replies = os.fdopen(out_of_the_way(0), "rb"), os.fdopen(out_of_the_way(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    machines = needs_machines(sys.argv[1])
    minor = 11 if machines else 9
    if sys.version_info < (3, minor) or sys.implementation.name != "cpython":
        sys.exit(f"it is {sys.implementation.name} {sys.version.split()[0]}, and CPython 3.{minor}+ is needed")
    _lend_package(os.path.dirname(here), at_once=machines)

    from polygraph.execution.harness import serve

    serve(requests, replies, nowhere, *sys.argv[1:])


if __name__ == "__main__":
    boot()
