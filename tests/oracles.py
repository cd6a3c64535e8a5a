"""The definitions, by brute force and in exact fractions, over `(y, score, weight)` rows."""

import math
from fractions import Fraction


def share(part, whole):
    return Fraction(part) / whole if whole else math.nan


def mass(rows, label, at_least=-math.inf):
    return sum(Fraction(w) for y, score, w in rows if y == label and score >= at_least)


def confusion(rows, threshold):
    tp, fp = mass(rows, 1, threshold), mass(rows, 0, threshold)
    return tp, fp, mass(rows, 0) - fp, mass(rows, 1) - tp


def roc_auc(rows):
    positives = [(score, Fraction(w)) for y, score, w in rows if y == 1]
    negatives = [(score, Fraction(w)) for y, score, w in rows if y == 0]
    points = sum(
        weight * rival_weight * ((score > rival) + (score >= rival))
        for score, weight in positives
        for rival, rival_weight in negatives
    )
    return share(points, 2 * mass(rows, 1) * mass(rows, 0))


def average_precision(rows):
    total = sum(
        Fraction(w) * mass(rows, 1, score) / (mass(rows, 1, score) + mass(rows, 0, score))
        for y, score, w in rows
        if y == 1 and w
    )
    return share(total, mass(rows, 1))


def thresholds(rows):
    return sorted({score for _, score, w in rows if w}, reverse=True)
