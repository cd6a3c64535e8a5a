"""Replays eight simulated hours of a fraud model that breaks for Brazil at 03:00.

Honest payments are confirmed within minutes and frauds after 90, so the window trails by two hours.
"""

from datetime import UTC, datetime

import numpy as np

import streameval as se

COUNTRIES = ["BR", "DE", "FR", "US"]
START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
HOUR, ROWS_PER_MINUTE, BREAKS_AT = 3600, 200, 3

rng = np.random.default_rng(0)
window = se.TimeWindow(se.Sliced(se.BinaryMetrics(max_bins=4096)), span="1h", step="1m", delay="2h")
join = se.LabelJoin(window, max_wait="2h")
labels_due = {}

print("now    covers           " + "      ".join(COUNTRIES) + "  overall  coverage")
for minute in range(8 * 60):
    now = START + 60 * minute
    ids = minute * ROWS_PER_MINUTE + np.arange(ROWS_PER_MINUTE)
    country = rng.choice(COUNTRIES, ROWS_PER_MINUTE)
    is_fraud = rng.random(ROWS_PER_MINUTE) < 0.05
    is_broken = (country == "BR") & (now >= START + BREAKS_AT * HOUR)
    evidence = is_fraud * np.where(is_broken, 0.3, 2) + rng.normal(size=ROWS_PER_MINUTE)
    join.predict(ids, 1 / (1 + np.exp(3 - evidence)), time=now, key=country)

    is_labelled = rng.random(ROWS_PER_MINUTE) < 0.98
    for y, wait in ((0, 3), (1, 90)):
        labels_due[minute + wait, y] = ids[is_labelled & (is_fraud == y)]
        due = labels_due.pop((minute, y), [])
        join.label(due, [y] * len(due), time=now)

    if minute % 60 == 59 and minute >= 120:
        report, hour = join.compute(), minute // 60
        aucs = "  ".join(f"{report[name].roc_auc:6.3f}" for name in COUNTRIES)
        dropped = [name for name, part in report.items() if part.roc_auc_bounds.high < 0.7]
        alarms = "".join(f"  {name} dropped" for name in dropped)
        print(
            f"{hour:02}:59  {hour - 2:02}:00-{hour - 2:02}:59 {aucs}  {report.overall.roc_auc:7.3f}"
            f"  {join.stats.coverage:8.3f}{alarms}"
        )

print(f"\n{join.compute()}\n\n{join.stats}")
