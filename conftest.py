import gc
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# A shell starts a background job with Ctrl-C ignored, and the tests that send one would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# At its usual pace, the garbage collector takes a fifteenth of the tests' time.
gc.set_threshold(10_000)

DATA = Path(os.environ.get("RISKMIN_DATA", Path(__file__).parents[1] / "shared" / "data"))


def pytest_collection_finish():
    """Spare the garbage collector the modules and the tests, which last until the end."""
    gc.freeze()


@pytest.fixture
def data_file():
    """The path of a public data set, or a skip."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in the data folder; set RISKMIN_DATA to run this test")
        return DATA / name

    return find


@pytest.fixture
def dataset(data_file):
    def load(name):
        with np.load(data_file(f"{name}.npz")) as file:
            return {key: file[key].astype(float) if key.startswith("X") else file[key] for key in file}

    return load


@pytest.fixture(autouse=True)
def _folder_of_the_online_page(request):
    """That page reads a public data set from the working folder."""
    if request.node.name == "online.md":
        path = request.getfixturevalue("data_file")("melbourne_temperature.csv")
        request.getfixturevalue("monkeypatch").chdir(path.parent)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, and a function that writes text or bytes there."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write
