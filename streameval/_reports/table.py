"""The base of every view, and the table of metrics that `to_dict`, pages and the exporter read.

A view has a metric if its class has an attribute of that name, and none of the view's gaps names
it. A `Gap` says which attributes the rows cannot give, and why: `ranking=False` kept no scores,
say. Reading such an attribute raises an `AttributeError` with that reason, and `dir` leaves it out.
"""

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar, cast

from streameval._inputs.column import shown
from streameval._inputs.settings import read_beta
from streameval._metrics import counts as metrics
from streameval._metrics.bounds import Bounds
from streameval._metrics.counts import Formula
from streameval._state.lazy import NOT_KEPT

Value = TypeVar("Value")


if TYPE_CHECKING:
    from functools import cached_property

    cached = cached_property
else:

    class cached(functools.cached_property):
        """In Python 3.11 the base class takes a lock, on which a fork or a signal could hang."""

        def __get__(self, view, owner=None):
            if view is None:
                return self
            return view.__dict__.setdefault(self.attrname, self.func(view))


class Gap(NamedTuple):
    """Attributes that a view cannot give, and why."""

    names: frozenset[str]
    reason: str


Gaps = tuple[Gap, ...]


class Frozen:
    """The base of every view. It refuses assignment, so subclasses fill `__dict__` directly."""

    # These three say how the keys of `to_dict` lead to the views inside this one.
    _CHILDREN: tuple[str, ...] = ()  # These attributes hold views, such as `macro`.
    _NAMED: str | None = None  # This word starts the keys of `_named_parts`, such as "class".
    _WHOLE: str | None = None  # This attribute holds a view whose keys take no prefix.
    _gaps: Gaps = ()

    def _require(self, name: str) -> None:
        """Refuses an attribute that one of the view's gaps names."""
        if self._gaps and why_lacking(self, name):
            raise _no_attribute(self, name)

    def _named_parts(self) -> Mapping[Any, Any]:
        """The views of its classes, slices or periods."""
        return {}

    def _further_values(self) -> Mapping[str, Callable[[], float]]:
        """The keys of `to_dict` that no attribute and no view inside this one has."""
        return {}

    def _asked_value(self, key: str) -> float | None:
        """The value of a key that `to_dict` leaves out, such as `f1/low`, or else None."""
        return None

    @cached
    def _names_by_key(self) -> dict[str, Any]:
        return {key_of(name): name for name in self._named_parts()}

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name!r}: a report is immutable.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete {name!r}: a report is immutable.")

    def __dir__(self) -> list[str]:
        public = (name for name in super().__dir__() if name[0] != "_" or name.endswith("__"))
        return [name for name in public if name in vars(self) or has_attribute(self, name)]


class _OptionalMethod:
    def __init__(self, method: Any) -> None:
        self._method = method
        functools.update_wrapper(cast(Any, self), method)

    def __get__(self, view: Frozen | None, owner: type) -> Any:
        if view is not None:
            view._require(self._method.__name__)
        return self._method.__get__(view, owner)


def optional(method: Value) -> Value:
    """Marks a method that a gap can name, so that `hasattr` tells whether it can be called."""
    return cast(Value, _OptionalMethod(method))


class Incomplete(ValueError):
    """A value would rest on only some of the rows. Asking for it raises, and a table has NaN."""


class Metric(NamedTuple):
    """One row of the table."""

    key: str  # This is the attribute's name, and the key in `to_dict`.
    group: str  # The group decides where a page shows the metric.
    exported_as: str | None = None  # This is its name in Prometheus, if it is exported.
    meaning: str = ""


class ClassShares(Frozen):
    """The shares that a binary report, a class and an average all have. Each joins the table."""

    def _share(self, key: str, formula: Formula) -> float:
        raise NotImplementedError

    @property
    def precision(self) -> float:
        """TP / (TP + FP)."""
        return self._share("precision", metrics.precision)

    @property
    def recall(self) -> float:
        """TP / (TP + FN)."""
        return self._share("recall", metrics.recall)

    @property
    def f1(self) -> float:
        """2TP / (2TP + FP + FN)."""
        return self._share("f1", metrics.f1)

    @property
    def iou(self) -> float:
        """TP / (TP + FP + FN)."""
        return self._share("iou", metrics.iou)

    @optional
    def fbeta(self, beta: float) -> float:
        """The F-score that counts recall `beta` times as much as precision.

        Args:
            beta: A number from 0 up. 1 gives F1.

        Returns:
            The score, or NaN if it is undefined.

        Raises:
            ValueError: `beta` is negative or not finite.

        Cost:
            O(1), or O(classes) for an average.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1], [0.8, 0.9])
            >>> round(metrics.compute().fbeta(2), 4)
            0.8333
        """
        return self._share("fbeta", metrics.f_beta(read_beta(beta)))

    def __repr__(self) -> str:
        values = ", ".join(f"{key}={getattr(self, key)!r}" for key in keys_of_view(self))
        return f"{type(self).__name__}({values})"


