"""Why a model gives a row its output: each column's Shapley value."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.explanation._explain import Explanation, explain

__all__ = ["Explanation", "explain"]
