"""What a program sees of an exported model: names, types, bad rows, and the C file's promises."""

import ctypes
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from exported import check_both, compiled
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime import InferenceSession
from reference import blobs
from sklearn import svm
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin import kernels
from riskmin.export._c import string_literal
from riskmin.export._running import c_compiler

pytestmark = pytest.mark.slow

X, Y = blobs(900, 3, 4, spread=4)
HOSTILE = ["*/ int main; /*", '"; #error \\', "??/\n#include <x>", "%s {0} \x01\x7f9", "漢字"]


def session_of(model, **options):
    return InferenceSession(rm.to_onnx(model, **options).SerializeToString())


def test_the_outputs_are_the_prediction_then_the_probabilities_then_the_scores():
    exported = rm.to_onnx(rm.SVC(probability=True).fit(X[:60], Y[:60]))
    assert [output.name for output in exported.graph.output] == ["prediction", "probabilities", "scores"]
    assert [opset.domain for opset in exported.opset_import] == [""]
    assert {prop.key: prop.value for prop in exported.metadata_props}["classes"] == '["0", "1", "2"]'


@pytest.mark.parametrize("model", [rm.SVC(gamma=5), rm.LogisticRegression(), rm.DecisionTreeClassifier()], ids=repr)
def test_a_batch_may_have_any_number_of_rows(model):
    session = session_of(model.fit(X, Y))
    rows = np.random.default_rng(0).normal(size=(7001, 4))
    for n_rows in 0, 1, 7001:
        assert session.run(None, {"X": rows[:n_rows]})[0].tolist() == model.predict(rows)[:n_rows].tolist()


def test_a_row_that_the_model_refuses_gets_no_class():
    model = rm.SVC().fit(X[:60], Y[:60])
    row = np.array([0, np.nan, 0, 0])
    with pytest.raises(Exception, match="The input has a missing or infinite value"):
        session_of(model).run(None, {"X": row[None]})
    library = compiled(rm.to_c(model))
    scores = np.zeros(3)
    library.model_scores(ctypes.c_void_p(row.ctypes.data), ctypes.c_void_p(scores.ctypes.data))
    assert library.model_predict(ctypes.c_void_p(row.ctypes.data)) == -1
    assert np.isnan(scores).all()


def test_names_labels_and_categories_stay_text():
    table = pd.DataFrame({HOSTILE[0]: HOSTILE * 8, HOSTILE[2]: np.arange(40.0) % 7})
    model = rm.TableClassifier(rm.LogisticRegression(), cv=False).fit(table, np.roll(HOSTILE * 8, 1))
    check_both(model, table)
    library = compiled(rm.to_c(model))
    library.model_class_name.restype = library.model_column_name.restype = ctypes.c_char_p
    assert [library.model_class_name(ctypes.c_long(k)).decode() for k in range(5)] == model.classes_.tolist()
    assert library.model_column_name(ctypes.c_long(1)).decode() == HOSTILE[2]
    assert library.model_column_name(ctypes.c_long(2)) is None


@settings(max_examples=200)
@given(st.text())
def test_a_string_literal_has_nothing_but_plain_characters_and_octal_escapes(text):
    literal = string_literal(text)
    assert re.fullmatch(r'"([ !#->@-\[\]-~]|\\[0-3][0-7][0-7])*"', literal)
    assert literal[1:-1].encode().decode("unicode_escape").encode("latin-1") == text.encode()


def test_a_number_that_is_no_code_is_an_unseen_category():
    table = pd.DataFrame({"town": list("abc") * 9})
    model = rm.DecisionTreeRegressor().fit(table, np.arange(27.0) % 3)
    library = compiled(rm.to_c(model))
    library.model_predict.restype = ctypes.c_double
    found = [library.model_predict(ctypes.byref(ctypes.c_double(code))) for code in (3, 1e18, -1e18)]
    assert found == [model.predict(pd.DataFrame({"town": ["new"]}))[0]] * 3


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_two_models_link_into_one_program_that_needs_only_the_maths_library(tmp_path, level):
    if c_compiler() is None:
        pytest.skip("there is no C compiler")
    kind = rm.TableClassifier(rm.SVC(probability=True), cv=False).fit(pd.DataFrame({"c": list("ab") * 30}), Y[:60])
    size = rm.AdaptiveKernelRegressor().fit(X[:60, :1], X[:60, 0] ** 2)
    sources = [rm.to_c(kind, prefix="kind"), rm.to_c(size, prefix="size")]
    assert {line for source in sources for line in source.splitlines() if "#include" in line} == {"#include <math.h>"}
    main = '#include <stdio.h>\nint main(void) { double x = kind_category(0, "b");\n'
    main += 'printf("%d %.17g", kind_predict(&x), size_predict(&x)); return 0; }\n'
    (tmp_path / "main.c").write_text("".join([*sources, main]))
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wvla", level]
    subprocess.run([*c_compiler(), *flags, "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    position, value = subprocess.check_output([tmp_path / "main"]).split()
    assert kind.classes_[int(position)] == kind.predict({"c": "b"})[0]
    assert float(value) == pytest.approx(size.predict([[1]])[0], abs=1e-9)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (svm.SVC(), Y, "SVC cannot be exported: it is not one of riskmin's"),
        (make_pipeline(PCA(2), rm.SVC()), Y, "step PCA"),
        (rm.TableClassifier(svm.SVC(), cv=False), Y, "SVC cannot be exported"),
        (rm.SVC(kernel=kernels.Matern(nu=1)), Y, "Matern.*Bessel"),
        (rm.SVC(kernel=kernels.Linear().after(np.tanh)), Y, r"after\(tanh\)"),
        (rm.DecisionTreeClassifier(), np.column_stack([Y, Y]), "several sets of classes"),
        (rm.RidgeClassifier(), np.eye(3, dtype=int)[Y], "several labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_has_no_exported_form_is_refused_by_name(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        rm.to_c(model.fit(X[:40], y[:40]))


def test_bad_arguments():
    with pytest.raises(NotFittedError):
        rm.to_onnx(rm.SVC())
    model = rm.Ridge().fit(X, Y)
    with pytest.raises(ValueError, match="dtype must be"):
        rm.to_onnx(model, dtype=np.float16)
    for prefix in "", "1st", "a b", "a\n", "é":
        with pytest.raises(ValueError, match="prefix must be"):
            rm.to_c(model, prefix=prefix)


def test_a_row_whose_scores_overflow_gets_no_class():
    model = rm.GaussianBayesClassifier("full").fit(X, Y)
    row = X[:1] * 1e200
    with pytest.raises(Exception, match="The scores overflow"):
        session_of(model).run(None, {"X": row})
    assert compiled(rm.to_c(model)).model_predict(ctypes.c_void_p(row.ctypes.data)) == -1


def test_in_float32_a_value_at_a_threshold_goes_left():
    model = rm.DecisionTreeClassifier().fit([[0.0], [0.2]], [0, 1])
    assert session_of(model, dtype=np.float32).run(None, {"X": np.float32([[0.1]])})[0].tolist() == [0]
