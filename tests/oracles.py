"""The definitions, by brute force and in exact fractions, over `(y, score, weight)` rows."""

import math
from fractions import Fraction


def share(part, whole):
    return Fraction(part) / whole if whole else math.nan


def _whole(rows):
    """The rows with whole weights, which add up far sooner than fractions, and their scale."""
    scale = math.lcm(*(Fraction(w).denominator for _, _, w in rows))
    return [(y, score, int(Fraction(w) * scale)) for y, score, w in rows], scale


def _sum(rows, label, at_least=-math.inf):
    return sum(w for y, score, w in rows if y == label and score >= at_least)


def mass(rows, label):
    rows, scale = _whole(rows)
    return Fraction(_sum(rows, label), scale)


def confusion(rows, threshold):
    rows, scale = _whole(rows)
    tp, fp = _sum(rows, 1, threshold), _sum(rows, 0, threshold)
    return tuple(Fraction(cell, scale) for cell in (tp, fp, _sum(rows, 0) - fp, _sum(rows, 1) - tp))


def roc_auc(rows):
    rows, _ = _whole(rows)
    positives, negatives = ([row[1:] for row in rows if row[0] == label] for label in (1, 0))
    points = sum(
        weight * sum(w * ((score > rival) + (score >= rival)) for rival, w in negatives)
        for score, weight in positives
    )
    return share(points, 2 * _sum(rows, 1) * _sum(rows, 0))


def average_precision(rows):
    rows, _ = _whole(rows)
    flagged = [
        (w, _sum(rows, 1, score), _sum(rows, 0, score)) for y, score, w in rows if y == 1 and w
    ]
    return share(sum(Fraction(w * tp, tp + fp) for w, tp, fp in flagged), _sum(rows, 1))


def thresholds(rows):
    return sorted({score for _, score, w in rows if w}, reverse=True)
