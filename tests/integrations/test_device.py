"""`DeviceMetrics` against the plain accumulator, and any `update` under `torch.compile`."""

import copy
import io
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from tests.streams import updated
from tests.tasks import ROOT, run_docstrings

TEMPLATES = [
    *(se.BinaryMetrics(ranking=ranking) for ranking in (True, False)),
    *(se.MulticlassMetrics(3, top_k=2, ignore_label=-1, ranking=r) for r in (True, False)),
    se.BinaryMetrics(threshold=0.7, ranking=False),
    se.MulticlassMetrics(3, logits=True, ranking=False, class_axis=1),
    se.MulticlassMetrics([2, 1, 0], top_k=2, ranking=False),
    se.MultilabelMetrics(3, logits=True, ignore_label=-1, ranking=False),
    se.Rolling(se.BinaryMetrics(ranking=False), 7),
    se.Rolling(se.MulticlassMetrics(3, top_k=1, logits=True, ranking=False), 7),
]
every_template = pytest.mark.parametrize("template", TEMPLATES, ids=repr)


@pytest.fixture(scope="module")
def torch(need):
    return need("torch")


@pytest.fixture(scope="module")
def integration(need):
    return need("streameval.integrations.torch")


@pytest.fixture
def as_if_on_a_device(need, monkeypatch):
    """Sends tensors on the host the way of those on a GPU, which a test cannot count on."""
    monkeypatch.setattr(need("streameval.integrations._device"), "_is_on_a_device", lambda _: True)


@pytest.fixture(params=["host", "device"])
def place(request):
    if request.param == "device":
        request.getfixturevalue("as_if_on_a_device")


def step_for(template, rng, values=(0.0, 0.25, 0.7, 1.0)):
    is_multiclass = "Multiclass" in repr(template)
    labels = [0, 1, *[2] * is_multiclass, *[-1] * ("ignore_label" in repr(template))]
    return rng.choice(labels, (2, 3) if is_multiclass else (2, 3, 3)), rng.choice(values, (2, 3, 3))


def warnings_of(metrics):
    with warnings.catch_warnings(record=True, action="always") as caught:
        metrics.compute()
    return [str(warning.message) for warning in caught]


@every_template
@given(
    seed=st.integers(0, 1000),
    dtype=st.sampled_from(["bfloat16", "float32", "float64"]),
    odd=st.sampled_from([0.5, -3, 2, np.nan, np.inf, -np.inf]),
)
def test_it_equals_the_plain_accumulator_and_drops_just_the_bad_steps(
    torch, integration, place, template, seed, dtype, odd
):
    rng, plain, bad_steps = np.random.default_rng(seed), template.empty(), []
    metrics = integration.DeviceMetrics(template)
    for step in range(5):
        y, score = map(torch.tensor, step_for(template, rng, [0, 0.25, 0.7, 1] * 6 + [odd]))
        score = score.to(getattr(torch, dtype)).requires_grad_()
        metrics.update(y, score)
        try:
            plain.update(y, score)
        except ValueError:
            bad_steps.append(step)
        y.zero_(), score.detach().zero_()
    if bad_steps:
        with pytest.raises(ValueError, match=f"in step {bad_steps[0]}, counting from 0: score"):
            metrics.compute()
    assert warnings_of(metrics) == warnings_of(plain)
    assert metrics._accumulator == plain


@every_template
def test_update_never_waits(torch, integration, template):
    """A tensor on the meta device has no values, so whatever would wait for one raises."""
    metrics, rows = (
        integration.DeviceMetrics(template),
        step_for(template, np.random.default_rng(0)),
    )
    y, score = (torch.tensor(column, device="meta") for column in rows)
    for _ in range(3):
        metrics.update(y, score, sample_weight=torch.ones((), device="meta"))
    with pytest.raises(NotImplementedError, match="meta"):
        metrics.compute()


@pytest.mark.parametrize("template", TEMPLATES[:4], ids=repr)
def test_it_takes_two_models(torch, integration, place, template):
    rng, metrics = np.random.default_rng(0), integration.DeviceMetrics(se.Paired(template))
    (y, score), (_, baseline) = (map(torch.tensor, step_for(template, rng)) for _ in range(2))
    metrics.update(y, score, baseline=baseline)
    expected = se.Paired(template).evaluate(y, score, baseline=baseline)
    assert metrics.compute().to_dict() == expected.to_dict()