SHARES = {key: own for key, own in vars(ClassShares).items() if isinstance(own, property)}
METRICS = (
    Metric("n", "size", "rows", "Rows counted."),
    Metric("total_weight", "size", "weight", "Sum of the rows' weights."),
    Metric("threshold", "setting"),
    Metric("tp", "count", "true_positives", "Positives predicted positive."),
    Metric("fp", "count", "false_positives", "Negatives predicted positive."),
    Metric("tn", "count", "true_negatives", "Negatives predicted negative."),
    Metric("fn", "count", "false_negatives", "Positives predicted negative."),
    *(Metric(key, "class", key, str(share.__doc__)) for key, share in SHARES.items()),
    Metric("support", "size", "support", "Rows that truly are of the class, or their weight."),
    Metric("roc_auc", "ranking", "roc_auc", "Area under the ROC curve."),
    Metric(
        "average_precision", "ranking", "average_precision", "Step-wise area under the PR curve."
    ),
    Metric(
        "group_auc", "slices", "group_auc", "Mean of the slices' AUCs, by their rows or weight."
    ),
    Metric("accuracy", "summary", "accuracy", "Share of rows predicted right."),
    Metric(
        "balanced_accuracy",
        "summary",
        "balanced_accuracy",
        "Mean recall of the classes that occur.",
    ),
    Metric("specificity", "summary"),
    Metric("fpr", "summary", "fpr", "False positive rate, FP / (FP + TN)."),
    Metric("predicted_rate", "share", "predicted_rate", "Share of rows predicted positive."),
    Metric("mcc", "summary", "mcc", "Matthews correlation."),
    Metric("kappa", "summary", "kappa", "Cohen's kappa."),
    Metric("hamming_loss", "summary", "hamming_loss", "Share of labels predicted wrong."),
    Metric(
        "top_k_accuracy",
        "by k",
        "top_k_accuracy",
        "Share of rows with their class among the k highest scores.",
    ),
    Metric("gini", "finer"),
    Metric("ks", "finer"),
    Metric("equal_error_rate", "finer"),
    Metric("log_loss", "finer"),
    Metric("brier", "finer"),
    Metric("normalized_entropy", "finer"),
    Metric("calibration_ratio", "finer"),
    Metric("roc_auc_ovo", "finer"),
    Metric("mean", "finer"),
    Metric("exact", "setting"),
)
# Under `max_bins` these are estimates, and each has an attribute with its bounds.
ESTIMATES = tuple(row.key for row in METRICS if row.group in ("ranking", "slices", "finer"))
# The pages and the exporter show the bounds of these.
BOUNDED = tuple(metric.key for metric in METRICS if metric.group in ("ranking", "slices"))
AVERAGES = ("macro", "micro", "weighted")


class MetricWithArgument(NamedTuple):
    """A metric that is worked out only for a key that names it, such as `fbeta/2`."""

    needs: str  # A view has the metric if it has this method.
    example: str  # This is an argument to show in a message. Without one, it takes none.
    value: Callable[[Any, Any], float]


WITH_ARGUMENT = {
    "calibration_error": MetricWithArgument(
        "calibration_error", "", lambda view, _: view.calibration_error()
    ),
    "fbeta": MetricWithArgument("fbeta", "2", lambda view, beta: view.fbeta(beta)),
    "partial_roc_auc": MetricWithArgument(
        "partial_roc_auc", "0.01", lambda view, at: view.partial_roc_auc(at)
    ),
    "recall_at_precision": MetricWithArgument(
        "threshold_for", "0.9", lambda view, least: view._recall_at("precision", least)
    ),
    "recall_at_fpr": MetricWithArgument(
        "threshold_for", "0.01", lambda view, most: view._recall_at("fpr", most)
    ),
}


# These are other libraries' names for our metrics.
_OTHER_NAMES = {
    **dict.fromkeys(("auc", "auroc", "roc_auc_score"), "roc_auc"),
    **dict.fromkeys(("ap", "auprc", "pr_auc"), "average_precision"),
    "f1_score": "f1",
}
# Users look for these names on every kind of report.
_SOUGHT = (*_OTHER_NAMES, *SHARES, "roc_auc", "average_precision", "roc_auc_ovo")


