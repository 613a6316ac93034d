"""Checking both exported forms of a model against its own predictions."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riskmin as rm
from riskmin.export._models import graph_of
from riskmin.export._running import c_compiler, cells_of, load_c, run_c, run_onnx, run_original


def compiled(source):
    if c_compiler() is None:
        pytest.skip("there is no C compiler")
    return load_c(source, [*c_compiler(), "-pedantic"])


def assert_agree(found, expected, tolerance=1e-9):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if values.dtype.kind == "f":
            assert_allclose(found[name].reshape(values.shape), values, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(found[name], values)


def check_onnx(model, X, **options):
    graph = graph_of(model, unix_time=options.get("unix_time", False))
    exported = rm.to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    found, expected = run_onnx(exported.SerializeToString(), graph, cells_of(graph, X)), original(model, X)
    assert {name: own.shape for name, own in found.items()} == {name: own.shape for name, own in expected.items()}
    assert_agree(found, expected, 1e-3 if options.get("dtype") == np.float32 else 1e-9)


def check_c(model, X, **options):
    graph = graph_of(model, unix_time=options.get("unix_time", False))
    found = run_c(compiled(rm.to_c(model, **options)), "model", graph, cells_of(graph, X))
    assert_agree(found, original(model, X))


def original(model, X):
    expected = run_original(model, graph_of(model, unix_time=True), X)
    assert ("probabilities" in expected, "scores" in expected) == (
        hasattr(model, "predict_proba"),
        hasattr(model, "decision_function"),
    )
    return expected


def check_both(model, X, **options):
    check_onnx(model, X, **options)
    check_c(model, X, **options)
