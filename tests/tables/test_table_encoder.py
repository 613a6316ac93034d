"""TableEncoder, and the features of a single row."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_zoo import COLUMNS, TWO, WRITTEN
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import riskmin as rm
from riskmin import TableEncoder

TABLE = pd.DataFrame(COLUMNS | WRITTEN)
CODES = pd.DataFrame({"x": np.sin(np.arange(5000.0)), "shop": [f"shop {row % 2500}" for row in range(5000)]})


def test_numbers_and_categories_are_encoded_as_scikit_learn_does():
    table = pd.DataFrame({"size": [1.0, 2.0, 4.0, 3.0], "colour": ["red", "blue", "red", "green"]})
    encoder = TableEncoder()
    expected = [
        StandardScaler().fit_transform(table[["size"]]),
        OneHotEncoder().fit_transform(table[["colour"]]).toarray(),
    ]
    assert_allclose(encoder.fit_transform(table), np.hstack(expected))
    assert encoder.get_feature_names_out().tolist() == ["size", "colour = blue", "colour = green", "colour = red"]


def test_its_features_are_those_of_a_table_model():
    model = rm.TableClassifier(rm.LogisticRegression()).fit(TABLE, TWO)
    encoder = TableEncoder().fit(TABLE, TWO)
    assert_array_equal(encoder.transform(TABLE[TABLE.columns[::-1]]), model.prepare(TABLE))
    assert_array_equal(encoder.get_feature_names_out(), model.feature_names_out_)
    assert model.describe().startswith(encoder.describe())


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_it_gives_named_frames_to_another_library(library):
    pipeline = make_pipeline(TableEncoder(), GaussianNB()).set_output(transform=library).fit(TABLE, TWO)
    assert "colour = red" in pipeline[-1].feature_names_in_
    assert pipeline.score(TABLE, TWO) == 1


def test_the_names_of_an_arrays_columns_can_be_given():
    encoder = TableEncoder().fit([[1.0, "a"], [np.nan, "b"], [2.0, "a"], [4.0, "a"]])
    assert encoder.get_feature_names_out(["age", "x0"]).tolist() == ["age", "age is missing", "x0 = a", "x0 = b"]
    with pytest.raises(ValueError, match="not equal to feature_names_in_"):
        TableEncoder().fit(CODES[:9]).get_feature_names_out(["a", "b"])


def test_only_very_many_features_are_sparse_unless_asked():
    assert sparse.issparse(TableEncoder().fit_transform(CODES))
    assert TableEncoder(sparse_output=False).fit_transform(CODES).shape == (5000, 1002)
    assert isinstance(TableEncoder().fit_transform(CODES[CODES.index % 2500 < 500]), np.ndarray)
    assert sparse.issparse(TableEncoder(sparse_output=True).fit_transform(TABLE))


def test_only_a_target_can_show_that_consecutive_integers_are_a_quantity():
    table = pd.DataFrame({"dose": np.arange(100), "x": np.sin(np.arange(100.0))})
    assert TableEncoder().fit(table).get_feature_names_out().tolist() == ["x"]
    assert TableEncoder().fit(table, table["dose"] + 9 * table["x"]).get_feature_names_out().tolist() == ["dose", "x"]
    with pytest.raises(ValueError, match="still has the target"):
        TableEncoder().fit(table, table["x"])


ENCODER = TableEncoder(column_types={"floor": "category"}).fit(
    TABLE[["size", "income", "share", "colour"]].assign(floor=np.arange(36) % 3)
)
NUMBERS = st.sampled_from([0.25, 55, True, 9999.0, 1e9, 2**60, float("nan"), None, "0,5", "?"])
CATEGORIES = st.sampled_from(["red", " Red ", "RED.", "pink", "", "NA", None, float("nan"), 1, 1.0, "1", 7, True])


@settings(max_examples=150)
@given(st.tuples(NUMBERS, NUMBERS, NUMBERS, CATEGORIES, CATEGORIES), st.sampled_from([pd.DataFrame, pl.DataFrame]))
def test_a_single_row_gets_the_features_and_the_warning_that_it_gets_among_others(cells, library):
    found = []
    for n_rows in 1, 2:
        table = library({name: [cell] * n_rows for name, cell in zip(ENCODER.feature_names_in_, cells, strict=True)})
        with warnings.catch_warnings(record=True, action="always") as caught:
            found.append((ENCODER.transform(table)[0].tolist(), len(caught)))
    assert found[0] == found[1]