class _Signpost:
    """Answers for a sought name that the view's class does not define, and says what to read.

    A `__getattr__` could do the same, but in Python 3.11 it slows down every other attribute.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, view: Frozen | None, owner: type) -> NoReturn:
        raise AttributeError(self._name) if view is None else _no_attribute(view, self._name)


for _name in _SOUGHT:
    setattr(Frozen, _name, _Signpost(_name))


def _no_attribute(view: Frozen, name: str) -> AttributeError:
    problem = f"{type(view).__name__!r} object has no attribute {name!r}"
    return AttributeError(f"{problem}. {_remedy(view, name)}")


def _remedy(view: Any, name: str) -> str:
    """Why the view has no such attribute, or what to read in its place."""
    key = _OTHER_NAMES.get(name, name)
    if reason := why_lacking(view, key):
        return reason
    if has_attribute(view, key):
        return f"Read {key}."
    if key == "roc_auc_ovo":
        return "It is in macro and weighted of MulticlassMetrics(..., one_vs_one=True)."
    if has_attribute(view, "baseline"):
        return f"Read {key} from report.model or report.baseline, or call difference()."
    if has_attribute(view, "overall"):
        return f"Read it from report.overall, or from a slice such as report[key], as {key}."
    if has_attribute(view, "per_class") and has_attribute(getattr(view, "macro", None), key):
        return f"Read macro.{key}, micro.{key}, weighted.{key} or per_class[name].{key}."
    return f"{key} needs scores: read it from a binary, multiclass or multilabel report."


_BOUNDS = frozenset(f"{key}_bounds" for key in ESTIMATES)
_CALIBRATION = frozenset({"calibration_curve", "calibration_error"})
_OF_PROBABILITIES = ("log_loss", "brier", "normalized_entropy", "calibration_ratio")
_CURVES = ("gains", "partial_roc_auc", "pr_curve", "roc_curve")
NO_RANKING = Gap(
    _BOUNDS | _CALIBRATION | {*ESTIMATES, *_CURVES, "at", "best_threshold", "threshold_for"},
    NOT_KEPT,
)
NO_THRESHOLD = Gap(
    frozenset(row.key for row in METRICS if row.group in ("count", "class", "summary", "share"))
    | {"threshold", "fbeta", "confusion_matrix"},
    "Some scores lie outside [0, 1], so the metrics that depend on their scale are left out. Pass "
    "logits=True if they are logits, or else threshold=... in their own units.",
)
NO_PROBABILITIES = Gap(
    _CALIBRATION | {*_OF_PROBABILITIES, *(f"{key}_bounds" for key in _OF_PROBABILITIES)},
    "Some scores lie outside [0, 1], so they are no probabilities, and the losses are left out. "
    "Pass logits=True if they are logits: each class is then also ranked by the softmax, and not "
    "by its own column as given.",
)
NO_BOUNDS = Gap(_BOUNDS, "It is an estimate without labels, whose error nothing can bound.")


def has_attribute(view: Any, name: str) -> bool:
    """As `hasattr`, but without working the value out."""
    return hasattr(type(view), name) and not why_lacking(view, name)


def why_lacking(view: Any, name: str) -> str:
    """The reason of the gap that names the attribute, or "" if none does."""
    for gap in view._gaps:
        if name in gap.names:
            # If the threshold is lacking too, that reason covers both.
            return scale_note(view) if gap == NO_PROBABILITIES else cast(str, gap.reason)
    return ""


def scale_note(view: Any) -> str:
    """What is left out because the scores are off the scale, if anything is."""
    return next((gap.reason for gap in (NO_THRESHOLD, NO_PROBABILITIES) if gap in view._gaps), "")


def keys_of_view(view: object, *groups: str) -> tuple[str, ...]:
    """The metrics that the view has, in the table's order: all, or those in these groups."""
    return _keys_of_class(cast(Hashable, type(view)), getattr(view, "_gaps", ()), groups)


@functools.lru_cache(512)
def _keys_of_class(kind: type, gaps: Gaps, groups: tuple[str, ...]) -> tuple[str, ...]:
    wanted = (metric.key for metric in METRICS if not groups or metric.group in groups)
    kept = (key for key in wanted if not any(key in gap.names for gap in gaps))
    # A method is no value: the `ks` of scores without labels needs a reference.
    return tuple(key for key in kept if hasattr(kind, key) and not callable(getattr(kind, key)))


def value_or_nan(view: Any, name: str) -> Any:
    try:
        return getattr(view, name)
    except Incomplete:
        return Bounds(math.nan, math.nan) if name in _BOUNDS else math.nan


def flat_values(view: Any) -> dict[str, float]:
    """Every metric that the view has, and then the bounds of those that have them."""
    values: dict[str, float] = {}
    for key in keys_of_view(view):
        value = value_or_nan(view, key)
        values |= under(key, value) if type(value) is MappingProxyType else {key: value}
    for key in ESTIMATES:
        if key in values and NO_BOUNDS not in view._gaps:
            values |= under(f"{key}_bounds", value_or_nan(view, f"{key}_bounds")._asdict())
    if "ks" in values:
        view._ranking.forget_table()
    return values


