"""Other libraries' real arrays. Each size takes another path through `update`."""

import re

import numpy as np
import pytest

from tests.streams import filled

Y, SCORE = [0, 1, 0, 1], [0.25, 0.75, 0.5, 0.5]
WORDS = ["ok", "fraud", "ok", "fraud"]
repeats = pytest.mark.parametrize("repeats", [1, 200])

COLUMNS = {
    "pandas": lambda pd: [
        pd.Series,
        lambda values: pd.Series(values, index=range(len(values), 0, -1)).convert_dtypes(),
        lambda values: pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
        lambda values: pd.Series(values, dtype="category"),
        lambda values: pd.DataFrame({"column": values}),
    ],
    "polars": lambda pl: [
        pl.Series,
        lambda values: pl.DataFrame({"column": values}),
        lambda values: pl.Series(values, dtype=pl.Categorical if "ok" in values else None),
    ],
    "pyarrow": lambda pa: [
        pa.array,
        lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
        lambda values: pa.array(values).dictionary_encode(),
        lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
        lambda values: pa.table({"column": pa.array(values).dictionary_encode()}),
    ],
}


@repeats
@pytest.mark.parametrize("library", COLUMNS)
def test_columns(need, library, repeats):
    score = SCORE * repeats
    for column in COLUMNS[library](need(library)):
        for y, positive in ((Y, None), (list(map(bool, Y)), None), (WORDS, "fraud")):
            expected = filled(y * repeats, score, score, pos_label=positive)
            converted = column(y * repeats), column(score), column(score)
            assert filled(*converted, pos_label=positive) == expected


@pytest.mark.parametrize("library", COLUMNS)
def test_missing_cells_are_refused(need, library):
    for column in COLUMNS[library](need(library)):
        for y in ([0, 1, None], [False, True, None], ["ok", "fraud", None]):
            with pytest.raises(ValueError, match=r"^y\[2(, 0)?\] is .*missing"):
                filled(column(y), SCORE[:3], pos_label=y[1])
        with pytest.raises(ValueError, match=r"^score\[1(, 0)?\] is .*missing"):
            filled([0, 1], column([0.5, None]))


def test_arrow_scalars(need):
    pa = need("pyarrow")
    assert filled(pa.scalar(1), pa.scalar(0.5)) == filled(1, 0.5)
    assert filled(pa.scalar("a"), 0.5, pos_label="a") == filled("a", 0.5, pos_label="a")


@repeats
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_torch(need, dtype, repeats):
    torch = need("torch")
    y, score = torch.tensor(Y * repeats), torch.tensor(SCORE * repeats, requires_grad=True)
    score = score.to(getattr(torch, dtype))
    metrics = filled(y, score)
    metrics.update(y.bool(), score)
    metrics.update(y.float(), score[:, None])
    metrics.update(y.reshape(2, -1).T, score.reshape(2, -1).T)
    metrics.update(list(y), list(score))
    for event in zip(y, score, strict=True):
        metrics.update(*event)
    assert metrics == filled(Y * repeats * 6, SCORE * repeats * 6)
    assert filled(y, score, score) == filled(Y * repeats, SCORE * repeats, SCORE * repeats)


@repeats
def test_bfloat16_logits_do_not_saturate(need, repeats):
    torch = need("torch")
    score = torch.tensor([7, 8, 9, 10] * repeats, dtype=torch.bfloat16)
    assert filled([0, 0, 1, 1] * repeats, score, logits=True).compute().roc_auc == 1


@repeats
def test_bad_tensors(need, repeats):
    torch = need("torch")
    metrics, y, score = filled(Y, SCORE), torch.tensor(Y * repeats), torch.tensor(SCORE * repeats)
    for bad, kind, message in [
        (score / (score - 0.5), ValueError, "score[2] is inf"),
        (score.to_sparse(), TypeError, "score cannot be read"),
        (score.to("meta"), TypeError, "score cannot be read"),
        (score * 1j, TypeError, "score[0] is"),
    ]:
        with pytest.raises(kind, match=re.escape(message)):
            metrics.update(y, bad)
    assert metrics == filled(Y, SCORE)


@repeats
@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
def test_jax(need, dtype, repeats):
    jnp = need("jax.numpy")
    y, score = jnp.array(Y * repeats), jnp.array(SCORE * repeats, dtype)
    metrics = filled(y, score)
    metrics.update(np.asarray(y), np.asarray(score))
    metrics.update(y[0], score[0])
    metrics.update(0, np.asarray(score)[0])
    assert metrics == filled([*Y * repeats * 2, 0, 0], [*SCORE * repeats * 2, 0.25, 0.25])
