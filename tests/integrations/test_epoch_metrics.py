"""`EpochMetrics` under a real `Trainer`, in one process."""

import itertools
import math
import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.tasks import ROOT, run_documented

FIXTURES = ROOT / "tests" / "fixtures" / "training_1"

# Lightning warns of its dependencies' deprecations, and gives advice on loaders.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore::FutureWarning",
    "ignore:.*does not have many workers",
    "ignore:You defined a `validation_step`",
    "ignore:The loaded checkpoint was produced with",
    "ignore:You're resuming from a checkpoint that ended before",
)


@pytest.fixture(scope="module")
def kit(need):
    return need("tests.integrations.lightning_ranks")


def fitted(kit, module, *loaders, callbacks=(), **settings):
    trainer = kit.quiet_trainer(*callbacks)
    trainer.fit(module, *loaders, **settings)
    return kit.logged_by(trainer)


def test_a_batched_iterable_dataset(kit):
    rows = kit.scored(23)
    loader, auc = kit.DataLoader(kit.Stream(rows), 5), sk.roc_auc_score(*rows.tensors)
    module = kit.Probe(kit.EpochMetrics(se.BinaryMetrics(), "n", "roc_auc"))
    assert fitted(kit, module, loader, loader) == pytest.approx(
        {"train/n": 23, "train/roc_auc": auc, "val/n": 23, "val/roc_auc": auc}
    )


def two_heads(kit, first, second):
    """The second head's scores are the first's, upside down."""

    def feed(batch):
        first.update(*batch)
        second.update(batch[0], 1 - batch[1])

    return kit.Probe(first, second, feed=feed)


def test_prefixes_keep_two_heads_apart(kit):
    rows, names = kit.scored(20), ("spam", "scam/")
    heads = (kit.EpochMetrics(se.BinaryMetrics(), "roc_auc", prefix=name) for name in names)
    trainer, auc = kit.quiet_trainer(max_epochs=2), sk.roc_auc_score(*rows.tensors)
    trainer.fit(two_heads(kit, *heads), kit.DataLoader(rows, 5), kit.DataLoader(rows, 5))
    assert kit.logged_by(trainer) == pytest.approx(
        {f"spam/{stage}/roc_auc": auc for stage in ("train", "val")}
        | {f"scam/{stage}/roc_auc": 1 - auc for stage in ("train", "val")}
    )
    with pytest.raises(TypeError, match="prefix is None"):
        kit.EpochMetrics(se.BinaryMetrics(), prefix=None)


@pytest.mark.parametrize(("stage", "run"), [("train", "fit"), ("val", "validate")])
def test_a_name_that_is_logged_twice_is_refused(kit, stage, run):
    first, second = (kit.EpochMetrics(se.BinaryMetrics(), *keys) for keys in (["f1"], []))
    by_hand = kit.Probe(first, feed=lambda b: (first.update(*b), by_hand.log(f"{stage}/f1", 1.0)))
    for module in (two_heads(kit, first, second), by_hand):
        with pytest.raises(ValueError, match=f"'{stage}/f1' is logged twice.*prefix="):
            getattr(kit.quiet_trainer(), run)(module, kit.DataLoader(kit.scored(20), 5))


def three_callbacks(kit):
    """They have one template, and two of them have one prefix too."""
    settings = ("roc_auc", ""), ("accuracy", ""), ("n", "spam")
    callbacks = [kit.EpochMetrics(se.BinaryMetrics(), key, prefix=name) for key, name in settings]
    module = two_heads(kit, *callbacks[:2])
    feed = module.feed
    return kit.Probe(*callbacks, feed=lambda b: (feed(b), callbacks[2].update(b[0][:1], b[1][:1])))


