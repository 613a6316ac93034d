"""Conformal prediction: intervals and sets from the scores of rows that a model has not seen."""
