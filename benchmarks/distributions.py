"""Named score distributions that trouble fixed thresholds. The tests use them too."""

import numpy as np


def _sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def _with_outliers(score, rng):
    return np.where(rng.random(len(score)) < 0.01, 10 ** rng.uniform(-30, 0, len(score)), score)


def _near_half(logit, rng):
    return 0.5 + 2e-3 * (_sigmoid(logit) - 0.5)


# Each turns the true logit into the score that a model reports.
SCORERS = {
    "calibrated": lambda logit, rng: _sigmoid(logit),
    "raw logits": lambda logit, rng: logit,
    "0.2% positives, scores near 0.001": lambda logit, rng: _sigmoid(logit),
    "overconfident": lambda logit, rng: _sigmoid(8 * logit),
    "within 1e-4 of 1": lambda logit, rng: 1 - 1e-4 * _sigmoid(-logit),
    "within 1e-3 of 0.5": _near_half,
    "that, with 1% outliers over 30 decades": lambda logit, rng: _with_outliers(
        _near_half(logit, rng), rng
    ),
    "40% exact zeros": lambda logit, rng: _sigmoid(logit) * (logit > np.quantile(logit, 0.4)),
    "integer credit scores": lambda logit, rng: np.round(575 + 60 * logit).clip(300, 850),
    "drifting": lambda logit, rng: _sigmoid(logit + np.linspace(-6, 6, len(logit))),
}


def draw(name, rows):
    """Labels and float64 scores."""
    rng = np.random.default_rng(0)
    mean, spread = (-6.9, 1.2) if name.startswith("0.2%") else (-1.2, 1.5)
    logit = rng.normal(mean, spread, rows)
    return (rng.random(rows) < _sigmoid(logit)).astype(np.int64), SCORERS[name](logit, rng)
