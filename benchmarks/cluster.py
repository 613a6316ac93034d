"""Distributed fits: rows past the workers' memory, two workers against one, and the exact SVC's rounds."""

import contextlib
import logging
import resource
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait
from sklearn.base import clone, is_classifier

import riskmin as rm
from benchmarks.workloads import _arrays
from riskmin.distributed import fit

JOBS = ["parquet", "two-workers", "skin-rounds"]
WIDTH, FILES, ROWS_A_FILE = 50, 160, 125_000
MODELS = {
    "least squares": rm.LinearRegression(),
    "logistic regression": rm.LogisticRegression(),
    "SVM on 300 landmarks": rm.ERMClassifier(landmarks=300),
}


class Traffic(logging.Handler):
    """Sums what riskmin logs of its rounds."""

    rounds = sent = returned = 0

    def emit(self, record):
        self.rounds += "round" in record.args
        self.sent += record.args["sent"]
        self.returned += record.args["returned"]

    def __str__(self):
        return f"{self.rounds} | {self.sent / 1e6:.2f} | {self.returned / 1e6:.1f}"


def timed_fit(model, X, y):
    logger, traffic = logging.getLogger("riskmin.distributed"), Traffic()
    logger.setLevel(logging.INFO)
    logger.addHandler(traffic)
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best point lies on the edge")
        model = fit(clone(model), X, y)
    logger.removeHandler(traffic)
    assert isinstance(model, rm.SearchCV) or model.certificate_.converged
    return model, time.perf_counter() - start, traffic


def timed_passes(X):
    """Work that divides perfectly, which shows what ratio the machine and Dask allow."""
    start = time.perf_counter()
    for scale in range(1, 6):
        da.sin(scale * X).sum().compute()
    return None, time.perf_counter() - start, " | | "


@contextlib.contextmanager
def workers(count, memory="auto"):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, memory_limit=memory, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


def rows(seed, count):
    """Features near a subspace of six dimensions, a noisy curved target, and its sign."""
    random = np.random.default_rng([1, seed])
    factors = random.normal(size=(count, 6))
    X = factors @ np.random.default_rng(0).normal(size=(6, WIDTH)) + 0.3 * random.normal(size=(count, WIDTH))
    value = factors[:, 0] + np.sin(2 * factors[:, 1]) + factors[:, 2] * factors[:, 3] + 0.5 * random.normal(size=count)
    return X, value, (value > 0).astype(np.int8)


def write_files(folder):
    for number in range(FILES):
        X, value, label = rows(number, ROWS_A_FILE)
        frame = pd.DataFrame(X, columns=[f"x{k}" for k in range(WIDTH)]).assign(value=value, label=label)
        frame.to_parquet(folder / f"part-{number:03}.parquet", compression=None, use_dictionary=False)


def peak_memory():
    """In bytes, on Linux."""
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def plain_reading(frame):
    """The seconds that Dask takes to load every partition, and do nothing with it."""
    start = time.perf_counter()
    dask.compute(*map(dask.delayed(len), frame.to_delayed(optimize_graph=False)))
    return time.perf_counter() - start


