"""The saved period that a report or a monitor is compared with."""

from typing import Any, NamedTuple

from streameval._accumulators.loading import load_as, rebuild
from streameval._files.origin import Origin, Renamed
from streameval._files.problems import InputError
from streameval._files.selection import migrated
from streameval._inputs.column import path_text
from streameval._reports.periods import PeriodsReport
from streameval._review.status import read_reference
from streameval._review.timeline import overall_of


class Reference(NamedTuple):
    """The saved period that `--reference` names, if any."""

    path: str = ""
    report: Any = None
    origin: Origin = Origin()

    @classmethod
    def load(cls, path: str | None, renamed: Renamed) -> "Reference":
        if path is None:
            return cls()
        saved, origin = load_as(path, lambda own: (rebuild(own), Origin.read(own.fields)))
        reference = cls(path, migrated(saved).compute(), origin)
        reference.suited_to(saved, Origin())  # This refuses a state that can be no reference.
        task = saved._codec.task
        # A state that the library saved names no columns, but does know its positive label.
        if task.takes_labels and "pos_label" in task.settings:
            positive = {"pos-label": [str(task.settings["pos_label"])]}
            origin = origin._replace(columns={**positive, **origin.columns})
        return reference._replace(origin=origin.renamed(renamed))

    def suited_to(self, accumulator: Any, origin: Origin) -> Any:
        """The reference's report, once it is known to fit the accumulator and its columns.

        If the reference was sliced by other columns, its slices are left out.
        """
        if self.report is None:
            return None
        try:
            read_reference(self.report, accumulator)
            others = origin.columns.keys() - {"score", "label", "pos-label"}
            if reason := self.origin.difference(origin, "here", others):
                raise ValueError(reason)
        except (TypeError, ValueError) as error:
            raise InputError(f"--reference {path_text(self.path)}: {error}") from None
        if self.origin.difference(origin, "", origin.columns.keys() - {"by"}):
            whole = self.report.overall if isinstance(self.report, PeriodsReport) else self.report
            return overall_of(whole)
        return self.report
