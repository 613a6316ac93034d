"""Finding, checking and loading the machine code of entry points. Nothing here imports Numba."""
