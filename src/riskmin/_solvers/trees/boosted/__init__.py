"""Gradient boosting of oblivious trees, in which all nodes of a level share one split."""
