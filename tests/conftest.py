"""Fixtures for the tests of `device="cuda"`."""

import functools
import shutil
import sys

import cuda_emulator
import pytest

from riskmin._runtime.cuda import Gpu, gpu, open_device
from riskmin._solvers.kernel import decomposition
from riskmin._solvers.kernel.cuda import pools, rounds
from riskmin._spaces.gram import binding


@pytest.fixture
def real_gpu():
    try:
        return open_device("cuda")
    except ValueError as error:
        pytest.skip(str(error))


@functools.cache
def _emulated_gpu():
    return Gpu(cuda_emulator, cuda_emulator.PROPERTIES)


@pytest.fixture
def emulated_gpu(monkeypatch):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("The emulator of a GPU needs Linux and g++.")
    monkeypatch.setattr(gpu, "_first_gpu", _emulated_gpu)
    monkeypatch.setattr(binding, "open_device_if_present", open_device)
    return _emulated_gpu()


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.gpu), pytest.param("emulated", marks=pytest.mark.slow)])
def any_gpu(request, monkeypatch):
    """A real GPU, and then the emulator. Even small problems are sent to it, in small working sets."""
    monkeypatch.setattr(binding, "_MIN_GPU_POINTS", 100)
    monkeypatch.setattr(decomposition, "_MAX_FULL_SMO", 0)
    monkeypatch.setattr(decomposition, "column_capacity", lambda gram: 0)
    monkeypatch.setattr(pools, "_MIN_SIZE", 100)
    monkeypatch.setattr(rounds, "SLOTS", 128)
    return request.getfixturevalue(f"{request.param}_gpu")
