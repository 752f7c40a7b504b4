"""One search on a Dask cluster on this computer, beside the local one.

python benchmarks/cluster.py --workers 2 twophase N=8
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))


def check(model: str, sizes: list[str], *options: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "polygraph", "check", str(HERE / "models" / f"{model}.py"), *options]
    command += ["--json", "--timeout=3600", *(f"--set={size}" for size in sizes)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["subjects"][0]["stats"]


def main() -> None:
    from clusters import real_cluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sizes", nargs="*")
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    local = check(given.model, given.sizes)
    with real_cluster(given.workers) as cluster:
        check("dinner", [], "--engine=tables", f"--cluster={cluster.address}")  # the workers load the kernel
        workers = [psutil.Process(process.pid) for process in cluster.processes]
        before = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        spread = check(given.model, given.sizes, f"--cluster={cluster.address}")
        seconds = sum(sum(worker.cpu_times()[:2]) for worker in workers) - before
    for count in ("states", "transitions", "depth"):
        if spread[count] != local[count]:
            sys.exit(f"The {count} differ: {spread[count]:,} on the cluster, {local[count]:,} here.")
    print(f"{spread['states']:,} states, {spread['transitions']:,} transitions")
    print(f"{local['seconds']} s here, {spread['seconds']} s on the cluster, whose workers used {seconds:.1f} s of CPU")
    print(json.dumps(spread["cluster"]))


if __name__ == "__main__":
    main()
