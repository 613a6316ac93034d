"""Spellings of one category, class or column name, in a table model and on the command line."""

import numpy as np
import pandas as pd
import pytest
from commands import refusal, summary
from written_cells import DAYS, N_ROWS, SECONDS, SHARES, Y, as_csv, fit_file, fit_frame, predictions

import riskmin as rm
from riskmin.tables._spelling import name_key


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("genotype", ["AaBb", "AABB", "aabb", "aaBB"]),
        ("flat", ["3B", "12K", "4B", "1K"]),
        ("day", ["Mar 01", "Mar 02", "Mar 03", "Mar 04"]),
        ("band", ["[0, 10]", "[10, 20]", "[20, 30]", "[30, inf]"]),
        ("version", ["3.1", "3.10", "3.2", "3.9"]),
    ],
)
def test_labels_that_look_like_something_else_are_categories(name, values, folder):
    assert fit_frame(**{name: values * 12}).columns_[0].treatment == "one-hot, 4 categories"
    found = summary("fit - --target y --model linear", as_csv(**{name: values * 12}, y=Y), warns="")
    assert found["columns"][0]["treatment"] == "one-hot, 4 categories"


def test_a_value_is_shown_in_its_commonest_spelling_and_short_codes_keep_their_case():
    towns = ["NEW YORK", "New York", "New York", "New  York", "New York.", "Aa", "aa", "AA"] * 6
    assert fit_frame(town=towns).feature_names_out_.tolist() == [
        f"town = {each}" for each in ("AA", "Aa", "aa", "New York")
    ]


def test_a_category_of_dates_matches_their_text():
    days = pd.Series(pd.to_datetime(DAYS[:3] * 16))
    model = fit_frame(day=days.astype("category"))
    expected = model.predict(days.to_frame("day"))
    np.testing.assert_array_equal(model.predict(days.astype(str).to_frame("day")), expected)


def test_spellings_of_a_class_are_one_class(folder):
    labels = np.where(
        Y > 0, np.resize(["Yes", "Yes", "yes", "yes.", "Yes"], N_ROWS), np.resize(["No", "NO", "No"], N_ROWS)
    )
    frame = pd.DataFrame({"x": np.sign(Y)})
    model = rm.TableClassifier().fit(frame, labels)
    assert model.classes_.tolist() == ["No", "Yes"]
    assert model.score(frame, labels) == 1
    assert rm.SearchCV(rm.TableClassifier(rm.SVC()), {"estimator__C": [1]}).fit(frame, labels).best_score_ == 1
    assert summary("fit - --target y -o model", as_csv(x=frame["x"], y=labels))["classes"] == ["No", "Yes"]
    assert summary("evaluate model -", as_csv(x=[1, -1], y=["YES", "no"]))["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "flags", "classes"),
    [
        (["1.1", "1.10", "1.2"], "", ["1.1", "1.10", "1.2"]),
        (["2.10", "2.1", "2.9", "3"], "", ["2.1", "2.10", "2.9", "3"]),
        (["1.10", "1.2", "1.3"], "--task classification", ["1.10", "1.2", "1.3"]),
        (["1", "1.0", "2", "3.0"], "", [1, 2, 3]),
        (["2.5", "2.50", "3", "3.00", "4.25", "5"], "", None),
    ],
)
def test_classes_that_look_like_numbers_stay_as_they_were_written(labels, flags, classes, folder):
    content = as_csv(x=np.arange(N_ROWS) % len(labels), y=np.resize(labels, N_ROWS))
    assert summary(f"fit - --target y {flags} --model tree -o model", content).get("classes") == classes
    if classes:
        assert summary("evaluate model -", content)["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("header", ["Order Date", "ORDER-DATE", "orderDate", "order.date", "Order (date)"])
def test_a_header_matches_whatever_parts_its_words(header, folder):
    fit_file(order_date=DAYS)
    assert predictions(as_csv(**{header: DAYS})) == predictions(as_csv(order_date=DAYS))


def test_one_column_cannot_stand_for_two_of_like_names(folder):
    fit_file(**{"t-1": SHARES, "t1": SECONDS})
    assert "needs both 't-1', 't1'" in refusal("predict model -", "t1\n60\n")
    with pytest.raises(ValueError, match=r"lacks the columns \['t-1'\]"):
        rm.load("model").predict(pd.DataFrame({"t1": [60]}))


def test_names_match_only_if_they_mean_the_same():
    for pair in (("COVID-19", "covid_19"), ("Age 18-25", "age_18_25"), ("PM2.5", "pm2_5"), ("Is member?", "is_member")):
        assert len(set(map(name_key, pair))) == 1
    names = ["x1_2", "x12", "t-1", "t+1", "price $", "price %", "_", "__"]
    assert len(set(map(name_key, names))) == len(names)