def test_each_callback_resumes_its_own_rows(kit, tmp_path):
    rows, fresh = kit.scored(20), tmp_path / "fresh.ckpt"
    fitted(kit, three_callbacks(kit), kit.DataLoader(rows, 5), callbacks=[kit.saving(fresh, 2)])
    y, score = rows.tensors
    for path in (fresh, FIXTURES / "three_callbacks.ckpt"):
        rest = kit.DataLoader(rows, 5, sampler=[*range(10, 20), *range(10)])
        assert fitted(kit, three_callbacks(kit), rest, ckpt_path=path) == pytest.approx(
            {
                "train/roc_auc": sk.roc_auc_score(y, score),
                "train/accuracy": sk.accuracy_score(y, 1 - score >= 0.5),
                "spam/train/n": 4,
            }
        )


def test_a_first_epoch_without_predicted_positives_does_not_end_the_run(kit, need):
    metrics, rows = kit.EpochMetrics(se.BinaryMetrics(), "precision", "mcc"), kit.scored(20)
    module = kit.Probe(metrics, feed=lambda b: metrics.update(b[0], b[1] * module.current_epoch))
    stopping = need("lightning.pytorch.callbacks").EarlyStopping("val/mcc", mode="max")
    history = []
    watch = kit.LambdaCallback(on_validation_end=lambda t, _: history.append(kit.logged_by(t)))
    trainer = kit.quiet_trainer(stopping, watch, max_epochs=2, num_sanity_val_steps=0)
    trainer.fit(module, kit.DataLoader(rows, 5), kit.DataLoader(rows, 5))
    y, score = rows.tensors
    assert len(history) == 2
    for epoch, logged in enumerate(history):
        predicted = score * epoch >= 0.5
        assert (logged["val/precision"], logged["val/mcc"]) == pytest.approx(
            (sk.precision_score(y, predicted, zero_division=0), sk.matthews_corrcoef(y, predicted))
        )


@pytest.mark.parametrize("weight", [None, [0.1, 0.2, 0.7]])
@pytest.mark.parametrize(
    ("template", "columns", "scores_of"),
    [
        (se.BinaryMetrics(), {}, lambda labels: labels % 2),
        (se.Sliced(se.BinaryMetrics()), {"key": ["a/b", "a/b", "c"]}, lambda labels: labels % 2),
        (se.ConfusionMatrix(4), {}, lambda labels: labels),
        (se.MulticlassMetrics(3, top_k=2), {}, lambda labels: np.eye(3)[labels]),
        (se.MultilabelMetrics(2), {}, lambda labels: np.eye(3)[labels][:, 1:]),
    ],
    ids=["binary", "sliced", "matrix", "multiclass", "multilabel"],
)
def test_just_the_nans_of_a_perfect_model_are_logged(need, template, columns, scores_of, weight):
    values_to_log = need("streameval.integrations._logged").values_to_log
    patterns = np.array([[0, 0, 0], [1, 1, 1], [0, 1, 1], [0, 1, 2], [1, 0, 0]])
    for truth, predicted in itertools.product(patterns, repeat=2):
        y = truth if hasattr(template.compute(), "confusion_pairs") else scores_of(truth)
        report, perfect = (
            template.evaluate(y, scores_of(labels), sample_weight=weight, **columns)
            for labels in (predicted, truth)
        )
        best = perfect.scalars()
        expected = {
            key: 0 if math.isnan(value) and not math.isnan(best[key]) else value
            for key, value in report.scalars().items()
        }
        np.testing.assert_equal(values_to_log(report, ()), expected)


def test_nan_is_logged_where_0_would_mislead(kit):
    keys = "model/precision", "difference/precision", "model/roc_auc"
    metrics, trainer = kit.EpochMetrics(se.Paired(se.BinaryMetrics()), *keys), kit.quiet_trainer()
    module = kit.Probe(metrics, feed=lambda _: metrics.update(1, 0.1, baseline=0.9))
    trainer.validate(module, kit.DataLoader(range(2)), verbose=False)
    logged = [kit.logged_by(trainer)[f"val/{key}"] for key in keys]
    np.testing.assert_equal(logged, [0, math.nan, math.nan])


def of_the_last_rank(kit, **settings):
    """Its rows are 1, 3, 5 and 7 of 9, and then row 0 as a repeat."""
    rows = kit.scored(9)
    sampler = kit.DistributedSampler(rows, num_replicas=2, rank=1, shuffle=False)
    return kit.DataLoader(rows, sampler=sampler, **settings)


