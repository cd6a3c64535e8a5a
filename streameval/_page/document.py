"""Puts the page together: the verdict comes first, then figures, and then tables."""

import base64
import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from streameval._inputs.times import clock, format_time
from streameval._page import curves, history, pictures
from streameval._page.subject import METRIC_WORDS, Subject, point_of
from streameval._page.summaries import why_no_intervals
from streameval._page.tables import tables_of
from streameval._reports.binary import BinaryReport
from streameval._reports.distribution import ESTIMATE_CAVEAT
from streameval._reports.layout import format_count, format_difference, format_rows
from streameval._reports.paired import PairedReport
from streameval._reports.table import BOUNDED, value_at
from streameval._review.sentences import capitalised, rounded

# Past this many findings, the rest are listed without their charts, which bounds the page's size.
_MOST_CHARTS = 300
_LEADS = {
    1: "The model is ahead of the baseline, by more than chance.",
    -1: "The model is behind the baseline, by more than chance.",
    0: "These rows cannot tell which model is ahead.",
}


class Card(NamedTuple):
    """One headline number."""

    name: str
    value: str
    lines: Sequence[str]
    meaning: str
    style: str = ""


@cache
def _template() -> Any:
    try:
        import jinja2
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'the page needs the web extra: pip install ".[web]" in a clone.', name="jinja2"
        ) from None
    loader = jinja2.PackageLoader(__package__)
    settings = {"trim_blocks": True, "lstrip_blocks": True, "undefined": jinja2.StrictUndefined}
    environment = jinja2.Environment(loader=loader, autoescape=True, **settings)  # type: ignore[arg-type]
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    style, script = (
        files(__package__).joinpath("templates", name).read_text(encoding="utf-8")
        for name in ("page.css", "page.js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(style=style, script=script, script_hash=digest, rounded=rounded)
    return environment.get_template("page.html")


def page_of(subject: Subject) -> str:
    review, model = subject.review, subject.model
    findings = [
        (finding, history.evidence(subject, finding) if at < _MOST_CHARTS else None)
        for at, finding in enumerate(review.findings)
    ]
    figures = [*history.against_the_reference(subject), *history.explorers(subject)]
    if model.n and subject.main_metrics:
        figures += *pictures.slices(subject), *pictures.classes(subject), *pictures.mistakes(model)
    figures += curves.score_histogram(subject)
    if model.n:
        figures += *curves.slider(model), *curves.curves(subject)
    page: str = _template().render(
        review=review,
        title=review.title or "Model report",
        failures=subject.failures,
        findings=findings,
        about=_about(subject),
        dates=subject.dates_of(subject.status.fed),
        comparison=_comparison(subject),
        cards=[*_cards(subject), *_monitor_cards(subject)],
        figures=figures,
        tables=tables_of(subject),
        notes=_notes(subject),
        live_at=format_time(clock()) if subject.is_live else None,
    )
    return page.encode(errors="backslashreplace").decode()  # A name can hold half a character.


def _about(subject: Subject) -> Iterator[str]:
    """The facts under the title."""
    model = subject.model
    if subject.source:
        yield subject.source
    yield format_rows(model.n, model.total_weight)
    if isinstance(model, BinaryReport) and model.n:
        yield f"{100 * model.positive.support / model.total_weight:.3g}% positive"
    if hasattr(model, "classes"):
        yield format_count(len(model.classes), *getattr(model, "_NOUNS", ("class", "classes")))
    if subject.slices:
        yield format_count(len(subject.slices), "slice", "slices")
    if dates := subject.dates_of(subject.status.fed):
        yield dates
    if hasattr(model, "threshold"):
        yield f"threshold {model.threshold:g}"


def _comparison(subject: Subject) -> tuple[str, str] | None:
    """Which of two models is ahead, and by how much."""
    report = subject.whole
    if not (isinstance(report, PairedReport) and report.n and subject.main_metrics):
        return None
    metric = subject.main_metrics[0]
    value, low, high, p_value = report._plain_difference(metric)
    model, baseline = map(rounded, report._both(metric))
    detail = f"Its {METRIC_WORDS[metric][0]} is {model}, against {baseline}."
    if not math.isnan(p_value):
        interval = f"{format_difference(low)} to {format_difference(high)}"
        detail += (
            f" The difference is {format_difference(value)}, with a 95% interval of {interval}."
        )
    return _LEADS[report._lead(metric)], detail


def _cards(subject: Subject) -> Iterator[Card]:
    model = subject.model
    for key in subject.main_metrics if model.n else ():
        (name, meaning), (value, low, high) = METRIC_WORDS[key], point_of(model, key)
        lines = [] if math.isnan(low) else [f"95% interval {rounded(low)} to {rounded(high)}"]
        if key.rpartition("/")[2] in (*BOUNDED, "mean") and not (model.exact or math.isnan(value)):
            ends = (value_at(model, f"{key}_bounds/{end}") for end in ("low", "high"))
            gap = max(abs(end - value) for end in ends)
            lines.append(f"Binning moves it by under {_rounded_up(gap)}")
        if isinstance(subject.whole, PairedReport):
            lines.append(f"Baseline {rounded(value_at(subject.whole.baseline, key))}")
        yield Card(capitalised(name), rounded(value), lines, meaning)


def _monitor_cards(subject: Subject) -> Iterator[Card]:
    scope = subject.status.scopes[0]
    values = scope.values()
    if scope.predictions:
        share = f"{100 * scope.rows // max(scope.rows, scope.predictions)}%"
        meaning = "The predictions of this time that have a label."
        yield Card("Labelled", share, [f"{scope.rows:,} of {scope.predictions:,}"], meaning)
    rate = values.get("unlabelled/predicted_rate", math.nan)
    if scope.unlabelled is not subject.model and not math.isnan(rate):
        lines = [f"Of {format_count(int(values['unlabelled/n']), 'prediction', 'predictions')}"]
        if hasattr(scope.reference, "predicted_rate"):
            lines.append(f"Reference {rounded(scope.reference.predicted_rate)}")
        meaning = "The share of the newest predictions that reach the threshold."
        yield Card("Flagged now", rounded(rate), lines, meaning)
    if not math.isnan(psi := values.get("drift/psi", math.nan)):
        meaning = "How far the scores have moved from the reference. Under 0.1 is stable."
        yield Card("Drift (PSI)", f"{psi:.2f}", (), meaning)
    key = history.estimated_auc(values)
    if key and not math.isnan(estimate := values[f"estimate/{key}"]):
        name, reference = METRIC_WORDS[key][0], rounded(value_at(scope.reference, key))
        lines = ["An estimate without labels", f"Reference {reference}"]
        meaning = "It holds only if a score still means what it did."
        yield Card(f"Expected {name}", f"≈ {estimate:.2f}", lines, meaning, "estimate")


def _rounded_up(gap: float) -> str:
    """The next larger number that has one significant digit."""
    digits = max(0, -math.floor(math.log10(max(gap, 1e-9))))
    return f"{(math.floor(gap * 10**digits) + 1) / 10**digits:.{digits}f}"


def _notes(subject: Subject) -> Iterator[str]:
    model = subject.model
    if reason := why_no_intervals(model):
        yield subject.review._context.reword(reason)
    else:
        yield (
            "A 95% interval is about sampling: it shows where the value would lie on unlimited "
            "rows like these, if the rows are independent."
        )
    if not getattr(model, "exact", True):
        yield (
            "Scores were gathered in bins, to cap memory. That moves the AUC and the curves by an "
            "amount with certain bounds, which is not chance. The counts are exact."
        )
    if any(key.startswith("estimate/") for key in subject.status.scopes[0].values()):
        yield f"An estimate without labels is no measurement. {ESTIMATE_CAVEAT}"
    yield (
        "A change is a finding only if neither chance nor the usual differences between periods "
        "explain it, and it is large enough to matter."
    )
    yield from subject.notes
