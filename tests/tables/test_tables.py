"""Table models, against preprocessing by hand."""

import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixed_table import COLOURS, COLUMNS, DAYS, FRAME, N_ROWS, NOTES, RNG, SIZES, Y, cycle
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import GaussianNB

import riskmin as rm
from riskmin import TableClassifier, TableRegressor


def test_features_are_those_made_by_hand():
    model = TableRegressor().fit(FRAME, Y)
    features = pd.DataFrame(model.prepare(FRAME), columns=model.feature_names_out_)
    size = FRAME["size"]
    lower_median = np.sort(size.dropna())[(size.count() - 1) // 2]
    np.testing.assert_allclose(features["size"], (size.fillna(lower_median) - size.mean()) / size.std(ddof=0))
    np.testing.assert_array_equal(features["size is missing"], size.isna())
    np.testing.assert_array_equal(features["colour = red"], FRAME["colour"] == "red")
    np.testing.assert_array_equal(features["flag"], FRAME["flag"])
    np.testing.assert_allclose(
        features.filter(like="note has"), TfidfVectorizer(sublinear_tf=True).fit_transform(NOTES).toarray()
    )
    assert features["day in week, cos"].round(6).groupby([day.weekday() for day in DAYS]).nunique().max() == 1
    assert np.corrcoef(features["day"], [day.toordinal() for day in DAYS])[0, 1] == pytest.approx(1)
    plain = rm.AdaptiveKernelRegressor().fit(features.to_numpy(), (Y - Y.mean()) / Y.std())
    np.testing.assert_allclose(model.predict(FRAME), plain.predict(features.to_numpy()) * Y.std() + Y.mean())
    assert [column.n_features for column in model.columns_] == [0, 2, 4, 5, 30, 1]
    assert all(
        word in model.describe() for word in ("user_id", "set aside", "median", "tf-idf", "Adaptive", model.reason_)
    )


def test_pandas_polars_and_other_storage_give_one_model():
    model = TableRegressor().fit(FRAME, Y)
    polars = pl.DataFrame(COLUMNS)
    expected = model.predict(FRAME)
    as_text = polars.select(pl.all().cast(pl.String))
    other_units = FRAME.assign(day=pd.to_datetime(DAYS).as_unit("ns"))
    for frame in (polars, as_text, FRAME.convert_dtypes(), other_units.astype({"colour": "category"}).set_index(Y)):
        np.testing.assert_allclose(model.predict(frame), expected)
        np.testing.assert_allclose(TableRegressor().fit(frame, pl.Series(Y)).predict(FRAME), expected)


def test_codes_survive_becoming_floats():
    frame = pd.DataFrame({"store_id": cycle(4, 9, 17)})
    model = TableRegressor(rm.Ridge(), column_types={"store_id": "category"}).fit(frame, Y)
    with pytest.warns(UserWarning, match="1 cell of 'store_id' is missing, as none was in training"):
        assert model.predict(pd.DataFrame({"store_id": [9.0, None]}))[0] == model.predict(frame)[1]
    model = TableRegressor(rm.Ridge()).fit(pd.DataFrame({"code": cycle("01", "02", "A1")}), Y)
    assert model.predict(pd.DataFrame({"code": [2]})) == model.predict(pd.DataFrame({"code": ["02"]}))


def features_of(column, **settings):
    frame = pd.DataFrame({"date": column, "size": SIZES})
    return TableRegressor(rm.Ridge(), **settings).fit(frame, Y).prepare(frame)


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:,.2f}".format,
        "{:.2f} kg".format,
        "{:.2f}%".format,
        lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", " ,")),
    ],
)
def test_numbers_as_people_write_them(spell):
    values = ((SIZES - 45) * 77.7).round(2)
    np.testing.assert_allclose(features_of([spell(value) for value in values]), features_of(values))


MOMENTS = pd.Series(pd.to_datetime(DAYS)) + pd.to_timedelta(RNG.integers(1440, size=N_ROWS), unit="min")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%MZ",
        "%Y.%m.%d %H:%M:%S UTC",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%Y %H:%M",
        "%a, %d %B %Y %H:%M:%S GMT",
        "%m/%d/%y %H:%M",
    ],
)
def test_times_as_people_write_them(form):
    np.testing.assert_allclose(features_of(MOMENTS.dt.strftime(form)), features_of(MOMENTS), atol=1e-8)


