"""Kernel values on an NVIDIA GPU.

tiles.cu        the fused kernels: packing points, blocks, and products
tiles.py        a kernel on points that are in the GPU's memory, and the launches of those kernels
evaluator.py    the `KernelEvaluator` over them, which takes and returns NumPy arrays
"""
