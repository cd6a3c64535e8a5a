"""Draws the manual's plots from simulated models: `python examples/gallery.py gallery.png`."""

import sys

import numpy as np
from matplotlib import pyplot

import streameval as se
from streameval import plot

ROWS, HOUR, START = 40_000, 3600, 1_700_006_400

rng = np.random.default_rng(0)
y, time = rng.random(ROWS) < 0.2, START + np.linspace(0, 24 * HOUR - 1, ROWS)
drift = np.where(time > START + 16 * HOUR, 0.9, 0)
logits = {
    "new": 2 * (2 * y + rng.normal(size=ROWS)) - 3.4,
    "old": 2.5 * ((1.6 - drift) * y + rng.normal(size=ROWS)) - 2.5,
}
windows = {name: se.TimeWindow(se.BinaryMetrics(), span="1d", step="1h") for name in logits}
for name, window in windows.items():
    window.update(y, 1 / (1 + np.exp(-logits[name])), time=time)
reports = {name: window.compute() for name, window in windows.items()}

figure, axes = pyplot.subplot_mosaic("abcd;eeff;gggg", figsize=(13, 9), layout="constrained")
plot.roc(reports, ax=axes["a"])
plot.pr(reports, ax=axes["b"])
plot.calibration(reports, ax=axes["c"])
plot.confusion_matrix(reports["new"], ax=axes["d"])
plot.scores(reports["new"], ax=axes["e"])
plot.thresholds(reports["new"], ax=axes["f"])
plot.history(windows, ax=axes["g"])
figure.savefig(sys.argv[1], dpi=80)
