"""The workloads that speeds are stated on.

Features are float64, and standardised on the training rows unless a loader says otherwise. The
Fashion-MNIST workloads read the files of Debian's dataset-fashion-mnist package.
"""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

FASHION = Path("/usr/share/datasets/fashion-mnist")


class Workload(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    estimator: str
    params: dict[str, Any]


def split(X: np.ndarray, y: np.ndarray, n_train: int, n_test: int = 4000) -> tuple[np.ndarray, ...]:
    """Shuffle, cut into training and test rows, and standardise."""
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:n_train], order[n_train : n_train + n_test]
    X = np.asarray(X, dtype=float)
    spread = X[train].std(axis=0)
    X = (X - X[train].mean(axis=0)) / np.where(spread > 0, spread, 1)
    return X[train], y[train], X[test], y[test]


def _arrays(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(data / f"{name}.npz") as file:
        return file["X"], file["y"]


def classify(data: Path, name: str, n_train: int, **params: Any) -> Workload:
    return Workload(*split(*_arrays(data, name), n_train), "SVC", params)


def _adult(data: Path) -> Workload:
    """Numbers standardised, categories as 0/1 columns, the customary split."""
    table = pd.read_csv(data / "adult.csv.gz")
    train = (table.pop("split") == "train").to_numpy()
    y = table.pop("income").to_numpy(dtype=str)
    numbers = table.select_dtypes("number").columns
    table[numbers] = (table[numbers] - table[numbers][train].mean()) / table[numbers][train].std()
    X = np.ascontiguousarray(pd.get_dummies(table).to_numpy(dtype=float))
    return Workload(X[train], y[train], X[~train][:4000], y[~train][:4000], "SVC", {"C": 1.0})


def _fashion(n_train: int) -> Workload:
    """Pixels divided by 255."""

    def read(name: str, offset: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=offset)

    X, X_test = (read(f"{p}-images-idx3-ubyte.gz", 16).reshape(-1, 784) for p in ("train", "t10k"))
    y, y_test = (read(f"{p}-labels-idx1-ubyte.gz", 8) for p in ("train", "t10k"))
    return Workload(X[:n_train] / 255, y[:n_train], X_test[:4000] / 255, y_test[:4000], "SVC", {"C": 10.0})


def _california(data: Path) -> Workload:
    X, y = _arrays(data, "california_housing")
    return Workload(*split(X, y / 1e5, 16000), "SVR", {"C": 10.0, "epsilon": 0.1})


def _reuters(data: Path) -> Workload:
    """Sparse tf-idf rows."""
    table = pd.read_csv(data / "reuters_r8.csv.gz", keep_default_na=False)
    train, test = (table[table["split"] == part] for part in ("train", "test"))
    words = TfidfVectorizer().fit(train["text"])
    X, X_test = (words.transform(part["text"]) for part in (train, test))
    y, y_test = (part["label"].to_numpy(dtype=str) for part in (train, test))
    return Workload(X, y, X_test, y_test, "SVC", {"C": 10.0})


def all_flights(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Every flight, with its delay on arrival as the target."""
    with np.load(data / "flights.npz") as file:
        return split(file["X"], file["arr_delay"].astype(float), len(file["y"]))[:2]


def tall(count: int = 1_000_000, width: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal features, and a target that is linear in them but for as much noise."""
    random = np.random.default_rng(0)
    X = random.normal(size=(count, width))
    return X, X @ random.normal(size=width) / np.sqrt(width) + random.normal(size=count)


def twisted(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Six standard normal features, and two classes that overlap along a curved boundary."""
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 6))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + random.normal(size=count) / 2 > 0.8


def overlapping(count: int, width: int = 128) -> tuple[np.ndarray, np.ndarray]:
    """Two standard normal classes whose means are two deviations apart, so that the Bayes error is 16%."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=count)
    X = random.standard_normal((count, width))
    X += 2 / np.sqrt(width) * y[:, None]
    return X, y


def embeddings(random: np.random.Generator, n_classes: int = 0, width: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """12,000 unit vectors with a decaying spectrum, in overlapping classes, like those of a text or image encoder.

    The number of classes and the width are drawn, unless they are given.
    """
    n_classes = n_classes or random.integers(20, 151)
    width = width or random.choice([128, 384, 768])
    y = random.integers(n_classes, size=12_000)
    X = 0.6 * random.normal(size=(n_classes, width))[y] + random.normal(size=(len(y), width))
    X = X / np.sqrt(np.arange(4, width + 4)) @ np.linalg.qr(random.normal(size=(width, width)))[0]
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def _thousand_classes(_: Path) -> Workload:
    X, y = embeddings(np.random.default_rng(0), 1000, 128)
    return Workload(X[:10_000], y[:10_000], X[10_000:], y[10_000:], "SVC", {})


WORKLOADS: dict[str, Callable[[Path], Workload]] = {
    "adult": _adult,
    "magic": lambda data: classify(data, "magic", 15000, C=10.0),
    "magic-hard": lambda data: classify(data, "magic", 15000, C=1000.0),
    "letter": lambda data: classify(data, "letter", 16000, C=10.0),
    "covertype": lambda data: classify(data, "covertype_sample", 40000, C=10.0),
    "flights": lambda data: classify(data, "flights", 60000, C=1.0),
    "fashion": lambda _: _fashion(20000),
    "california": _california,
    "reuters": _reuters,
}

LARGE: dict[str, Callable[[Path], Workload]] = {
    "fashion-full": lambda _: _fashion(60000),
    "flights-full": lambda data: classify(data, "flights", 320000, C=1.0),
}

OTHERS: dict[str, Callable[[Path], Workload]] = {
    "1000-classes": _thousand_classes,
    "heart": lambda data: classify(data, "heart_scale", 200, C=1.0),
    "spam": lambda data: classify(data, "spam", 3500, C=10.0),
}


def load(name: str, data: Path) -> Workload:
    return (WORKLOADS | LARGE | OTHERS)[name](data)