def test_other_ways_to_hold_dates():
    local = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("America/St_Johns")
    np.testing.assert_allclose(features_of(local.dt.strftime("%Y-%m-%d %H:%M%z")), features_of(MOMENTS), atol=1e-8)
    days = pd.Series(pd.to_datetime(DAYS))
    np.testing.assert_array_equal(features_of(days.dt.strftime("%Y%m%d").astype(int)), features_of(DAYS))
    np.testing.assert_array_equal(features_of(days.dt.strftime("%Y-%m-%d").astype("category")), features_of(DAYS))
    declared = features_of(days.dt.strftime("%d/%m/%y"), column_types={"date": "%d/%m/%y"})
    np.testing.assert_array_equal(declared, features_of(DAYS))
    with_gap = features_of([None, *DAYS[1:]])
    for placeholder in (datetime.date.max, datetime.date.min):
        np.testing.assert_array_equal(features_of([placeholder, *DAYS[1:]]), with_gap)
    with pytest.warns(UserWarning, match="3021-05-04"):
        np.testing.assert_array_equal(features_of([datetime.date(3021, 5, 4), *DAYS[1:]]), with_gap)


def test_a_time_zone_that_comes_or_goes_is_reported():
    model = TableRegressor().fit(pd.DataFrame({"at": MOMENTS.dt.tz_localize("Asia/Tokyo")}), Y)
    with pytest.warns(UserWarning, match="without a time zone"):
        model.predict(pd.DataFrame({"at": MOMENTS}))


def test_words_in_other_scripts():
    frame = pl.DataFrame({"note": ["दिल दाल", "很好 Tea"]})
    model = TableClassifier(column_types={"note": "text"}).fit(frame, [0, 1])
    assert {name.split()[-1] for name in model.feature_names_out_} == {"दिल", "दाल", "很", "好", "tea"}


def test_a_tree_keeps_the_raw_units():
    frame = pd.DataFrame({"size": SIZES})
    model = TableRegressor(rm.DecisionTreeRegressor(max_depth=2)).fit(frame, Y)
    assert rm.export_text(model.estimator_) == rm.export_text(
        rm.DecisionTreeRegressor(max_depth=2).fit(frame.values, Y)
    )


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_counts_are_repetitions_at_every_stage(seed):
    counts = np.random.default_rng(seed).integers(4, size=N_ROWS)
    rows = np.repeat(np.arange(N_ROWS), counts)
    weighted = TableRegressor(rm.Ridge(), weights_are_counts=True).fit(FRAME, Y, counts)
    repeated = TableRegressor(rm.Ridge()).fit(FRAME.iloc[rows], Y[rows])
    assert weighted.columns_ == repeated.columns_
    np.testing.assert_allclose(weighted.predict(FRAME.iloc[rows]), repeated.predict(FRAME.iloc[rows]), rtol=1e-9)


def test_other_weights_are_rescaled_to_a_mean_of_one():
    weights = RNG.uniform(1, 3, N_ROWS) * (np.arange(N_ROWS) > 5)
    rescaled = TableClassifier(rm.SVC(tol=1e-9)).fit(FRAME, COLOURS, weights * 190_000)
    unit = TableClassifier(rm.SVC(tol=1e-9), weights_are_counts=True).fit(FRAME, COLOURS, weights / weights[6:].mean())
    np.testing.assert_allclose(rescaled.decision_function(FRAME), unit.decision_function(FRAME), atol=1e-7)
    assert "rescaled to a mean of 1, from 3" in rescaled.describe()


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1.7e9)])
def test_units_do_not_matter(scale, offset):
    def predictions(scale, offset):
        frame = pd.DataFrame({"size": SIZES * scale + offset})
        return (TableRegressor(rm.Ridge()).fit(frame, Y * scale + offset).predict(frame) - offset) / scale

    np.testing.assert_allclose(predictions(scale, offset), predictions(1, 0), rtol=1e-6)


def test_a_logarithmic_target():
    frame = pd.DataFrame({"size": SIZES})
    y = np.exp(SIZES / 5)
    np.testing.assert_allclose(TableRegressor(rm.LinearRegression(), log_target=True).fit(frame, y).predict(frame), y)
    with pytest.raises(ValueError, match="positive y, but row 0"):
        TableRegressor(log_target=True).fit(frame, -y)


def test_columns_are_matched_by_name():
    model = TableRegressor().fit(FRAME, Y)
    np.testing.assert_array_equal(model.predict(FRAME.iloc[:, :0:-1].assign(other=1)), model.predict(FRAME))
    np.testing.assert_array_equal(model.predict(FRAME.rename(columns={"size": "Size "})), model.predict(FRAME))
    np.testing.assert_array_equal(model.predict(FRAME.to_numpy()), model.predict(FRAME))
    with pytest.raises(ValueError, match=r"lacks the columns \['size'\].*It has 'Sizes'"):
        model.predict(FRAME.rename(columns={"size": "Sizes"}))
    with pytest.raises(ValueError, match=r"could be any of \['Size', 'SIZE'\]"):
        model.predict(FRAME.rename(columns={"size": "Size"}).assign(SIZE=1))
    with pytest.raises(ValueError, match="all the training columns, in order"):
        model.predict(FRAME.to_numpy()[:, 1:])
    with pytest.raises(ValueError, match="'day' should hold dates"):
        model.predict(FRAME.assign(day=SIZES))


