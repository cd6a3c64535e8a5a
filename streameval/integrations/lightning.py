"""Logs an accumulator's metrics for each epoch of a Lightning run."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from streameval._accumulators.base import Accumulator, require_mergeable
from streameval._inputs.column import shown
from streameval._inputs.settings import read_count, read_flag
from streameval._reports.table import under
from streameval.integrations._logged import require_known_keys, values_to_log
from streameval.integrations._repeats import (
    Repeat,
    TensorRepeats,
    find_repeats,
    flattened,
    without_repeat,
)
from streameval.integrations.torch import DeviceMetrics, sync

__all__ = ["EpochMetrics"]

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}
# Under `every_n_steps`, the rows since the last log are kept as if they were a stage of this name.
_LAST_STEPS = "last steps"


class _Batch(NamedTuple):
    """The batch that the module is working on. Pickles of the callback name this class."""

    metrics: Sequence[DeviceMetrics[Any]]  # Each of these gets the batch's rows.
    repeat: Repeat
    tensors: TensorRepeats = ()


class EpochMetrics(Callback):
    """Logs metrics of each training, validation and test epoch, over all ranks' rows.

    Return it from the module's `configure_callbacks`, and call `update` in any step. Values are
    logged as `train/KEY`, `val/KEY` and `test/KEY`, or with several loaders as `val/0/KEY` and so
    on. The rows that Lightning repeats to even out the ranks or the loaders are left out.

    An undefined value is logged as 0 if a model without errors would have a value on these labels,
    and otherwise as NaN.

    Args:
        template: Any accumulator that can merge. Its own rows are not used.
        *keys: The keys of `to_dict()` to log. With none, all are logged.
        prefix: The first step of every name, as in `PREFIX/val/KEY`. At the end of an epoch, a
            name that something else has logged raises a `ValueError`.
        prog_bar: Whether the progress bar shows the values too.
        every_n_steps: Also logs the rows of each so many training steps, as `train/KEY_step`.

    Raises:
        TypeError: The template cannot merge, or an argument is of the wrong kind.
        ValueError: The template's report has no such key, or `every_n_steps` is below 1.

    Cost:
        That of a `DeviceMetrics`, and one `sync` for each loader at the end of its epoch.
        `every_n_steps` counts the training rows twice, and syncs each time.

    Examples:
        >>> import lightning, streameval as se
        >>> class Classifier(lightning.LightningModule):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.metrics = EpochMetrics(se.BinaryMetrics(logits=True), "f1", "roc_auc")
        ...
        ...     def configure_callbacks(self):
        ...         return self.metrics
        ...
        ...     def validation_step(self, batch):
        ...         self.metrics.update(batch["y"], self(batch["x"]))
    """

    # These defaults are on the class, since a pickle from an earlier release lacks the attributes.
    _prefix, _later_twins, _prog_bar, _every_n_steps = "", 0, False, 0
    # Each stage's last epoch is kept as an accumulator, since later releases can load its pickle.
    _epochs: Mapping[str, Accumulator[Any]] = {}
    _first_batch: int | None = None  # The training loaders were started at this `batch_idx`.

    def __init__(
        self,
        template: Accumulator[Any],
        *keys: str,
        prefix: str = "",
        prog_bar: bool = False,
        every_n_steps: int | None = None,
    ) -> None:
        require_mergeable("template", template)
        require_known_keys(template, keys)
        self._prog_bar = read_flag("prog_bar", prog_bar)
        if every_n_steps is not None:
            self._every_n_steps = read_count("every_n_steps", every_n_steps, 1, ", or None")
        if not isinstance(prefix, str):
            raise TypeError(f"prefix is {shown(prefix)}: it must be text, such as 'spam'.")
        self._prefix = prefix and prefix.removesuffix("/") + "/"
        self._template, self._keys = template.empty(), keys
        self._metrics: dict[tuple[str, int], DeviceMetrics[Any]] = {}
        self._batch: _Batch | None = None
        self._training_epoch = 0

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def update(self, y: Any, score: Any, **keywords: Any) -> None:
        """Adds the step's rows, given as the template's `update` takes them.

        Keep the batch's samples along the first axis, so that a repeated one can be found. If
        loaders share the batch, call it once for each, with `y` just as that loader gave it.

        Raises:
            RuntimeError: No trainer that knows this callback is in a step.
            ValueError: A repeated sample cannot be found, or as for `DeviceMetrics.update`.
        """
        if self._batch is None:
            raise RuntimeError(
                "EpochMetrics.update was called outside a step that it knows of. Return it from "
                "configure_callbacks(), and call it in a training, validation or test step."
            )
        metrics, repeat, tensors = self._batch
        repeat = next((found for tensor, found in tensors if tensor is y), repeat)
        if (kept := without_repeat(repeat, y, score, keywords)) is not None:
            y, score, keywords = kept
            for each in metrics:
                each.update(y, score, **keywords)

    def report(self, stage: str = "val") -> Any:
        """The report of that stage's last epoch, over all ranks. It does not communicate.

        The report is there from the module's `on_validation_epoch_end` on, and likewise for the
        other stages.

        Args:
            stage: `"train"`, `"val"` or `"test"`, or with several loaders `"val/0"` and so on.

        Raises:
            ValueError: No epoch of that stage has ended.
        """
        if stage not in self._epochs:
            raise ValueError(
                f"stage is {shown(stage)}, but only epochs of {shown(list(self._epochs))} have "
                "ended. Call this in the module's on_validation_epoch_end, or a later hook."
            )
        return self._epochs[stage].compute()

    @property
    def state_key(self) -> str:
        return self._name + "+" * self._later_twins

    @property
    def _name(self) -> str:
        return f"{self._prefix}EpochMetrics({self._template!r})"

    def setup(self, trainer: Any, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self._forget("train")  # An earlier run may have been interrupted.
            self._forget(_LAST_STEPS)
        # Callbacks that are alike need different keys, or a checkpoint keeps only the last.
        later = trainer.callbacks[trainer.callbacks.index(self) + 1 :]
        self._later_twins = sum(
            isinstance(c, EpochMetrics) and c._name == self._name for c in later
        )

    def state_dict(self) -> dict[str, Any]:
        """The training epoch's rows so far. Lightning asks every rank for this at once."""
        rows = sync(self._metrics_of("train", 0))
        return {"epoch": self._training_epoch, **rows.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Only the first rank takes the rows, or the next `sync` would count them once for each."""
        self._metrics.clear()
        self._training_epoch = state_dict["epoch"]
        if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
            self._metrics_of("train", 0)._flush().load_state_dict(state_dict)

    def on_train_start(self, *_: Any) -> None:
        self._first_batch = None

    def on_train_batch_start(self, trainer: Trainer, _: Any, batch: Any, batch_idx: int) -> None:
        if self._training_epoch != trainer.current_epoch:  # A checkpoint's epoch may have ended.
            self._forget("train")
            self._training_epoch, self._first_batch = trainer.current_epoch, None
        if self._first_batch is None:
            self._first_batch = batch_idx
        self._begin(trainer, "train", batch, batch_idx, first=self._first_batch)

    def on_train_batch_end(self, trainer: Any, module: LightningModule, *_: Any) -> None:
        every = self._every_n_steps
        if not every or (trainer.fit_loop.epoch_loop.total_batch_idx + 1) % every:
            return
        report = sync(self._metrics_of(_LAST_STEPS, 0)).compute()
        self._forget(_LAST_STEPS)
        scalars = values_to_log(report, self._keys) if report.n else {}
        values = {f"{self._prefix}train/{key}_step": value for key, value in scalars.items()}
        module.log_dict(values, self._prog_bar, logger=False, on_step=True, on_epoch=False)
        # Lightning would pass a step's values on to the loggers only at `log_every_n_steps`.
        for logger in trainer.loggers:
            logger.log_metrics(values, trainer.fit_loop.epoch_loop._batches_that_stepped)

    def on_validation_batch_start(
        self, trainer: Trainer, _: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._begin(trainer, "val", batch, batch_idx, dataloader_idx)

    def on_test_batch_start(
        self, trainer: Trainer, _: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._begin(trainer, "test", batch, batch_idx, dataloader_idx)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(module, "train", 1)

    def on_validation_epoch_start(self, trainer: Any, _: Any) -> None:
        # Resumed in mid-validation, Lightning starts the loaders again but would stop them early.
        trainer._active_loop._data_fetcher.fetched = 0
        self._forget("val")

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(module, "val", len(flattened(trainer.val_dataloaders)))

    def on_test_epoch_start(self, *_: Any) -> None:
        self._forget("test")

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(module, "test", len(flattened(trainer.test_dataloaders)))

    def _metrics_of(self, stage: str, loader: int) -> DeviceMetrics[Any]:
        if (stage, loader) not in self._metrics:
            self._metrics[stage, loader] = DeviceMetrics(self._template)
        return self._metrics[stage, loader]

    def _begin(
        self, trainer: Any, stage: str, batch: Any, number: int, loader: int = 0, first: int = 0
    ) -> None:
        combined = trainer._active_loop._combined_loader
        step = getattr(trainer.lightning_module, _STEPS[stage])
        metrics = [self._metrics_of(stage, loader)]
        if stage == "train" and self._every_n_steps:
            metrics.append(self._metrics_of(_LAST_STEPS, loader))
        self._batch = _Batch(metrics, *find_repeats(combined, step, batch, loader, number, first))

    def _forget(self, stage: str) -> None:
        self._metrics = {key: rows for key, rows in self._metrics.items() if key[0] != stage}
        self._batch = None

    def _log(self, module: LightningModule, stage: str, loaders: int) -> None:
        values: dict[str, float] = {}
        for loader in range(loaders):
            epoch = sync(self._metrics_of(stage, loader))
            place = stage if loaders == 1 else f"{stage}/{loader}"
            self._epochs, report = {**self._epochs, place: epoch}, epoch.compute()
            if report.n and not module.trainer.sanity_checking:
                values |= under(self._prefix + place, values_to_log(report, self._keys))
        _require_unused(module.trainer, values)
        # All ranks agree already. Lightning warns unless it syncs, and a maximum never rounds.
        module.log_dict(values, self._prog_bar, sync_dist=True, reduce_fx="max")
        self._forget(stage)


def _require_unused(trainer: Any, names: Container[str]) -> None:
    """Of two values under one name, Lightning would silently keep one."""
    for logged in trainer._results.result_metrics:
        if logged.meta.name in names and not logged.has_reset:
            raise ValueError(
                f"{logged.meta.name!r} is logged twice: by an EpochMetrics, and by another one or "
                "by self.log. Give each EpochMetrics its own prefix=."
            )
