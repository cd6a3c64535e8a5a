"""Writes a month of made-up fraud scores, in which one region breaks on the 19th.

python examples/broken_region.py march.csv
streameval report march.csv --by region --time day --every 1d --html march.html
"""

import csv
import sys

import numpy as np

REGIONS = {
    "US": 30,
    "Germany": 18,
    "France": 16,
    "Japan": 14,
    "Brazil": 12,
    "India": 8,
    "Iceland": 2,
}


def month(rows=150_000):
    rng = np.random.default_rng(0)
    region = rng.choice(list(REGIONS), rows, p=np.divide(list(REGIONS.values()), 100))
    day, is_fraud = rng.integers(31, size=rows), rng.random(rows) < 0.08
    signal = np.where((region == "Brazil") & (day >= 18), 0.4, 2.2)
    odds = 2.2 * (signal * is_fraud + rng.normal(size=rows) - 1.1) + np.log(0.08 / 0.92)
    older = 0.9 * odds + rng.normal(size=rows)
    score, old_score = (np.round(1 / (1 + np.exp(-own)), 5) for own in (odds, older))
    days = np.datetime64("2026-03-01") + day
    return {
        "day": days,
        "region": region,
        "label": is_fraud.astype(int),
        "score": score,
        "old": old_score,
    }


if __name__ == "__main__":
    columns = month()
    with open(sys.argv[1], "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
