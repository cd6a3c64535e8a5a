"""What a wrapper needs from the accumulator at its centre."""

from abc import abstractmethod
from typing import Any

from streameval._accumulators.base import Accumulator, State
from streameval._inputs.seen import Seen
from streameval._inputs.tasks import Task


class TaskAccumulator(Accumulator[State]):
    """The accumulator of one kind of task, as opposed to a wrapper round one."""

    @abstractmethod
    def _task(self) -> Task:
        """The checks of `update`."""

    @abstractmethod
    def _report(self, state: State) -> Any:
        """What `compute` gives for that state, but with no warning."""

    def _seen(self) -> Seen:
        """What the rows so far have fixed for later ones."""
        return Seen()

    def _scale_remedy(self, state: State) -> str | None:
        """What `compute` would warn of."""
        return None

    def _compacted(self, state: State) -> State:
        """With any merging done that `_combine` has put off."""
        return state
