"""Solvers for linear models, on a design matrix."""
