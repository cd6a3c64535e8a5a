"""Exact, fast, mergeable classification metrics for streams.

The names in ``__all__`` are public. Everything under a leading underscore is internal.
"""

from streameval._accumulators.binary import BinaryMetrics, ScoreScaleWarning
from streameval._accumulators.loading import from_bytes, load
from streameval._reports.binary import BinaryReport

__all__ = ["BinaryMetrics", "BinaryReport", "ScoreScaleWarning", "from_bytes", "load"]
