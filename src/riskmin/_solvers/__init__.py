"""Solvers, one algorithm a file. They neither print nor warn."""
