"""A single multiclass event takes a quick check, which must do just what the full one does."""

import numpy as np
import pytest

import streameval as se

ROW = [0.1, 0.7, 0.2]


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("y", [1, np.int64(2), 0, 3, -1, "cat"], ids=repr)
def test_an_event_is_taken_or_refused_as_a_tuple_of_its_scores_is(y, logits):
    def outcome(score):
        metrics = se.MulticlassMetrics(3, logits=logits, ignore_label=0)
        try:
            metrics.update(y, score)
        except (TypeError, ValueError) as error:
            return str(error)
        return metrics.to_bytes()

    odd_rows = [[0.1, odd, 0.2] for odd in (np.nan, np.inf, -np.inf, 1e30)]
    for row in (ROW, ROW[:2], [*ROW, 0.0], [ROW] * 3, *odd_rows):
        assert outcome(row) == outcome(np.array(row)) == outcome(tuple(row))
        assert outcome(np.float32(row)) == outcome(tuple(np.float32(row).tolist()))


def test_the_caller_may_reuse_an_events_scores():
    metrics, score = se.MulticlassMetrics(3), np.array(ROW)
    metrics.update(1, score)
    score[:] = 1, 0, 0
    assert metrics.compute().accuracy == 1
