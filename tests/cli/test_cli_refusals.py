"""Mistaken flags and arguments get one clear message, and change no file."""

import contextlib
import re
from pathlib import Path

import pytest
from commands import output, refusal
from sample_table import write_table

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(scope="module")
def model_bytes(tmp_path_factory):
    """A model that gives no probabilities."""
    with contextlib.chdir(tmp_path_factory.mktemp("model")):
        output(f"fit {write_table('two')} --target y --model linear --loss hinge -o model")
        return Path("model").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit data.csv", "--target. It has 'big'"),
        ("fit data.csv --target y --ignore y", "a column of its own"),
        ("fit data.csv --target y --weight small", r"line \d+: the weight, 'small', is negative"),
        ("fit data.csv --target y --weight colour", "line 2: column 'colour' should hold numbers"),
        ("fit data.csv --target y --weight big --counts big", "only one"),
        ("fit data.csv --target y --time colour", "--time needs numbers or dates"),
        ("fit data.csv --target y --task regression", "line 2: column 'y' should hold numbers"),
        ("fit data.csv --target y --tune --param C=-1,1", "'C' parameter"),
        ("fit data.csv --target y --param kernel=precomputed", "one of rbf"),
        ("fit data.csv --target y --balanced --param class_weight=none", "--balanced sets"),
        ("fit data.csv --target big --loss pinball --tune --param quantile=0.1,0.9", "takes one value"),
        ("predict model data.csv -o out.parquet", "xlsx"),
        ("predict data.svm data.svm", "svm-predict"),
        ("fit data.csv --target y --log-target", "is for regression"),
        ("fit data.csv --target y --metric rmse", "one of accuracy"),
        ("fit data.csv --target y --loss huber", "takes --loss hinge"),
        ("fit data.csv --target y --param c=1", "Did you mean C"),
        ("fit data.csv --target y --param C=-1", "'C' parameter"),
        ("fit data.csv --target y --param C", "NAME=VALUE"),
        ("fit data.csv --target y --param C=1,2", "only --tune"),
        ("fit data.csv --target y --type big=money", "--type takes number"),
        ("fit data.csv --target y -o data.csv", "would be overwritten"),
        ("fit data.csv --target y -o .", "is a folder"),
        ("fit data.csv --target y -o a --report a", "another output"),
        ("fit data.csv --target small --log-target", r"line \d+: --log-target needs a target above 0"),
        ("fit data.csv --target small --task classification", "too many for classes"),
        ("fit data.csv --target big --balanced", "is for classification"),
        ("fit data.csv --target big --model bayes", "is for classification"),
        ("fit model --target y", "a model, where data should be"),
        ("predict data.csv model", "not a riskmin model"),
        ("predict absent data.csv", "absent: No such file"),
        ("predict model data.csv --proba", "--loss logistic"),
        ("predict model data.csv --keep nothing", "no column 'nothing'"),
        ("predict model narrow.csv", "no column 'small', which the model needs"),
        ("predict model data.svm", "the model takes a table"),
        ("evaluate model data.csv --target colour", "the model's classes are 'rare', 'usual'"),
        ("fit data.svm --weight w", "has no column 'w'"),
    ],
)
def test_refusals(folder, model_bytes, line, cause):
    folder("narrow.csv", "big,colour\n1,red\n")
    folder("data.svm", "1 1:1\n2 1:2\n")
    folder("model", model_bytes)
    write_table("two")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(cause, refusal(line))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_path_is_not_reworded(folder):
    assert "data/sample_weight.csv" in refusal("fit data/sample_weight.csv --target y")
    assert "sample_weight.csv" in refusal("fit sample_weight.csv --target y")
