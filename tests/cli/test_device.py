"""`--device`, on `riskmin fit` and `riskmin svm-train`."""

import sys

import numpy as np
import pytest
from commands import output, predictions, refusal, summary

import riskmin
from riskmin._runtime.cuda import gpu
from riskmin._spaces.gram.cuda.evaluator import CudaEvaluator


@pytest.fixture
def files(folder):
    X = np.random.default_rng(0).normal(size=(150, 2))
    rows = [(a, b, a * b) for a, b in X]
    folder("d.csv", "a,b,y\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    folder("d.svm", "".join("{2} 1:{0} 2:{1}\n".format(*row) for row in rows))


@pytest.fixture
def gpu_solves(monkeypatch):
    solves = []
    resident = CudaEvaluator.resident
    monkeypatch.setattr(CudaEvaluator, "resident", lambda self: solves.append(self) or resident(self))
    monkeypatch.setattr("riskmin._solvers.kernel.rounds.SMALL_PROBLEM", 100)
    return solves


@pytest.mark.parametrize("line", ["fit missing.csv --device cuda", "svm-train --device cuda missing.svm"])
def test_a_missing_gpu_is_reported_before_any_reading(folder, monkeypatch, line):
    folder("missing.csv", "")
    folder("missing.svm", "")
    monkeypatch.setattr(gpu, "_first_gpu", gpu._first_gpu.__wrapped__)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "needs CuPy" in refusal(line)


def test_an_unknown_device_is_refused(files):
    assert "--device needs cpu or cuda, not 'gpu'" in refusal("svm-train --device gpu d.svm")


def test_fit_gives_the_same_model_on_a_gpu(any_gpu, gpu_solves, files):
    for device in ("cpu", "cuda"):
        assert not gpu_solves
        result = summary(f"fit d.csv --target y --model kernel --test d.csv --device {device} -o {device}", warns="")
        assert result["certificate"]["converged"]
    assert gpu_solves
    assert riskmin.load("cuda").estimator_.device == "cuda"
    np.testing.assert_allclose(predictions("predict cuda d.csv"), predictions("predict cpu d.csv"), atol=0.01)


def test_svm_train_gives_the_same_model_on_a_gpu(any_gpu, gpu_solves, files):
    for device in ("cpu", "cuda"):
        assert not gpu_solves
        output(f"svm-train -s 3 --device {device} d.svm {device}")
        output(f"svm-predict d.svm {device} {device}.out")
    assert gpu_solves
    np.testing.assert_allclose(np.loadtxt("cuda.out"), np.loadtxt("cpu.out"), atol=0.01)


def test_a_model_with_no_gpu_form_says_so(any_gpu, files):
    output("fit d.csv --target y --model tree --device cuda", warns="The tree model is fitted on the CPU")