@pytest.mark.parametrize("batch_size", [None, 2, 3])
def test_the_repeat_leaves_every_column(kit, batch_size):
    def feed(batch):
        metrics.update(*batch, key={"label": batch[0], "version": "a"}, sample_weight=2)

    metrics = kit.EpochMetrics(se.Sliced(se.BinaryMetrics()), "n", "slice/1,a/total_weight")
    logged = fitted(
        kit, kit.Probe(metrics, feed=feed), of_the_last_rank(kit, batch_size=batch_size)
    )
    assert logged == {"train/n": 4, "train/slice/1,a/total_weight": 2}


def test_a_repeat_that_cannot_be_found_is_refused(kit):
    flattening = kit.counted(lambda metrics, _: metrics.update([1] * 6, [0.9] * 6))
    with pytest.raises(ValueError, match="without flattening"):
        fitted(kit, flattening, of_the_last_rank(kit, batch_size=3))

    class Fetching(kit.Probe):
        def training_step(self, dataloader_iter):
            return super().training_step(next(dataloader_iter)[0])

    module = Fetching(kit.EpochMetrics(se.BinaryMetrics(), "n"))
    with (
        pytest.warns(UserWarning, match="dataloader_iter"),
        pytest.raises(ValueError, match="Let it take the batch"),
    ):
        fitted(kit, module, of_the_last_rank(kit, batch_size=3))


def test_a_loader_that_lightning_cycles_through_counts_once(kit):
    short, long = (kit.DataLoader(kit.scored(size), 5) for size in (7, 20))
    stream = kit.DataLoader(kit.Stream(short.dataset), 5)
    first = kit.counted(lambda metrics, batch: metrics.update(*batch[0]))
    copying = kit.counted(lambda metrics, batch: metrics.update(batch[0][0] * 1, batch[0][1]))
    for module, loaders, rows in [
        (first, [short, long], short.dataset),
        (first, [short, stream], short.dataset),
        (first, [long, short], long.dataset),
        (copying, [long, long], long.dataset),
        (copying, kit.CombinedLoader([stream, long], "min_size"), short.dataset),
    ]:
        trainer = kit.quiet_trainer()
        trainer.fit(module, loaders)
        kit.assert_counted(trainer, "train", rows[:])
    with pytest.raises(ValueError, match="y just as that loader gave it"):
        fitted(kit, copying, [short, long])
    with pytest.raises(ValueError, match=r'CombinedLoader.loaders, "max_size"'):
        fitted(kit, first, [stream, long])