def all_values(view: Any) -> dict[str, float]:
    """The view's own metrics, and those of every view inside it."""
    values = all_values(getattr(view, view._WHOLE)) if view._WHOLE else flat_values(view)
    for name in view._CHILDREN:
        values |= under(name, all_values(getattr(view, name)))
    for name, part in view._named_parts().items():
        values |= under(f"{view._NAMED}/{key_of(name)}", all_values(part))
    return values | {key: work_out() for key, work_out in view._further_values().items()}


def value_of(view: Any, key: object, name: str) -> float:
    """As `value_at`, for a key that the user gave as the argument of that name."""
    if not isinstance(key, str):
        raise TypeError(f"{name} is {shown(key)}: pass each key on its own, as text.")
    try:
        return value_at(view, key)
    except KeyError as error:
        remedy = error.args[0] or "to_dict() has all the keys."
        raise ValueError(f"this report has no {shown(key)}. {remedy}") from None


def value_at(view: Any, key: str) -> float:
    """One key's value, with nothing else worked out. The KeyError may hold a remedy."""
    step, _, rest = key.partition("/")
    if step == view._NAMED:
        name, _, rest = rest.partition("/")
        if name not in view._names_by_key:
            raise KeyError(f"Its {step} names are {shown(list(view._names_by_key))}.")
        return value_at(view._named_parts()[view._names_by_key[name]], rest)
    if view._WHOLE:
        return _value_beside_whole(view, key)
    # An average's interval needs the whole matrix, and so is asked of the view that has that.
    is_own = step in (*AVERAGES, "samples") or step not in view._CHILDREN
    if "/" in key and is_own and (asked := view._asked_value(key)) is not None:
        return cast(float, asked)
    return value_at(getattr(view, step), rest) if step in view._CHILDREN else _own_value(view, key)


def _value_beside_whole(view: Any, key: str) -> float:
    """A report of groups or periods has a few keys of its own, and the rest are its `overall`'s."""
    further = view._further_values()
    if key in further:
        return cast(float, further[key]())
    if key.rpartition("/")[0] in further and (asked := view._asked_value(key)) is not None:
        return cast(float, asked)
    whole, (step, _, rest) = getattr(view, view._WHOLE), key.partition("/")
    return value_at(whole, rest if step == view._WHOLE and step not in whole._CHILDREN else key)


def _own_value(view: Any, key: str) -> float:
    step = key.partition("/")[0]
    own, metric = keys_of_view(view), step.removesuffix("_bounds")
    if metric in WITH_ARGUMENT:
        return _with_argument(view, metric, key)
    if step in own or (metric in ESTIMATES and metric in own and NO_BOUNDS not in view._gaps):
        value = getattr(view, step)
        value = value._asdict() if hasattr(value, "_asdict") else value
        entries = under(step, value) if isinstance(value, Mapping) else {step: value}
        if key in entries:
            return cast(float, entries[key])
    if work_out := view._further_values().get(key):
        return cast(float, work_out())
    is_known = step in _SOUGHT or hasattr(type(view), step)
    raise KeyError(_remedy(view, step) if is_known and not has_attribute(view, step) else "")


def _with_argument(view: Any, name: str, key: str) -> float:
    """The value of a key such as `fbeta/2` or `recall_at_fpr/0.01_bounds/low`."""
    needs, example, value_with = WITH_ARGUMENT[name]
    if not hasattr(view, needs):
        raise KeyError(_remedy(view, needs))
    key, _, end = key.partition("_bounds/")
    try:
        argument = float(key.removeprefix(f"{name}/")) if example or key != name else 0.0
    except ValueError:
        argument = math.nan
    if math.isnan(argument) or end not in ("", *Bounds._fields) or (key != name and not example):
        raise KeyError(f"Write it as {name}{example and '/'}{example}.")
    value = value_with(view, argument)
    if not end or name == "fbeta":
        return value
    if example:
        ends = view._ranking.curve_bounds(name, argument, value)
    else:
        ends = view._calibration.error_bounds()
    return cast(float, getattr(ends, end))


def has_value(view: Any, key: str) -> bool:
    """Whether `value_at` would find this metric of the view, or of one of its averages."""
    *steps, metric = key.split("/")
    for step in steps:
        view = getattr(view, step, None)
    return metric in keys_of_view(view)


def under(prefix: str, values: Mapping[Any, Value]) -> dict[str, Value]:
    return {f"{prefix}/{key}": value for key, value in values.items()}


def key_of(name: object) -> str:
    """A user's name as one step of a key, so that it can collide with no other."""
    if type(name) is tuple:
        return ",".join(key_of(value).replace(",", "%2C") for value in name)
    return str(name).replace("%", "%25").replace("/", "%2F")


def fit_for_json(values: dict[str, float]) -> dict[str, float | None]:
    return {key: value if math.isfinite(value) else None for key, value in values.items()}
