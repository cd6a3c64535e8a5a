"""One self-contained HTML page with a report's tables and plots."""

import base64
import html
import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from streameval._reports.binary import BinaryReport
from streameval._reports.columns import MultilabelReport
from streameval._reports.layout import Page, format_share
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import SlicedReport, has_ranking
from streameval._reports.table import keys_of_view
from streameval.plot import calibration, confusion_matrix, pr, roc, scores, thresholds

# As many as there are colours.
_MOST_CURVES = 10
_MOST_CLASSES = 1000
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>streameval report</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 76em; margin: 2em auto; padding: 0 1em; }
body > div { display: flex; flex-wrap: wrap; gap: 0.8em 3em; align-items: start; margin: 2em 0; }
body > div { overflow-x: auto; }
div > b, div > p { flex-basis: 100%; margin: 0; }
div > b { font-size: 1.2em; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: pre; }
th, td { padding: 0.2em 0.7em; text-align: right; border-bottom: 1px solid #ddd; }
tr > :first-child { text-align: left; font-weight: normal; }
tr:first-child > * { font-weight: 600; border-bottom-color: #888; }
figure { margin: 0; width: 22em; max-width: 100%; }
figcaption { font-weight: 600; }
img { width: 100%; }
</style></head><body>
<h1>streameval report</h1>
"""


def html_page(report: Any, pages: Sequence[Page], notes: Sequence[str]) -> str:
    overall = report.overall if isinstance(report, SlicedReport) else report
    if isinstance(
        overall, PairedReport
    ):  # The tables compare the two, and the rest is the model's.
        report = overall = overall.model
    finer = [
        [name, format_share(getattr(overall, name))] for name in keys_of_view(overall, "finer")
    ]
    if finer:
        estimates = [] if overall.exact else ["These are estimates from bins."]
        pages = [*pages, Page("More metrics", [[["metric", "value"], *finer]], estimates)]
    figures = "".join(_figure(*picture) for picture in _pictures(report, overall))
    paragraphs = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    tables = "\n".join(page.as_html() for page in pages)
    return f"{_HEAD}{paragraphs}\n{tables}\n<div>{figures}</div>\n</body></html>\n"


def _pictures(report: Any, overall: Any) -> Iterator[tuple[str, Callable[..., object]]]:
    if not overall.n:
        return
    is_binary = isinstance(overall, BinaryReport)
    if is_ranked := has_ranking(overall):
        drawn, which = (overall, "") if is_binary else _largest(overall.per_class, "classes")
        yield f"ROC curve{which}", partial(roc, drawn)
        yield f"Precision and recall{which}", partial(pr, drawn)
        if not math.isnan(getattr(overall, "brier", 0)):
            yield f"Calibration{which}", partial(calibration, drawn)
    if is_binary and is_ranked:
        yield "Scores", partial(scores, overall)
        yield "Thresholds", partial(thresholds, overall)
    if is_binary or not (
        isinstance(overall, MultilabelReport) or len(overall.classes) > _MOST_CLASSES
    ):
        yield "Confusion matrix", partial(confusion_matrix, overall)
    if is_binary and is_ranked and report is not overall and len(report):
        drawn, which = _largest(report, "slices")
        yield f"ROC curve by slice{which}", partial(roc, drawn)
        yield f"Precision and recall by slice{which}", partial(pr, drawn)


def _largest(parts: Any, noun: str) -> tuple[Any, str]:
    if len(parts) <= _MOST_CURVES:
        return parts, ""

    def size(name: Any) -> float:
        part = parts[name]
        return float(part.n if noun == "slices" else getattr(part, "positive", part).support)

    names = sorted(parts, key=size, reverse=True)[:_MOST_CURVES]
    return {name: parts[name] for name in names}, f", {_MOST_CURVES} largest {noun}"


def _figure(caption: str, draw: Callable[..., object]) -> str:
    """As an image, in which nothing can run. The browser draws its text, in any script."""
    figure, svg = Figure((4.4, 4.2), layout="constrained"), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout|Matplotlib currently")
        draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return (
        f'<figure><figcaption>{caption}</figcaption><img alt="{caption}" src="{source}"></figure>'
    )
