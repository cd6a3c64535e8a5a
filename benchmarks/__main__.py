"""Runs the workloads and prints Markdown tables. Exits with 1 if a target is missed."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import (
    bulk,
    capped,
    classes,
    command,
    comparing,
    counts,
    coverage,
    engines,
    events,
    merging,
    monitor_command,
    monitoring,
    scaling,
    steps,
    training,
)

WORKLOADS = {
    workload.__name__: workload
    for workload in (
        bulk.bulk_auc,
        training.read_each_batch,
        training.small_updates,
        events.single_events,
        events.read_each_event,
        events.slow_reads,
        counts.running_counts,
        capped.capped_speed,
        classes.macro_auc,
        classes.macro_f1,
        classes.classes_other,
        steps.counts_from_logits,
        comparing.paired_auc,
        comparing.interval_times,
        monitoring.rolling,
        monitoring.window,
        monitoring.simulated_day,
        monitoring.join,
        command.report_command,
        command.joined_report,
        monitor_command.monitor_speed,
        monitor_command.monitor_store,
        bulk.bulk_other,
        scaling.memory,
        scaling.scaling,
        merging.merging,
        merging.summing,
        engines.torch_sync,
        engines.spark_auc,
        engines.shipping,
        capped.capped_errors,
        capped.probability_errors,
        coverage.coverage,
    )
}
PACKAGES = (
    "numpy",
    "sortedcontainers",
    "scipy",
    "scikit-learn",
    "rapidstats",
    "scors",
    "torch",
    "torcheval",
    "torchmetrics",
    "river",
    "pyspark",
    "pandas",
    "duckdb",
)


def row(cells):
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    names = parser.parse_args().only

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES))
    all_met, headings = True, None
    for name in names:
        for result in WORKLOADS[name]():
            if headings != result.HEADINGS:
                headings = result.HEADINGS
                print("", row(headings), row(["---"] * len(headings)), sep="\n")
            print(row(result.cells()), flush=True)
            all_met &= result.met
    raise SystemExit(0 if all_met else 1)


if __name__ == "__main__":
    main()