def test_odd_cells_are_predicted_and_reported_in_one_warning():
    model = TableRegressor().fit(FRAME, Y)
    new = FRAME[:4].assign(colour=["mauve", "red", "mauve", None], size=[50, 1e6, "big", None], day="2090-01-01")
    with pytest.warns(UserWarning, match="unreliable") as caught:
        assert np.isfinite(model.predict(new)).all()
    (message,) = (str(each.message) for each in caught)
    for words in (
        "2 cells of 'colour' are of an unseen category ('mauve')",
        "1 cell of 'size' is far",
        "'big'",
        "of 'day'",
    ):
        assert words in message
    assert caught[0].filename == __file__


def test_categories_seen_once_are_pooled_and_wide_features_are_sparse():
    rows = np.random.default_rng(0).integers(400, size=3000)
    frame = pl.DataFrame({"a": [f"a{row}" for row in rows], "b": [f"b{row % 150}" for row in rows]})
    model = TableClassifier(rm.LinearSVC()).fit(frame, rows % 2)
    assert model.columns_[0].n_features == np.count_nonzero(np.bincount(rows) > 1) + 1
    assert sparse.issparse(model.prepare(frame))
    assert model.score(frame, rows % 2) == 1
    dense_only = TableClassifier(GaussianNB()).fit(frame, rows % 2)
    assert dense_only.predict_proba(frame).shape == (3000, 2)


@pytest.mark.parametrize(
    ("model", "frame", "y", "words"),
    [
        (TableRegressor(), FRAME.assign(size=[np.inf, *SIZES[1:]]), Y, "'size' has inf in row 0"),
        (TableRegressor(), FRAME.assign(price=Y), pd.Series(Y, name="price"), "still has the target"),
        (TableRegressor(), FRAME[["user_id"]].assign(one=1), Y, "No column"),
        (TableRegressor(), FRAME[["size", "size"]], Y, "2 columns named 'size'"),
        (TableRegressor(), FRAME.assign(day=cycle("01/02/2020", "03/04/2021")), Y, "could be %d/%m/%Y or %m/%d/%Y"),
        (TableRegressor(), FRAME[:0], Y[:0], "no rows"),
        (TableRegressor(), pl.DataFrame(COLUMNS).lazy(), Y, "collect"),
        (TableRegressor(), FRAME, COLOURS, "must be numbers"),
        (TableRegressor(rm.SVC()), FRAME, Y, "is for regression"),
        (TableRegressor(column_types={"sise": "number"}), FRAME, Y, "not a column of X"),
        (TableRegressor(column_types={"size": "float"}), FRAME, Y, "not one of"),
        (TableRegressor(column_types={"colour": "number"}), FRAME, Y, "should hold numbers"),
        (TableClassifier(), FRAME[["size"]], FRAME["colour"], "missing (label|values)"),
    ],
)
def test_mistakes_are_named(model, frame, y, words):
    with pytest.raises(ValueError, match=words):
        model.fit(frame, y)
    assert not hasattr(model, "n_features_in_")


def test_survey_weights_cost_no_accuracy(data_file):
    adult = pl.read_csv(data_file("adult.csv.gz"))
    train = adult[:4000]
    test = adult[-8000:]
    model = TableClassifier().fit(train.drop("income", "fnlwgt"), train["income"], train["fnlwgt"])
    with warnings.catch_warnings(action="ignore"):
        assert model.score(test, test["income"]) > 0.845


def test_raw_prices_and_raw_text(data_file):
    diamonds = pd.read_csv(data_file("diamonds.csv.gz")).sample(8000, random_state=0)
    messages = pd.read_csv(data_file("sms_spam.csv.gz"), keep_default_na=False)
    for model, frame, target in (
        (TableRegressor(), diamonds, "price"),
        (TableClassifier(), messages, messages.columns[0]),
    ):
        model.fit(frame[:4000].drop(columns=target), frame[target][:4000])
        with warnings.catch_warnings(action="ignore"):
            assert model.score(frame[4000:], frame[target][4000:]) > 0.965


def test_an_unseen_mark_for_missing_is_a_missing_category():
    model = TableRegressor(rm.Ridge()).fit(FRAME[["colour"]], Y)
    assert len(set(model.predict(pd.DataFrame({"colour": [None, "?", "N/A"]})))) == 1