def on_parquet(folder):
    size = sum(path.stat().st_size for path in folder.iterdir())
    print(f"\n{FILES * ROWS_A_FILE:,} rows, {size / 1e9:.1f} GB of Parquet; two workers of one thread and 1.5 GB\n")
    print("| model | seconds | over one plain reading | rounds | MB sent | MB returned | peak of a worker, GB | gap |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, model in MODELS.items():
        with workers(2, "1.5GB") as client:
            frame, before = dd.read_parquet(folder), set(client.nthreads())
            reading = min(plain_reading(frame) for _ in range(2))
            y = frame["label" if is_classifier(model) else "value"]
            model, seconds, traffic = timed_fit(model, frame.drop(columns=["label", "value"]), y)
            assert set(client.nthreads()) == before, "a worker was restarted"
            peak, gap = max(client.run(peak_memory).values()) / 1e9, model.certificate_.gap
        figures = f"{seconds:.0f} | {seconds / reading:.1f} | {traffic} | {peak:.2f}"
        print(f"| {name} | {figures} | {'' if gap is None else f'{gap:.0e}'} |", flush=True)


def two_against_one(data, turns):
    X, value, label = rows(0, 4_000_000)
    grid = {"C": [1, 10], "gamma": [0.03, 0.1]}
    jobs = {"Dask alone: five passes of sines": (None, X[:1_000_000], value[:1_000_000])}
    jobs |= {name: (model, X, label if is_classifier(model) else value) for name, model in MODELS.items()}
    jobs["SVM on 300 landmarks"] = MODELS["SVM on 300 landmarks"], X[:2_000_000], label[:2_000_000]
    jobs["SVC, 26 classes (letter)"] = rm.SVC(C=10), *standardised(data, "letter")
    jobs["SearchCV, 20 fits (magic)"] = rm.SearchCV(rm.SVC(), grid, refit=False), *standardised(data, "magic")
    print("\n| model | rows | one worker, s | two, s | ratio | in single turns | rounds | MB sent | MB returned |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, (model, X, y) in jobs.items():
        times = {1: [], 2: []}
        with workers(1, "8GB") as one, workers(2, "8GB") as two:
            held = {1: (X, y), 2: (X, y)}
            if not isinstance(model, rm.SearchCV):
                held = {count: persisted(client, X, y) for count, client in ((1, one), (2, two))}
            for turn in range(turns + 1):  # the first compiles, for which some rows are enough
                for count, client in ((1, one), (2, two)):
                    given = held[count] if turn else [each[:20_000] for each in held[count]]
                    with client.as_current():
                        _, seconds, traffic = timed_passes(given[0]) if model is None else timed_fit(model, *given)
                    times[count].append(seconds)
        first, second = (statistics.median(each[1:]) for each in times.values())
        ratios = sorted(np.divide(times[1][1:], times[2][1:]))
        ratio = f"{first / second:.2f} | {ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"| {name} | {len(y):,} | {first:.1f} | {second:.1f} | {ratio} | {traffic} |", flush=True)


def persisted(client, X, y, blocks=16):
    """Dealt evenly among the workers."""
    addresses, found = list(client.nthreads()), []
    for values in (X, y):
        parts = np.array_split(values, blocks if len(y) > 10**5 else 2)
        futures = [client.scatter(part, [addresses[k % len(addresses)]], hash=False) for k, part in enumerate(parts)]
        wait(futures)
        found.append(
            da.concatenate([da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)])
        )
    return found


def standardised(data, name):
    X, y = _arrays(data, name)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def on_skin(data):
    X, y = standardised(data, "skin")
    print(f"\nskin, {len(y):,} rows sorted by class, in 8 blocks on two workers\n")
    print("| model | rounds | MB sent | MB returned | support vectors | objective over one machine's | time over it |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    with workers(2) as client:
        held = [client.persist(da.from_array(each, (-(-len(y) // 8), *each.shape[1:]))) for each in (X, y)]
        for model in (rm.SVC(), rm.SVC(C=100), rm.SVC(C=10, gamma=10)):
            for _ in range(2):
                start = time.perf_counter()
                alone, own = clone(model).fit(X, y), time.perf_counter() - start
                found, seconds, traffic = timed_fit(model, *held)
            ratio = found.certificate_.objective / alone.certificate_.objective
            print(
                f"| `{model}` | {traffic} | {len(found.support_):,} | {ratio:.5f} | {seconds / own:.1f} |", flush=True
            )


def report(jobs, data, turns):
    if "parquet" in jobs:
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder))
            on_parquet(Path(folder))
    if "two-workers" in jobs:
        two_against_one(data, turns)
    if "skin-rounds" in jobs:
        on_skin(data)
