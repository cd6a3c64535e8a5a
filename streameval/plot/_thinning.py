"""Drops the points of a curve that no picture could show."""

import numpy as np

from streameval._metrics.ranking import Floats

# Several to a pixel, in any picture of a usual size.
COLUMNS = 4096


def thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The first, last, lowest and highest point in each column. `x` must ascend."""
    if len(x) <= 4 * COLUMNS:
        return x, y
    if np.isnan(x[-1]):
        return x[:0], y[:0]
    cuts = np.unique(np.append(x.searchsorted(np.linspace(x[0], x[-1], COLUMNS + 1)), len(x)))
    kept: list[int] = []
    for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        column = y[start:stop]
        kept += start, start + int(column.argmin()), start + int(column.argmax()), stop - 1
    points = np.unique(kept)
    return x[points], y[points]
