"""Telling the user that a fit could not use the GPU."""

from riskmin._runtime.warnings import advise
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram import MIN_GPU_DENSITY, KernelEvaluator, wants_gpu


def advise_on_device(evaluator: KernelEvaluator, n_points: int, workers: Workers) -> None:
    if wants_gpu(n_points, workers) and not evaluator.is_on_gpu:
        advise(
            "This fit runs on the CPU. The GPU serves the Gaussian, polynomial, sigmoid, Laplacian and Matérn kernels "
            f"and their sums, on rows that are dense or at least {MIN_GPU_DENSITY:.0%} non-zero."
        )