def test_what_waits_is_bounded_and_reduced_first(torch, integration, as_if_on_a_device):
    y, score = torch.zeros(100, dtype=torch.long), torch.zeros(100, 1000)
    for ranking, waiting in ((True, 2), (False, 50)):
        template = se.MulticlassMetrics(1000, ranking=ranking)
        metrics = integration.DeviceMetrics(template, max_waiting_bytes=10**6)
        for _ in range(50):
            metrics.update(y, score)
        assert (len(metrics._waiting), integration.sync(metrics).compute().n) == (waiting, 5000)


def test_its_rows_stay_out_of_the_models_state_dict(torch, integration):
    model = torch.nn.Sequential(integration.DeviceMetrics(se.BinaryMetrics()))
    model[0].update([0, 1], [0.2, 0.9])
    assert not model.state_dict()
    with pytest.raises(TypeError, match="persistent"):
        integration.DeviceMetrics(se.BinaryMetrics(), persistent="no")


@pytest.mark.parametrize(("settings", "rows"), [({}, 1), ({"persistent": True}, 4)])
def test_an_old_checkpoint_loads_under_either_setting(torch, integration, settings, rows):
    model = torch.nn.Module()
    model.weight = torch.nn.Parameter(torch.ones(()))
    model.held = integration.DeviceMetrics(se.BinaryMetrics(), **settings)
    saved = torch.load(ROOT / "tests/fixtures/training_1/mid_epoch.ckpt", weights_only=True)
    model.load_state_dict(saved["state_dict"], strict=True)
    model.held.update(1, 0.1)
    assert (model.weight.item(), model.held.compute().n) == (0, rows)


def test_if_persistent_its_rows_are_in_the_models_state_dict(torch, integration):
    def model():
        metrics = integration.DeviceMetrics(se.Sliced(se.BinaryMetrics()), persistent=True)
        return torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "metrics": metrics})

    trained, resumed, file = model(), model(), io.BytesIO()
    trained["metrics"].update(torch.tensor([0, 1]), torch.tensor([0.2, 0.9]), key=["a", "a"])
    trained["metrics"].update(1, float("nan"), key="b")
    torch.save(trained.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    resumed.load_state_dict(torch.nn.ModuleDict({"layer": trained["layer"]}).state_dict())
    assert copy.deepcopy(resumed)["metrics"].compute()["a"].roc_auc == 1
    with pytest.raises(ValueError, match="in step 1"):  # Saving kept the error for this read.
        trained["metrics"].compute()
    trained["metrics"].reset()
    assert trained["metrics"].compute().n == 0


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("template", [*TEMPLATES[1:4], TEMPLATES[-2]], ids=repr)
def test_update_works_inside_torch_compile(torch, integration, template, on_device):
    torch.compiler.reset()
    metrics = integration.DeviceMetrics(template) if on_device else template.empty()
    matrix, join, plain = (
        se.ConfusionMatrix(),
        se.LabelJoin(se.BinaryMetrics(), "1h"),
        template.empty(),
    )
    window, single = se.TimeWindow(se.Sliced(se.BinaryMetrics()), "1h", "1m"), se.BinaryMetrics()

    @torch.compile(backend="eager")
    def step(y, score, number):
        metrics.update(y, score * 1)
        matrix.update(y, y)
        matrix.update(1, 1)
        single.update(1, 0.5)
        matrix.update([1, 0], [1, 0])
        window.update(number % 2, 0.5, key="a")
        window.update([0, 1], [0.2, 0.5], key="a")
        join.predict(number, 0.5)
        join.label(number - 100, 1)
        return score.sum()

    rng = np.random.default_rng(0)
    for number in range(12):
        y, score = (
            torch.tensor(column).repeat_interleave(1 + number, 0)
            for column in step_for(template, rng)
        )
        assert step(y, score, number) == score.sum()
        updated(plain, y, score)
    assert metrics.compute().to_dict() == plain.compute().to_dict()
    assert (matrix.compute().accuracy, join.stats.pending, window.compute().n) == (1, 12, 36)
    assert single.compute().n == 12


def test_the_docstrings_examples(need):
    run_docstrings(need("streameval.integrations._device"))
