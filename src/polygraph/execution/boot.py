"""The script that a worker starts from. It lends the user's interpreter this one package and nothing else."""

import gc
import os
import sys


def boot() -> None:
    gc.disable()  # imports make no garbage, and a small check spends most of its time in them
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    # The protocol moves to descriptors of its own, so that nothing the user's code prints or reads can touch it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    if sys.version_info < (3, 11) or sys.implementation.name != "cpython":
        sys.exit("it is " + sys.implementation.name + " " + sys.version.split()[0] + ", and CPython 3.11+ is needed")

    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("polygraph", os.path.join(os.path.dirname(here), "__init__.py"))
    assert spec and spec.loader
    sys.modules["polygraph"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["polygraph"])

    from polygraph.execution.harness import serve

    serve(requests, replies, nowhere, *sys.argv[1:])


if __name__ == "__main__":
    boot()
