"""fit and compare, against the library's own estimators."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import output, predictions, rows, summary
from sample_table import FEATURES, N_ROWS, TARGETS, WEIGHTS, write_table
from sklearn.utils.class_weight import compute_sample_weight

import riskmin as rm

pytestmark = pytest.mark.usefixtures("folder")


def test_what_fit_prints():
    text = output(f"fit {write_table('two', note='x')} --target y --ignore note -o model")
    order = ["classification of 'y'", "big .*standardised", "colour .*one-hot", "note .*ignored"]
    order += ["AdaptiveKernelClassifier", "Euclidean kernel", "Held-out"]
    order += [r"accuracy +0\.9\d+ +0\.\d+", "Certificate", "converged +yes", "model, fitted to all 200 rows"]
    assert re.search(".*".join(order), text, re.DOTALL)


def test_the_saved_model_is_the_librarys_on_all_rows():
    output(f"fit {write_table('values')} --target y --param C=3 --log-target -o model")
    expected = rm.TableRegressor(rm.SVR(C=3), log_target=True).fit(FEATURES, TARGETS["values"]).predict(FEATURES)
    assert rm.load("model").predict(FEATURES) == pytest.approx(expected, rel=1e-9)
    assert predictions("predict model data.csv") == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "flags", "estimator"),
    [
        ("two", "--model kernel --param nu=0.2", "NuSVC(nu=0.2"),
        ("three", "--loss logistic", "ERMClassifier(loss='logistic')"),
        ("two", "--model landmarks --param landmarks=30 --loss squared-hinge", "landmarks=30, loss='squared_hinge'"),
        ("three", "--model linear", "LogisticRegression()"),
        ("two", "--model linear --loss hinge", "LinearSVC(loss='hinge')"),
        ("three", "--model tree --loss logistic --param max_depth=4", "criterion='entropy', max_depth=4"),
        ("three", "--model optimal-tree", "OptimalTreeClassifier()"),
        ("two", "--model bayes --param priors=[0.3,0.7]", "priors=[0.3, 0.7]"),
        ("values", "--loss huber --param delta=0.5", "Huber(delta=0.5)"),
        ("values", "--model landmarks", "ERMRegressor(landmarks=1000)"),
        ("values", "--model linear --param fit_intercept=true", "Ridge()"),
        ("values", "--model linear --loss absolute", "QuantileRegressor()"),
        ("values", "--model linear --loss epsilon_insensitive", "LinearSVR("),
        ("values", "--model tree", "DecisionTreeRegressor()"),
        ("values", "--model optimal-tree --param max_depth=3", "OptimalTreeRegressor(max_depth=3)"),
    ],
)
def test_each_space_and_loss(target, flags, estimator):
    found = summary(f"fit {write_table(target)} --target y {flags} -o model")
    assert estimator in found["estimator"]
    name = "r2" if target == "values" else "balanced_accuracy"
    assert found["scores"][name] > found["baselines"]["constant"][name] + 0.2
    inspected = summary("inspect model")
    for key in ("estimator", "scores", "certificate"):
        assert inspected[key] == found[key]
    assert estimator in " ".join(output("inspect model").split())


def test_counts_are_repetitions_and_weights_have_no_scale():
    output(f"fit {write_table('values', n=WEIGHTS)} --target y --counts n -o counted")
    pd.read_csv("data.csv").loc[np.repeat(np.arange(N_ROWS), WEIGHTS)].to_csv("repeated.csv", index=False)
    output("fit repeated.csv --target y --ignore n -o repeated")
    assert predictions("predict counted data.csv") == pytest.approx(predictions("predict repeated data.csv"), rel=1e-3)
    small = summary("fit data.csv --target y --weight n")
    large = summary(f"fit {write_table('values', n=WEIGHTS * 2**20)} --target y --weight n")
    assert small["scores"] == large["scores"]
    assert f"rescaled to a mean of 1, from {WEIGHTS[WEIGHTS > 0].mean():.6g}" in small["notes"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "estimator"),
    [
        ("linear", rm.LogisticRegression(class_weight="balanced")),
        ("bayes", rm.GaussianBayesClassifier()),
        ("optimal-tree", rm.OptimalTreeClassifier()),
    ],
)
def test_balanced_classes_have_equal_weight(space, estimator):
    found = summary(f"fit {write_table('two')} --target y --model {space} --balanced -o model")
    weights = None if space == "linear" else compute_sample_weight("balanced", TARGETS["two"])
    features = rm.TableClassifier(estimator, cv=False).fit(FEATURES, TARGETS["two"]).prepare(FEATURES)
    expected = estimator.fit(features, TARGETS["two"], weights).certificate_.objective
    assert found["metric"] == "balanced_accuracy"
    assert found["certificate"]["objective"] == pytest.approx(expected)


def test_two_rows_give_a_model_but_no_scores():
    found = summary("fit - --target y -o model", "x,y\n1,a\n2,b\n", warns="2 of the 2 folds")
    assert found["scores"] == {}
    assert rows("predict model -", "x\n2\n") == [{"prediction": "b"}]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["three", "values"])
def test_compare_agrees_with_fit(target):
    found = summary(f"compare {write_table(target)} --target y")
    fitted = [family for family in found["models"] if "scores" in family]
    assert {family["model"] for family in fitted} >= {"kernel", "linear", "tree", "optimal-tree"}
    assert [family["risk"] for family in fitted] == sorted(family["risk"] for family in fitted)
    for family in fitted:
        scores = summary(f"fit data.csv --target y --model {family['model']}")["scores"]
        assert family["risk"] == pytest.approx(scores["rmse"] if target == "values" else 1 - scores["accuracy"])
    assert re.search(r"risk .*seconds.*\n +linear +[\d.]+ ", output("compare data.csv --target y"), re.DOTALL)


@pytest.mark.slow
def test_raw_svmguide1_is_tuned(data_file):
    found = summary(
        f"fit {data_file('libsvm/svmguide1')} --model kernel --tune --test {data_file('libsvm/svmguide1.t')}"
    )
    assert found["scores"]["accuracy"] >= 0.965


@pytest.mark.slow
def test_tuning_leaves_the_adaptive_model_as_it_is():
    tuned = summary(f"fit {write_table('values')} --target y --tune -o model --report report.html")
    assert (tuned["estimator"], tuned["search"]["candidates"]) == ("AdaptiveKernelRegressor()", 1)
    search = rm.SearchCV(rm.TableRegressor(), cv=2).fit(FEATURES, TARGETS["values"])
    untuned = rm.TableRegressor().fit(FEATURES, TARGETS["values"]).predict(FEATURES)
    assert search.predict(FEATURES).tolist() == untuned.tolist()
    assert rm.load("model").predict(FEATURES) == pytest.approx(untuned, rel=1e-9)
    assert "no sign of overfitting" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_raw_adult(data_file):
    found = summary(f"fit {data_file('adult.csv.gz')} --target income --param probability=false")
    assert found["scores"]["accuracy"] > 0.85
