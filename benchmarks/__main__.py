"""Runs the workloads and prints a Markdown table. Exits with 1 if a target is missed."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import bulk, events, growth, training

WORKLOADS = {
    workload.__name__: workload
    for workload in (
        bulk.bulk_auc,
        training.read_each_batch,
        training.small_updates,
        events.single_events,
        events.read_each_event,
        bulk.bulk_other,
        growth.memory,
        growth.scaling,
    )
}
PACKAGES = ("numpy", "scikit-learn", "rapidstats", "scors", "torch", "torcheval", "river")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    names = parser.parse_args().only

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES), end="\n\n")
    print("| Workload | streameval | Peer | Ratio | Target |\n" + "| --- " * 5 + "|")
    all_met = True
    for name in names:
        for result in WORKLOADS[name]():
            print(result, flush=True)
            all_met &= result.met
    raise SystemExit(0 if all_met else 1)


if __name__ == "__main__":
    main()
