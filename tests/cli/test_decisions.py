"""Thresholds, intervals and explanations, through `fit`, `evaluate` and `predict`."""

import numpy as np
import pandas as pd
import pytest
from commands import output, refusal, rows, summary
from numpy.testing import assert_allclose
from sample_table import FEATURES, TARGETS, write_table
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import riskmin as rm

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]


def predicted(line, stdin=None, **options):
    output(f"{line} -o out.csv", stdin, **options)
    return pd.read_csv("out.csv")


def write_noisy(name, n_rows, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(size=n_rows)
    pd.DataFrame({"x": x, "y": 5 * x + x * random.normal(size=n_rows)}).to_csv(name, index=False)


def test_a_threshold_is_saved_and_decides_the_predictions():
    output(f"fit {write_table('two')} --target y --model linear --threshold 0.1 --positive RARE -o model")
    table = predicted("predict model data.csv --proba")
    assert ((table.probability_rare >= 0.1) == (table.prediction == "rare")).all()
    assert table.probability_rare.between(0.1, 0.5).any()
    assert summary("inspect model")["threshold"] == 0.1


@pytest.mark.parametrize(
    ("flag", "goal"),
    [
        ("f1", "f1"),
        ("recall=0.95", {"recall": 0.95}),
        ("false_positive=1,false_negative=9", {"false_positive": 1, "false_negative": 9}),
    ],
)
def test_a_chosen_threshold_is_the_librarys(flag, goal):
    output(f"fit {write_table('two')} --target y --model linear --threshold {flag} --positive rare -o model")
    expected = rm.TableClassifier(rm.LogisticRegression(), threshold=goal, pos_label="rare")
    assert rm.load("model").threshold_ == pytest.approx(expected.fit(FEATURES, TARGETS["two"]).threshold_, rel=1e-4)


@pytest.mark.parametrize(
    ("target", "flags", "cause"),
    [
        ("two", "--threshold best", "takes a number; one of"),
        ("two", "--threshold false_positive=1", "the costs of both errors"),
        ("two", "--threshold 1.5", "from 0 to 1"),
        ("two", "--threshold f1 --positive odd", "one of the classes"),
        ("three", "--threshold f1", "for two classes"),
        ("values", "--threshold 0.5", "for classification"),
    ],
)
def test_a_threshold_that_makes_no_sense_is_refused(target, flags, cause):
    assert cause in refusal(f"fit {write_table(target)} --target y --model linear {flags}")


@pytest.mark.parametrize("target", ["two", "three"])
def test_precision_recall_and_the_confusion_matrix_are_scikit_learns(target):
    output(f"fit {write_table(target)} --target y --model tree --param max_depth=2 -o model")
    y, predictions = TARGETS[target], rm.load("model").predict(FEATURES)
    found = summary("evaluate model data.csv")
    assert found["confusion"]["counts"] == metrics.confusion_matrix(y, predictions).tolist()
    expected = metrics.precision_recall_fscore_support(y, predictions, zero_division=np.nan)
    measures = [[own[key] for own in found["by_class"]] for key in ("precision", "recall", "f1", "rows")]
    assert_allclose(np.array(measures, float), expected)
    assert "precision  recall" in output("evaluate model data.csv")


@pytest.mark.parametrize("space", ["linear", "adaptive"])
def test_intervals_cover_new_rows_and_widen_with_the_noise(space):
    write_noisy("data.csv", 1500, seed=0)
    write_noisy("new.csv", 4000, seed=1)
    output(f"fit data.csv --target y --model {space} -o model")
    table = predicted("predict model new.csv --interval 80% --keep-all")
    coverage = table.y.between(table.lower, table.upper).mean()
    widths = table.upper - table.lower
    assert coverage == pytest.approx(0.8, abs=0.035)
    assert widths[table.x > 0.8].mean() > 3 * widths[table.x < 0.2].mean()
    expected = {"level": 0.8, "coverage": coverage, "size": widths.mean()}
    assert summary("evaluate model new.csv --interval 0.8")["interval"] == pytest.approx(expected)


@pytest.mark.parametrize("line", ["--interval model data.csv", "model data.csv --interval --proba"])
def test_sets_are_the_models_at_the_default_level(line):
    output(f"fit {write_table('three')} --target y --model linear -o model")
    table = predicted(f"predict {line}")
    assert (table[["in_set_0", "in_set_10", "in_set_20"]] == rm.load("model").predict_set(FEATURES, 0.9)).all(axis=None)


def test_too_few_rows_give_infinite_intervals_and_say_why():
    output(f"fit {write_table('values', part=slice(30))} --target y --model linear -o model", warns="")
    table = predicted("predict model data.csv --interval 0.99", warns="needs at least 99 held-out rows")
    assert np.isposinf(table.upper).all()


def test_a_conformal_model_has_intervals_and_a_plain_one_is_refused():
    X, y = FEATURES[["big", "small"]], TARGETS["values"]
    model = rm.ConformalRegressor(rm.Ridge()).fit(X, y)
    rm.save(model, "conformal")
    rm.save(model.estimator_, "plain")
    table = predicted(f"predict conformal {write_table('values')} --interval --explain")
    assert_allclose(table[["lower", "upper"]], model.predict_interval(X))
    assert "interval" in refusal("predict plain data.csv --interval")
    assert "between 0 and 1" in refusal("predict conformal data.csv --interval 1")


@pytest.mark.parametrize("space", ["linear", "kernel", "tree"])
@pytest.mark.parametrize("target", TARGETS)
def test_contributions_add_up_to_what_they_explain(space, target):
    output(f"fit {write_table(target)} --target y --model {space} -o model")
    table = predicted(f"predict model data.csv --explain {'' if target == 'values' else '--proba'}")
    explained = [row[row["explains"].replace(" of ", "_")] for _, row in table.iterrows()]
    assert_allclose(table.base_value + table.filter(like="contribution_").sum(axis=1), explained, atol=1e-8)


def test_a_reason_names_the_cell_and_its_effect():
    cells = "".join(
        f"{area},{lift},{2 * area + 50 * (lift == 'yes')}.5\n" for area in range(41) for lift in ("no", "no", "yes")
    )
    output("fit - --target y --model linear --param alpha=0 -o model", f"area,lift,y\n{cells}")
    (row,) = rows("predict model - --explain", "area,lift\n10,yes\n")
    assert row["reasons"] == "lift = yes (+50); area = 10 (-20)"
    found = summary("inspect model")
    assert found["coefficients"] == {"area": [pytest.approx(2)], "lift = yes": [pytest.approx(50)]}
    assert found["references"] == {"lift": "no"}


def test_the_features_of_a_libsvm_file_are_explained_by_index():
    X = np.random.default_rng(0).normal(size=(60, 3))
    dump_svmlight_file(X, 3 * X[:, 1], "data", zero_based=False)
    output("fit data --model linear -o model")
    table = predicted("predict model data --explain --interval")
    assert table.reasons.str.startswith("index 2 = ").mean() > 0.9


def test_an_empty_file_gets_the_header_that_rows_would():
    output(f"fit {write_table('two')} --target y --model linear -o model")
    flags = "--keep-all --proba --interval --explain"
    header = output(f"predict model data.csv {flags}").splitlines()[0]
    assert header.startswith("big,small,colour,y,prediction,")
    assert output(f"predict model - {flags}", "big,small,colour,y\n").splitlines() == [header]


def test_a_kept_column_is_not_lost_to_an_output_of_its_name():
    output(f"fit {write_table('values')} --target y --model linear -o model")
    write_table("values", "new.csv", lower="case")
    assert "two columns named 'lower'" in refusal("predict model new.csv --keep-all --interval")


def test_copies_of_a_row_flatter_neither_the_scores_nor_the_intervals():
    write_noisy("once.csv", 500, seed=0)
    write_noisy("new.csv", 3000, seed=1)
    twice = pd.concat([pd.read_csv("once.csv")] * 2)
    twice.assign(id=[f"R{row}" for row in range(1000)]).to_csv("data.csv", index=False)
    held_out = summary("fit data.csv --target y --model tree --param max_depth=30 -o model")["scores"]
    found = summary("evaluate model new.csv --interval")
    assert held_out["rmse"] == pytest.approx(found["rmse"], rel=0.15)
    assert found["interval"]["coverage"] == pytest.approx(0.9, abs=0.04)
