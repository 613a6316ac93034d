"""Exported table models: their named inputs, missing cells, unseen categories and dates."""

import ctypes
import warnings

import numpy as np
import pandas as pd
import pytest
from exported import check_both, compiled
from onnxruntime import InferenceSession

import riskmin as rm

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Some predictions may be unreliable")]


def flats(n_rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"F{seed}-{row}" for row in range(n_rows)],
            "area": np.where(random.random(n_rows) < 0.1, np.nan, random.uniform(30, 150, n_rows)),
            "income": np.where(np.arange(n_rows) == 7, 1e6, random.normal(50, 5, n_rows)),
            "town": random.choice(np.array(["North", "South End", "Łódź", None]), n_rows),
            "zip": random.choice([1001, 1002, 1003], n_rows),
            "lift": random.random(n_rows) < 0.5,
            "place": [[x, np.nan if x > 1.5 else x * x] for x in random.normal(size=n_rows)],
        }
    )
    return table, 1000 + table.area.fillna(60) * 9 + 200 * (table.town == "North") + random.normal(0, 99, n_rows)


TABLE, PRICE = flats(200, seed=0)
NEW = flats(60, seed=1)[0]
NEW = pd.concat([NEW, NEW.assign(town="Atlantis", zip=7, income=np.nan), NEW.assign(town="SOUTH END ", income=-1e9)])
BAND = pd.qcut(PRICE, 3, labels=["low", "mid", "high"]).astype(str)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (rm.TableRegressor(log_target=True), PRICE),
        (rm.TableRegressor(rm.SVR(), cv=False), PRICE),
        (rm.TableRegressor(rm.DecisionTreeRegressor(), cv=False), PRICE),
        (rm.TableRegressor(rm.GammaRegressor(), cv=False), PRICE),
        (rm.TableClassifier(), BAND),
        (rm.TableClassifier(rm.GaussianBayesClassifier(shrinkage=0.1), cv=False), BAND),
        (rm.TableClassifier(rm.LogisticRegression(), threshold=0.2, pos_label=False, cv=False), PRICE > 1900),
        (rm.TableClassifier(rm.SVC(), threshold=0.4, cv=False), PRICE > 1900),
        (rm.TableClassifier(rm.SVC(), threshold=0.4, pos_label=0.0, cv=False), 1.0 * (PRICE > 1900)),
    ],
    ids=lambda value: " ".join(repr(value).split())[:70] if hasattr(value, "fit") else "",
)
def test_numbers_categories_vectors_and_missing_cells(model, y):
    check_both(model.fit(TABLE, y), pd.concat([TABLE, NEW]))


def test_each_used_column_is_an_input_under_its_own_name():
    model = rm.TableRegressor(rm.Ridge(), cv=False).fit(TABLE.drop(columns="place"), PRICE)
    session = InferenceSession(rm.to_onnx(model).SerializeToString())
    assert {own.name: (own.type, own.shape[1]) for own in session.get_inputs()} == {
        **dict.fromkeys(["area", "income", "lift"], ("tensor(double)", 1)),
        **dict.fromkeys(["town", "zip"], ("tensor(string)", 1)),
    }
    feed = {name: NEW[[name]].to_numpy(float) for name in ("area", "income", "lift")}
    feed |= {"town": NEW[["town"]].to_numpy(object).astype(str), "zip": NEW[["zip"]].to_numpy(float).astype(str)}
    np.testing.assert_allclose(session.run(None, feed)[0], model.predict(NEW), rtol=1e-12)


def test_rare_categories_share_a_feature():
    table = pd.DataFrame({"shop": [f"shop {row % 20 if row < 600 else row}" for row in range(900)]})
    model = rm.TableRegressor(rm.Ridge(), column_types={"shop": "category"}, cv=False).fit(table, np.arange(900.0))
    assert "shop is rare" in model.feature_names_out_
    check_both(model, table)


def test_dates_are_refused_unless_they_are_to_come_as_numbers():
    times = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200) * 101.25, "h"))
    table = pd.DataFrame({"sold on": times.mask(times.index == 3), "area": TABLE.area})
    model = rm.TableRegressor(rm.SVR(), cv=False).fit(table, PRICE)
    assert "day, week, year" in model.describe()
    with pytest.raises(ValueError, match=r"column 'sold on' cannot be exported.*unix_time"):
        rm.to_onnx(model)
    check_both(model, table, unix_time=True)


def test_columns_may_have_the_names_of_outputs_and_of_inner_values():
    names = ["prediction", "scores", "_0", "__1", "", "x4"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6)), columns=names)
    with warnings.catch_warnings(action="ignore"):
        check_both(rm.TableClassifier(rm.SVC(), cv=False).fit(table, np.arange(40) % 2), table)


def feed_text(model, texts):
    """The predictions of both exports for these very texts, which riskmin's readers would have stripped."""
    session = InferenceSession(rm.to_onnx(model).SerializeToString())
    in_onnx = session.run(None, {"c": np.array(texts, object).reshape(-1, 1)})[0]
    library = compiled(rm.to_c(model))
    library.model_category.restype = library.model_predict.restype = ctypes.c_double
    codes = (ctypes.c_double(library.model_category(ctypes.c_long(0), text.encode())) for text in texts)
    return in_onnx, [library.model_predict(ctypes.byref(code)) for code in codes]


def test_every_spelling_of_the_training_rows_is_known_and_spaces_do_not_matter():
    spellings = [
        "Acme Inc.",
        "Acme Inc",
        "aCME iNC",
        "new  york",
        "new york",
        "  pad  ",
        " ",
        "O'Neil",
        "O\u2019Neil",
        "1001",
    ]
    model = rm.TableRegressor(rm.Ridge(), cv=False).fit({"c": spellings * 9}, np.arange(90.0) % 10)
    texts = [*spellings, "pad", " NEW   YORK. ", "01001", "1001.0", " n/a ", "", "new york city", "new", "a b c d e f"]
    for found in feed_text(model, texts):
        np.testing.assert_allclose(found, model.predict({"c": texts}), rtol=1e-12)
    for batch in [], [""]:
        assert len(feed_text(model, batch)[0]) == len(batch)


def test_a_category_that_is_a_time_is_known_as_python_prints_it():
    times = pd.Series(pd.to_datetime(["2020-01-01 00:00", "2021-01-01 10:30"] * 9)).astype("category")
    model = rm.TableRegressor(rm.Ridge(), cv=False).fit(times.to_frame("c"), times.cat.codes)
    for found in feed_text(model, list(map(str, times))):
        np.testing.assert_allclose(found, model.predict(times.to_frame("c")), rtol=1e-12)


def test_a_bare_tree_tells_categories_apart_by_their_spaces():
    texts = ["a", " a", "a ", "a  b", "a b"]
    model = rm.DecisionTreeRegressor().fit(pd.DataFrame({"c": texts}), np.arange(5.0))
    for found in feed_text(model, texts):
        assert list(found) == [0, 1, 2, 3, 4]
