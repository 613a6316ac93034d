"""`TableOutlierDetector`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

import riskmin as rm
from riskmin._runtime.workers import Workers
from riskmin._solvers.neighbours import NeighbourSample


def people(n_rows, seed=0):
    random = np.random.default_rng(seed)
    height = random.normal(170, 10, n_rows)
    return pd.DataFrame(
        {
            "id": np.arange(n_rows),
            "height": height,
            "weight": 0.9 * height - 80 + random.normal(0, 2, n_rows),
            "income": random.lognormal(10, 0.3, n_rows),
            "town": random.choice(["north", "south", "west"], n_rows),
        }
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans())
def test_a_distance_is_the_mean_over_the_nearest_tenth_of_the_other_copies(seed, is_sparse):
    random = np.random.default_rng(seed)
    points = random.normal(size=(25, 3))
    counts = random.integers(1, 5, 25)
    store = sparse.csr_array if is_sparse else np.asarray
    sample = NeighbourSample(store(points), counts.astype(float), counts - 1.0)
    others = points.repeat(counts, axis=0)[1:].repeat(10, axis=0)  # A tenth is then a whole number of rows.
    squares = np.square(others - points[0])
    expected = squares[squares.sum(axis=1).argsort()[: len(others) // 10]].mean(axis=0)
    assert_allclose(sample.distances(store(points[:1]), Workers()), [expected.sum()], atol=1e-12)
    assert_allclose(
        sample.parts(store(points[:1]), sparse.eye_array(3, format="csr"), Workers())[0], expected, atol=1e-12
    )


@pytest.mark.parametrize("n_rows", [300, 3000])
def test_planted_faults_come_first_and_their_columns_are_named(n_rows):
    table = people(n_rows)
    table.loc[0, "income"] = 1e12
    table.loc[1, ["height", "weight"]] = 150, 92  # Each is usual alone.
    table.loc[2, "town"] = "nrth"
    table.loc[3, "income"] *= 10
    model = rm.TableOutlierDetector().fit(table)
    assert set(np.argsort(model.training_scores_)[:4]) >= {0, 1, 3}
    assert model.training_scores_[2] < np.quantile(model.training_scores_, 0.03)
    why = rm.explain(model, table[:4])
    blamed = [why.feature_names[column] for column in why.values.argmin(axis=1)]
    assert blamed in (["income", "weight", "town", "income"], ["income", "height", "town", "income"])
    assert_allclose(why.values.sum(axis=1) + why.base_values, model.training_scores_[:4])


def test_a_training_row_scores_as_it_would_if_it_were_new():
    table = people(150)
    table.loc[0, "town"] = "nrth"
    table.loc[1, "income"] *= 20
    scores = rm.TableOutlierDetector().fit(table).score_samples(table[:6])
    left_out = [
        rm.TableOutlierDetector().fit(table.drop(row)).score_samples(table[row : row + 1])[0] for row in range(6)
    ]
    assert_allclose(scores, left_out, rtol=0.15)


@pytest.mark.parametrize("n_rows", [500, 2000])
def test_the_contamination_is_the_share_of_old_and_of_new_rows(n_rows):
    table = people(n_rows)
    model = rm.TableOutlierDetector(contamination=0.1)
    flags = model.fit_predict(table)
    assert np.mean(flags == -1) == 0.1
    assert_array_equal(flags, model.predict(table))
    assert np.mean(model.predict(people(2000, seed=1)) == -1) == pytest.approx(0.1, abs=0.03)


def test_a_tight_cluster_of_outliers_does_not_hide_itself():
    X = np.random.default_rng(0).normal(size=(600, 4))
    X[:24] = 4 + X[:24] / 100
    assert roc_auc_score(np.arange(600) < 24, -rm.TableOutlierDetector().fit(X).training_scores_) > 0.99


def test_among_many_rare_categories_none_is_odd():
    table = people(600).assign(town=[f"town {row % 40 if row % 4 else row}" for row in range(600)])
    table.loc[:4, "income"] = 1e5
    assert set(np.argsort(rm.TableOutlierDetector().fit(table).training_scores_)[:5]) == set(range(5))


def test_the_order_of_the_rows_does_not_matter():
    table = people(1500).drop(columns="id")
    scores = rm.TableOutlierDetector().fit(table).training_scores_
    assert_allclose(rm.TableOutlierDetector().fit(table[::-1]).training_scores_[::-1], scores)


def test_text_and_wide_sparse_rows():
    notes = [f"the parcel came on time w{row % 50} x{row} y{row}" for row in range(200)]
    table = pd.DataFrame({"note": ["cheap pills win cash now", *notes], "paid": [1, 1, *np.arange(199) % 2]})
    model = rm.TableOutlierDetector().fit(table)
    assert model.training_scores_.argmin() == 0
    assert rm.explain(model, table[:1]).values.argmin() == 0
    X = sparse.random_array((200, 1000), density=0.01, rng=0, format="lil")
    X[7, :100] = 1
    assert rm.TableOutlierDetector().fit(X).training_scores_.argmin() == 7


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="need 3 rows"):
        rm.TableOutlierDetector().fit([[0.5], [1.5]])


def test_a_gap_in_a_column_that_had_none_is_odd():
    table = people(500)
    detector = rm.TableOutlierDetector().fit(table)
    typical = table[[detector.training_scores_.argmax() == row for row in range(500)]]
    assert detector.predict(typical.assign(income=np.nan)).tolist() == [-1]


def test_a_small_table_has_its_oddest_row_marked():
    assert rm.TableOutlierDetector().fit_predict({"a": [1, 2, 3, 2, 1, 2, 3, 2, 1000]}).tolist() == [1] * 8 + [-1]


def test_one_gross_error_does_not_hide_lesser_ones():
    values = np.append(1000, np.random.default_rng(0).normal(size=99))
    assert rm.TableOutlierDetector().fit({"a": values}).predict({"a": [0, 8]}).tolist() == [1, -1]
