"""predict, evaluate and inspect, on models from fit and from Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import output, predictions, rows, summary
from model_zoo import FIXTURES
from sample_table import FEATURES, TARGETS, write_table
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.slow
def test_predict_keeps_every_row_in_order(folder):
    output(f"fit {write_table('three')} --target y -o model")
    folder("new", 'Colour,ref,small,BIG\nred,007,0.02,7e4\nmauve,=1+1,?,5e4\n?,-5,?,?\nblue,"a;b",-0.02,3e4\n')
    found = rows("predict model new --proba --keep REF", warns="new, lines 2 to 5: .*unseen category \\('mauve'\\)")
    assert list(found[0]) == ["ref", "prediction", "probability_0", "probability_10", "probability_20"]
    assert [(row["ref"], row["prediction"]) for row in found] == [
        ("007", "20"),
        ("'=1+1", "10"),
        ("-5", "10"),
        ("a;b", "0"),
    ]
    proba = np.array([list(row.values())[2:] for row in found], float)
    assert proba.argmax(axis=1).tolist() == [2, 1, 1, 0]
    assert proba.sum(axis=1) == pytest.approx(1)
    assert output("predict model -", "big,small,colour\n") == "prediction\n"


def test_no_label_or_name_becomes_a_formula(folder):
    labels = ["=cmd()", "@SUM(1)", "+1+1", "-", "-2"]
    folder("data", "=x,y\n" + "".join(f"{k % 5}.0{k},{labels[k % 5]}\n" for k in range(50)))
    output("fit data --target y --model tree -o model")
    found = rows("predict model data --keep =x")
    assert list(found[0]) == ["'=x", "prediction"]
    assert [row["prediction"] for row in found[:5]] == ["'=cmd()", "'@SUM(1)", "'+1+1", "-", "-2"]


def test_labels_in_another_spelling_or_unknown(folder):
    output(f"fit {write_table('two')} --target y -o model")
    text = Path("data.csv").read_text()
    accuracy = summary("evaluate model data.csv")["accuracy"]
    assert summary("evaluate model -", text.replace("rare", "RARE."))["accuracy"] == accuracy
    other = folder("other", text.replace("rare", "new"))
    found = summary("evaluate model other", warns="rows have 'new'. Those count as errors")
    assert found["accuracy"] <= np.mean(TARGETS["two"] == "usual")
    assert summary(f"fit data.csv --target y --test {other}", warns="'new'")["scores"] == pytest.approx(
        {name: found[name] for name in ("accuracy", "balanced_accuracy", "auc", "log_loss")}
    )


def test_models_from_python():
    numbers = FEATURES[["big", "small"]]
    y = pd.Series(TARGETS["values"], name="y")
    dump_svmlight_file(numbers, y, "data.svm", zero_based=False)
    write_table("values")
    for model, X, line in [
        (rm.SearchCV(rm.TableRegressor(rm.Ridge()), {"estimator__alpha": [1, 9]}), FEATURES, "data.csv"),
        (make_pipeline(StandardScaler(), rm.Ridge()), numbers, "data.csv"),
        (rm.Ridge(), numbers.to_numpy(), "data.csv --keep y --keep colour"),
        (rm.TableRegressor(), load_svmlight_file("data.svm")[0], "data.svm"),
    ]:
        rm.save(model.fit(X, y), "model")
        assert predictions(f"predict model {line}") == pytest.approx(model.predict(X))
    assert summary("evaluate model data.svm")["r2"] == pytest.approx(model.score(X, y))


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.riskmin")), ids=lambda path: path.stem)
def test_any_saved_model_can_be_inspected(path):
    assert summary(f"inspect {path}")["estimator"].partition("(")[0] in output(f"inspect {path}")


def test_inspect_shows_rules_and_coefficients(folder):
    folder("data", "x,y\n" + "".join(f"{k}.5,{3 * k}.25\n" for k in range(20)))
    output("fit data --target y --model tree --param max_depth=1 -o model")
    assert "x <= 10" in output("inspect model")
    output("fit data --target y --model linear --param alpha=0 -o model")
    assert summary("inspect model")["coefficients"] == {"x": [pytest.approx(3)]}


def test_inspect_shows_a_penalty_that_was_chosen(folder):
    rm.save(rm.RidgeCV([0.25, 9]).fit([[0], [1], [2], [3]], [0, 1, 2, 3]), "model")
    assert "alpha = 0.25, by cross-validation" in output("inspect model")


def test_inspecting_a_pipeline_and_a_search_that_was_not_refitted():
    X = pd.DataFrame({"age": [20, 50, 30, 60], "height": [1, 2, 2, 3]})
    y = [0, 1, 0, 1]
    rm.save(make_pipeline(StandardScaler(), rm.Ridge()).fit(X, y), "pipeline")
    found = summary("inspect pipeline")
    assert list(found["coefficients"]) == ["age", "height"]
    assert found["columns"][0]["treatment"] == "through the pipeline"
    rm.save(rm.SearchCV(rm.LinearSVC(), {"C": [1]}, cv=2, refit=False).fit(X, y), "search")
    assert "SearchCV" in output("inspect search")