def test_an_interrupted_run_leaves_no_rows_to_the_next(kit):
    module, loader = kit.counted(), kit.DataLoader(kit.scored(20), 5)
    failing = kit.LambdaCallback(on_train_batch_end=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitted(kit, module, loader, callbacks=[failing])
    assert fitted(kit, module, loader)["train/n"] == 20


def test_no_checkpoint_hides_a_dropped_step(kit, tmp_path):
    module, path = kit.counted(lambda metrics, _: metrics.update(1, math.nan)), tmp_path / "a.ckpt"
    with pytest.raises(ValueError, match="in step 0"):
        fitted(kit, module, kit.DataLoader(range(4)), callbacks=[kit.saving(path, 2)])
    assert not path.exists()


def test_a_run_resumed_inside_validation_validates_on_all_rows(kit, tmp_path):
    def feed(metrics, batch):
        metrics.update(*batch)
        if module.trainer.validating and len(batch[0]) == 3:
            module.trainer.save_checkpoint(tmp_path / "a.ckpt")

    module, loader, trainer = (
        kit.counted(feed),
        kit.DataLoader(kit.scored(23), 5),
        kit.quiet_trainer(),
    )
    fitted(kit, module, loader, loader)
    trainer.fit(kit.counted(), loader, loader, ckpt_path=tmp_path / "a.ckpt")
    for place in ("train", "val"):
        kit.assert_counted(trainer, place, loader.dataset[:])


@pytest.mark.parametrize("is_pickled", [False, True])
def test_an_old_checkpoint_resumes_its_epoch(kit, need, is_pickled):
    """Both files are from the second of four batches, and have a `DeviceMetrics` of three rows."""
    module, rows, trainer = kit.counted(), kit.scored(20), kit.quiet_trainer()
    module.held = need("streameval.integrations.torch").DeviceMetrics(se.BinaryMetrics())
    if is_pickled:
        metrics, held = pickle.loads((FIXTURES / "modules.pickle").read_bytes())
        assert se.from_bytes(metrics.state_dict()["streameval"]).compute().n == 10
        module = kit.Probe(metrics)
        module.held = held
    rest = kit.DataLoader(rows, 5, sampler=[*range(10, 20), *range(10)])
    trainer.fit(module, rest, ckpt_path=FIXTURES / "mid_epoch.ckpt")
    kit.assert_counted(trainer, "train", rows[:])
    assert module.held.compute().n == 3 * is_pickled


def test_the_progress_bar_the_steps_and_a_figure_reach_tensorboard(kit, need, tmp_path):
    events = need("tensorboard.backend.event_processing.event_accumulator")
    need("matplotlib")
    rows, keys = kit.scored(20), ("n", "roc_auc")
    metrics = kit.EpochMetrics(se.BinaryMetrics(), *keys, prog_bar=True, every_n_steps=3)
    hook = run_documented("Figures, and the steps", "training.md")["on_validation_epoch_end"]
    module = type("Drawing", (kit.Probe,), {"on_validation_epoch_end": hook})(metrics)
    module.metrics = metrics
    with pytest.raises(ValueError, match="only epochs of"):
        metrics.report()
    logger = need("lightning.pytorch.loggers").TensorBoardLogger(tmp_path)
    trainer = kit.quiet_trainer(
        max_epochs=2, logger=logger, log_every_n_steps=4, num_sanity_val_steps=2
    )
    trainer.fit(module, kit.DataLoader(rows, 5), kit.DataLoader(rows, 5))
    auc, written = sk.roc_auc_score(*rows.tensors), events.EventAccumulator(logger.log_dir).Reload()
    assert trainer.progress_bar_metrics["val/roc_auc"] == pytest.approx(auc)
    assert trainer.progress_bar_metrics["train/n_step"] == 15
    assert metrics.report("train").roc_auc == metrics.report().roc_auc == pytest.approx(auc)
    del metrics.log, metrics.log_dict  # Lightning lends it these methods of the module.
    # Only accumulators are sure to load in a later release, and so no report may be in a pickle.
    assert b"streameval._reports" not in (pickled := pickle.dumps(metrics))
    assert pickle.loads(pickled).report().roc_auc == pytest.approx(auc)
    assert [event.value for event in written.Scalars("val/n")] == [20, 20]
    steps = ([*range(15)], [*range(15, 20), *range(10)])
    assert [(event.step, event.value) for event in written.Scalars("train/roc_auc_step")] == [
        (step, pytest.approx(sk.roc_auc_score(*rows[at])))
        for step, at in zip((2, 5), steps, strict=True)
    ]
    assert written.Images("val/confusion")[-1].width > 100


@pytest.mark.parametrize(
    ("template", "known", "unknown"),
    [
        (se.BinaryMetrics(), ["fbeta/2", "roc_auc/low"], ["auroc", "macro/f2", "slice/a/f1"]),
        (se.MulticlassMetrics(3), ["class/2/f1", "calibration_error"], ["f1", "class/3/f1"]),
        (se.ConfusionMatrix(), ["class/cat/recall"], ["class/cat/recal", "macro/roc_auc"]),
        (se.Sliced(se.BinaryMetrics()), ["slice/FR/f1", "gap/f1"], ["slice/FR/f3", "f1"]),
        (se.Grouped(se.BinaryMetrics()), ["group_auc", "roc_auc"], ["gauc"]),
    ],
)
def test_a_mistyped_key_fails_at_construction(kit, template, known, unknown):
    kit.EpochMetrics(template, *known)
    for key in unknown:
        with pytest.raises(ValueError, match=f"has no '{key}'"):
            kit.EpochMetrics(template, *known, key)
