"""What a command has found, and each form in which it can be written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from streameval._page.summaries import history_pages, pages_of, reference_pages
from streameval._reports.layout import Page
from streameval._reports.table import all_values, cached
from streameval._review.gates import Gate, failures_of
from streameval._review.judgement import Context, Judgement
from streameval._review.notes import Source, coverage_notes, doubts_about
from streameval._review.status import Status
from streameval._review.values import values_of


@dataclass(frozen=True)
class Outcome:
    """A status with what the command knows about it. The review is made when first needed."""

    status: Status
    context: Context
    source: Source
    notes: Sequence[str] = ()  # These are printed under the report.
    tables: Sequence[Page] = ()  # These go on the page, after its own.

    @cached
    def review(self) -> Judgement:
        return Judgement(self.status, self.context._replace(by=self.source.by))

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, *coverage_notes(self.status)]

    @property
    def warnings(self) -> list[str]:
        """What makes the numbers themselves doubtful, and so is printed even with `--json`."""
        notes = *doubts_about(self.status), self.status.report._scale_note
        return [self.context.reword(note) for note in notes if note]

    def gated(
        self, gates: Sequence[Gate], are_shown: bool = False
    ) -> tuple[dict[str, float], list[str]]:
        """The values, and a line for each gate that fails. `are_shown` asks for all values."""
        if not (gates or are_shown):
            return {}, []
        with_periods = are_shown or any(gate.is_of_periods for gate in gates)
        values = values_of(self.status, with_periods, with_intervals=are_shown)
        failures = failures_of(gates, self.status, values, lambda: self.review._count_findings())
        return values, list(map(self.context.reword, failures))

    def text(self) -> str:
        status = self.status
        pages = *pages_of(status.report), *history_pages(status), *reference_pages(status)
        tables = (self.reworded(page).as_text() for page in pages)
        return "\n\n".join([str(self.review), *tables, *self.all_notes])

    def reworded(self, page: Page) -> Page:
        return page._replace(notes=list(map(self.context.reword, page.notes)))

    def page(self, failures: Sequence[str], is_live: bool = False) -> bytes:
        from streameval._page.document import page_of  # Most runs start sooner without it.
        from streameval._page.subject import Subject

        subject = Subject(
            self.review, self.source.text, failures, self.all_notes, self.tables, is_live
        )
        return page_of(subject).encode()


def require_known_keys(
    gates: Sequence[Gate],
    example: Any,
    frequency_weights: bool,
    has_periods: bool,
    more: Iterable[str],
) -> None:
    """Raises for a gate with an unknown key, before any rows are read.

    `example` is an accumulator of the right kind that has a class, and `more` has further keys.
    """
    status = Status(example, None, frequency_weights=frequency_weights)
    values = all_values(status.report) | dict.fromkeys([*status.values(), *more])
    if status.report._scale_note:  # Such a gate fails later, with the reason.
        values |= dict.fromkeys(all_values(example.empty().compute()))
    for gate in gates:
        gate.require_known(values, status.report, has_periods or bool(status.history))
