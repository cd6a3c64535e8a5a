"""The public review, which can draw itself as a page."""

import html
import os
from importlib.util import find_spec
from typing import Any

from streameval._accumulators.base import Accumulator, require_accumulator
from streameval._inputs.times import read_time
from streameval._review.judgement import Context, Judgement
from streameval._review.notes import coverage_notes, status_notes
from streameval._review.status import Status, read_reference
from streameval._saving.archive import write_atomically


class Review(Judgement):
    """What `review` returns: whether anything is wrong, and what was not checked.

    Attributes:
        verdict: `"attention"` if there is a finding. Else `"incomplete"` if a check that applies
            could not be made, or there are no rows. Else `"clear"`.
        findings: The most urgent comes first. Each has `kind`, `metric`, `slice`, `label`, `start`,
            `end`, `value`, `expected` and `text`.
        unchecked: A sentence for each thing that was not checked, with the reason.
        title: As it was given.

    Cost:
        Attributes are O(1).

    Examples:
        >>> import streameval as se
        >>> print(se.review(se.BinaryMetrics()))
        Incomplete: there is no finding, but not all could be checked.
        Not checked: There are no rows to judge it by.
    """

    def to_html(self) -> str:
        """The page: the verdict, each finding's evidence, the history, the curves and the tables.

        Returns:
            One HTML document, which asks the network for nothing.

        Raises:
            ImportError: The `web` extra is not installed.

        Cost:
            A read of the main metrics of each slice in each period.

        Examples:
            >>> import streameval as se
            >>> se.review(se.BinaryMetrics()).to_html()[:15]  # doctest: +SKIP
            '<!DOCTYPE html>'
        """
        from streameval._page.document import page_of  # Most programs start sooner without it.
        from streameval._page.subject import Subject

        notes = *status_notes(self._status), *coverage_notes(self._status)
        return page_of(Subject(self, notes=notes))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes `to_html()` to a file. If that fails, the old file stays whole.

        Args:
            path: The file to create or replace.

        Raises:
            ImportError: The `web` extra is not installed.
            OSError: The file cannot be written.

        Cost:
            That of `to_html`.

        Examples:
            >>> import streameval as se
            >>> se.review(se.BinaryMetrics()).save_html("review.html")  # doctest: +SKIP
        """
        write_atomically(path, self.to_html().encode())

    def _repr_html_(self) -> str | None:
        """The page in a frame, which keeps its styles from the notebook. Without Jinja2, None."""
        if find_spec("jinja2") is None:
            return None
        look = 'sandbox="allow-scripts" style="width: 100%; height: 40rem; border: 0"'
        return f'<iframe title="Review" {look} srcdoc="{html.escape(self.to_html())}"></iframe>'


def review(
    accumulator: Accumulator[Any],
    *,
    reference: Any = None,
    now: Any = None,
    title: str | None = None,
) -> Review:
    """Says whether anything is wrong with a model, where, and since when.

    Args:
        accumulator: Any accumulator, wrapper or join. With slices and periods, more can be found.
        reference: An earlier period's accumulator or report, of the same task, when all was well.
        now: The time at which a window or a join is read, and up to which rows should have come.
            Live, pass `time.time()`. It defaults to the latest time seen.
        title: A heading for the printed review.

    Returns:
        An immutable review, which later updates never change.

    Raises:
        TypeError: `accumulator` is not one, or the reference is of another task.
        ValueError: `now` is no time, or the reference has no rows.

    Cost:
        A read of the AUC of each slice in each period, and O(slices · periods · log periods).

    Examples:
        >>> import streameval as se
        >>> metrics = se.BinaryMetrics(threshold=0.95)
        >>> metrics.update([0, 1] * 50, [0.2, 0.8] * 50)
        >>> found = se.review(metrics)
        >>> found.verdict, found.findings[0].text
        ('attention', 'The model flags nothing at the threshold 0.95, so it misses every positive.')
    """
    require_accumulator("accumulator", accumulator)
    zone = getattr(accumulator, "accumulator", accumulator)._codec.zone
    time = None if now is None else read_time("now", now, zone)
    status = Status(accumulator, time, read_reference(reference, accumulator))
    return Review(status, Context(title, is_live=now is not None))
