"""Table models take the frames of any library, with vectors in their cells, and in a forked process."""

import datetime
import io
import multiprocessing
import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin import TableClassifier, TableRegressor

VECTORS = np.random.default_rng(0).normal(size=(300, 4))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"v": list(VECTORS)}),
        pd.DataFrame({"v": VECTORS.tolist()}),
        pd.DataFrame({"v": list(map(str, VECTORS.tolist()))}),
        pl.DataFrame({"v": VECTORS}),
        pl.DataFrame({"v": VECTORS.tolist()}),
        pa.table({"v": VECTORS.tolist()}),
    ],
    ids=["arrays", "lists", "text", "polars array", "polars list", "arrow"],
)
def test_the_entries_of_vectors_are_features(frame):
    y = VECTORS[:, 0] > 0
    model = TableClassifier(rm.SVC()).fit(frame, y)
    np.testing.assert_allclose(model.prepare(frame), StandardScaler().fit_transform(VECTORS), atol=1e-12)
    assert model.score(frame, y) > 0.97
    with pytest.raises(ValueError, match="'v' should hold vectors of 4 numbers"):
        model.predict(pd.DataFrame({"v": [[1, 2]]}))


def test_a_missing_vector_is_marked_once_and_tags_are_words():
    tags = [[f"tag{k}" for k in row] for row in np.random.default_rng(0).integers(30, size=(300, 3))]
    frame = pd.DataFrame({"v": [None, *VECTORS[1:]], "tags": tags})
    model = TableRegressor(rm.Ridge()).fit(frame, VECTORS[:, 0])
    assert [(column.kind, column.n_features) for column in model.columns_] == [("vector", 5), ("text", 30)]


def mixed_frame(n_rows=80):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "count": pd.array(rng.integers(50, size=n_rows), "Int64"),
            "size": pd.array(rng.normal(size=n_rows), "Float64"),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "town": pd.array(rng.choice(["Bern", "Linz", "Graz"], n_rows), "string"),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
            "wait": pd.to_timedelta(rng.integers(900, size=n_rows), "s"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1), rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.to_numpy,
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: pl.from_pandas(frame).cast({"count": pl.Int128}),
    ],
)
def test_other_containers_give_the_frames_model(convert):
    frame, y = mixed_frame()
    model = TableRegressor(rm.Ridge()).fit(frame, y)
    expected = model.predict(frame)
    other = convert(frame)
    np.testing.assert_allclose(model.predict(other), expected)
    np.testing.assert_allclose(TableRegressor(rm.Ridge()).fit(other, y).predict(other), expected)


def written_rows():
    days = [datetime.date(2021, 1, 1) + datetime.timedelta(7 * row) for row in range(60)]
    return {
        "price": [None if row == 3 else f"${1000 + 37 * row:,}" for row in range(60)],
        "share": [None if row == 5 else row / 7 for row in range(60)],
        "rooms": [None if row == 7 else row % 5 for row in range(60)],
        "town": ["Bern", "Linz", None] * 20,
        "sold": days,
        "listed": [f"{day:%d/%m/%Y}" for day in days],
        "note": [f"flat {row} with view {row % 7}" for row in range(60)],
        "v": VECTORS[:60].tolist(),
    }


def predict_in_a_worker(content):
    model = rm.load(io.BytesIO(content))
    return [model.predict(frame(written_rows())) for frame in (pd.DataFrame, pl.DataFrame)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_a_worker_that_was_forked_after_its_parent_predicted_can_predict():
    frame = pl.DataFrame(written_rows())
    file = io.BytesIO()
    rm.save(TableRegressor().fit(frame, VECTORS[:60, 0]), file)
    frame.filter(pl.col("rooms") > 1).sort("town")  # This starts Polars' threads.
    expected = predict_in_a_worker(file.getvalue())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(predict_in_a_worker, [file.getvalue()]).get(60), expected)
