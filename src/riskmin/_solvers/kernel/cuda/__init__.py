"""The decomposition method on an NVIDIA GPU.

pools.py                which variables the GPU gets, and for how long
rounds.py, rounds.cu    working set selection, SMO and the updates, with no round trip to the CPU
"""
