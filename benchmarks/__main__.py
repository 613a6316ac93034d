"""Print the benchmark tables as Markdown."""

import argparse
import os
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import (
    calibration,
    chart,
    cluster,
    commands,
    decisions,
    deployment,
    gpu,
    grid,
    linear,
    memory,
    nist,
    selection,
    small_jobs,
    spaces,
    sparse_penalties,
    speed,
    startup,
    sweep,
    tables,
    threads,
    trees,
)
from benchmarks.contestants import available
from benchmarks.workloads import LARGE, WORKLOADS

# The sections whose tables can be chosen by `--jobs`.
WITH_JOBS = {
    "small": small_jobs,
    "spaces": spaces,
    "linear": linear,
    "sparse": sparse_penalties,
    "trees": trees,
    "selection": selection,
    "decisions": decisions,
    "deployment": deployment,
    "commands": commands,
    "cluster": cluster,
    "threads": threads,
    "gpu": gpu,
}
SECTIONS = [
    "speed",
    "large",
    "sweep",
    "grid",
    "memory",
    "startup",
    "calibration",
    "nist",
    "tables",
    "tables-scale",
    *WITH_JOBS,
]
MEMORY_WORKLOADS = [*WORKLOADS, *LARGE, "1000-classes"]


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.processor())
    vectors = "AVX-512" if any("avx512f" in line for line in lines) else "no AVX-512"
    blas = sorted(
        {
            f"{pool['internal_api']} {pool.get('architecture')}"
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        }
    )
    packages = ["numpy", "numba", "scikit-learn", *["scikit-learn-intelex"] * ("intelex64" in available())]
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{cpu}, {os.cpu_count()} cores, {vectors}; BLAS: {', '.join(blas)}; {versions}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--workloads", nargs="+", choices=MEMORY_WORKLOADS, help="only these")
    jobs = [job for section in WITH_JOBS.values() for job in section.JOBS]
    parser.add_argument(
        "--jobs", nargs="+", choices=jobs, default=jobs, help="only these, of the sections that have jobs"
    )
    parser.add_argument("--peers", nargs="+", choices=available()[1:], default=available()[1:])
    parser.add_argument("--turns", type=int, default=3, help="timed turns for each contestant, or seeds for each table")
    parser.add_argument("--seed", type=int, default=2027, help="the seed from which the sweep draws its fits")
    parser.add_argument("--charts", type=Path, help="draw speed.png, sweep.png and tables.png in this folder")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"there is no folder {options.data}")

    def among(names: Iterable[str]) -> list[str]:
        return [name for name in names if name in (options.workloads or names)]

    print(describe_machine(), flush=True)
    seconds = {}
    if "speed" in options.sections and among(WORKLOADS):
        seconds |= speed.report(among(WORKLOADS), options.data, options.peers, options.turns)
    if "large" in options.sections and among(LARGE):
        seconds |= speed.report_large(among(LARGE), options.data, options.peers)
    if options.charts and seconds:
        chart.draw_workloads(seconds, options.charts / "speed.png")
    if "sweep" in options.sections:
        outcomes = sweep.report(options.data, options.seed, options.peers)
        if options.charts:
            chart.draw_sweep(outcomes, options.charts / "sweep.png")
    if "grid" in options.sections:
        grid.report(options.data)
    if "memory" in options.sections:
        memory.report(among(MEMORY_WORKLOADS), options.data)
    if "startup" in options.sections:
        startup.report(options.data, options.turns)
    if "calibration" in options.sections:
        calibration.report(among(calibration.WORKLOADS), options.data)
    if "nist" in options.sections:
        nist.report(options.data)
    if "tables" in options.sections:
        ratios = tables.report(options.data, options.turns)
        if options.charts:
            chart.draw_tables(ratios, options.charts / "tables.png")
    if "tables-scale" in options.sections:
        tables.report_scale(options.data)
    for name, section in WITH_JOBS.items():
        if name in options.sections and (chosen := [job for job in options.jobs if job in section.JOBS]):
            section.report(chosen, options.data, options.turns)


if __name__ == "__main__":
    main()
