"""The command line, as whole processes. It needs LIBSVM's programs, and Linux."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import riskmin
from benchmarks.contestants import print_header, print_row
from benchmarks.wheel import installed_wheel
from benchmarks.workloads import load

RISKMIN = [sys.executable, "-m", "riskmin"]
# A child's peak starts at its parent's, so a small process in between measures it.
_MEASURING = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)"
)
_WITH_PANDAS = (
    "import sys, pandas, riskmin; model, data, out = sys.argv[1:]; "
    "pandas.DataFrame({'prediction': riskmin.load(model).predict(pandas.read_csv(data))}).to_csv(out, index=False)"
)


class Run(NamedTuple):
    text: str
    seconds: float
    megabytes: float


def run(*words: object) -> Run:
    line = [sys.executable, "-c", _MEASURING, *map(str, words)]
    text, _, last = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout[:-1].rpartition("\n")
    return Run(text, *map(float, last.split()))


def libsvm(data: Path, folder: Path, turns: int) -> None:
    print_header(
        "LIBSVM's programs, in seconds", "workload", "program", "riskmin", "LIBSVM", "ratio", "test rows right"
    )
    train, test, out = (folder / name for name in ("train", "test", "out"))
    for name in ("adult", "magic", "spam", "svmguide1"):
        if name == "svmguide1":  # as it is published, with no scaling
            C = 1
            shutil.copyfile(data / "libsvm" / name, train)
            shutil.copyfile(data / "libsvm" / f"{name}.t", test)
        else:
            workload = load(name, data)
            C = workload.params["C"]
            classes = np.unique(workload.y)
            dump_svmlight_file(workload.X, classes.searchsorted(workload.y), str(train), zero_based=False)
            dump_svmlight_file(workload.X_test, classes.searchsorted(workload.y_test), str(test), zero_based=False)
        jobs = [("svm-train", ["-c", C, train], []), ("svm-predict", [test], [out])]
        for program, before, after in jobs:
            start = [program, *before]
            lines = [[*RISKMIN, *start, folder / "ours", *after], [*start, folder / "theirs", *after]]
            runs = list(zip(*([run(*line) for line in lines] for _ in range(turns)), strict=True))
            ours, theirs = (median(each.seconds for each in own) for own in runs)
            right = " and ".join(own[0].text.split()[2] for own in runs) if program == "svm-predict" else ""
            print_row(name, program, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", right)


def tuned(data: Path, folder: Path, turns: int) -> None:
    print_header("fit --tune", "data", "score", "seconds", "MB", "one untuned scikit-learn fit", "ratio")
    adult, model = pd.read_csv(data / "adult.csv.gz"), folder / "model"
    for part in ("train", "test"):
        adult[adult["split"] == part].to_csv(folder / part, index=False)
    for name, train, target, test, metric in (
        ("adult", folder / "train", "income", folder / "test", "accuracy"),
        ("diamonds", data / "diamonds.csv.gz", "price", None, "r2"),
        ("svmguide1", data / "libsvm/svmguide1", "label", data / "libsvm/svmguide1.t", "accuracy"),
    ):
        runs = [
            run(*RISKMIN, "fit", train, "--target", target, "--model", "kernel", "--tune", "--json", "-o", model)
            for _ in range(turns)
        ]
        found = json.loads(run(*RISKMIN, "evaluate", model, test, "--json").text if test else runs[0].text)
        X, y = load_svmlight_file(train) if target == "label" else ((table := pd.read_csv(train)), table[target])
        peer, y = (svm.SVC, y) if test else (svm.SVR, (y - y.mean()) / y.std())
        X, start = riskmin.load(model).prepare(X), time.perf_counter()
        peer(cache_size=2000).fit(X, y)
        theirs, ours = time.perf_counter() - start, median(each.seconds for each in runs)
        score, size = found.get("scores", found)[metric], runs[0].megabytes
        print_row(name, f"{score:.4f}", f"{ours:.1f}", f"{size:.0f}", f"{theirs:.2f}", f"{theirs / ours:.2g}")


def reading(data: Path, folder: Path, turns: int) -> None:
    print_header("predict", "rows x columns", "file, MB", "seconds", "MB", "with pandas, seconds", "MB", "ratio")
    diamonds, random = pd.read_csv(data / "diamonds.csv.gz"), np.random.default_rng(0)
    train, file, model, out = (folder / name for name in ("train", "file", "model", "out"))
    jobs = [(diamonds, copies) for copies in (20, 80)]
    jobs += [(pd.DataFrame(random.normal(size=(50, n)).round(4)).rename(columns={0: "price"}), 4) for n in (2000, 8000)]
    for table, copies in jobs:
        table.to_csv(train, index=False)
        header, _, body = train.read_text().partition("\n")
        file.write_text(f"{header}\n{body * copies}")
        run(
            *RISKMIN,
            "fit",
            train,
            "--target",
            "price",
            "--model",
            "linear",
            "--test",
            shutil.copy(train, out),
            "-o",
            model,
        )
        lines = [[*RISKMIN, "predict", model, file, "-o", out], [sys.executable, "-c", _WITH_PANDAS, model, file, out]]
        runs = zip(*([run(*line) for line in lines] for _ in range(turns)), strict=True)
        (ours, size), (theirs, other) = (np.median([each[1:] for each in own], axis=0) for own in runs)
        figures = f"{ours:.1f}", f"{size:.0f}", f"{theirs:.1f}", f"{other:.0f}", f"{theirs / ours:.1f}"
        print_row(f"{len(table) * copies:,} x {table.shape[1]:,}", f"{file.stat().st_size / 1e6:.0f}", *figures)


JOBS = {"libsvm": libsvm, "tuned": tuned, "reading": reading}


def report(jobs: list[str], data: Path, turns: int) -> None:
    with installed_wheel():
        for job in jobs:
            with tempfile.TemporaryDirectory() as folder:
                JOBS[job](data, Path(folder), turns)
