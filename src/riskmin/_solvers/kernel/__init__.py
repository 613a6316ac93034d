"""Solvers for problems in a kernel's Hilbert space.

A loss with kinks leads to the quadratic program of `program.py`, which is the place to start reading:

    formulations.py, one_class.py    the five SVMs, as adapters over that program
    decomposition.py                 the outer loop, and its checks in float64
    rounds.py, active_set.py         working set selection and shrinking
    pools.py, pool.py, cuda/         rounds on a part of very many variables, and rounds on a GPU
    smo.py, newton.py                two methods for the subproblem on one working set
    growth.py, path.py               quicker ways for cached columns, and for a regularisation path
    small.py, pairs.py               whole solves in compiled code, for small class pairs
    expansion.py, unfinished.py      the answer, and what it is when the solver stops early

A smooth loss goes to `smooth/`.
"""
