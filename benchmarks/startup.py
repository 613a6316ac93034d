"""The time of a whole process that imports a library, fits and predicts."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.contestants import print_header, print_row

PROGRAM = """
import numpy as np
from {library} import svm
with np.load({path!r}) as file:
    X, y = file["X"].astype(float), file["y"]
rows = np.random.default_rng(0).permutation(len(y))[:{rows}]
X, y = (X[rows] - X.mean(axis=0)) / X.std(axis=0), y[rows]
svm.SVC().fit(X, y).predict(X[:10])
"""

# The first needs the compiled solver of small problems, and the second the decomposition method.
JOBS = {"2,000 rows": 2000, "10,000 rows": 10_000}


def report(data: Path, turns: int) -> None:
    print_header("Whole processes on magic, in seconds", "job", "riskmin, first ever", "riskmin, later", "sklearn")
    for job, rows in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:

            def run(library: str, rows: int = rows, cache: str = cache) -> float:
                program = PROGRAM.format(library=library, path=str(data / "magic.npz"), rows=rows)
                start = time.perf_counter()
                subprocess.run([sys.executable, "-c", program], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
                return time.perf_counter() - start

            first = run("riskmin")
            later = zip(*((run("riskmin"), run("sklearn")) for _ in range(turns)), strict=True)
            print_row(job, f"{first:.1f}", *(f"{median(times):.2f}" for times in later))
