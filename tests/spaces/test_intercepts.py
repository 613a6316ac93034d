"""The intercept in the features' own units, against exact fractions."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from riskmin._spaces.design import ColumnScaling


@given(st.integers(1, 5), st.sampled_from([1e-250, 1.0, 1e250]), st.booleans(), st.integers(0, 2**32 - 1))
def test_an_intercept_is_rounded_only_once(n_features, unit, cancels, seed):
    rng = np.random.default_rng(seed)
    origin = rng.normal(size=n_features) * 10.0 ** rng.integers(-3, 15, n_features) * (rng.random(n_features) < 0.8)
    scale = 2.0 ** rng.integers(-5, 5, n_features)
    shape = (2, 3, 1 + n_features)
    terms = unit * rng.normal(size=shape) * 10.0 ** rng.integers(-20, 5, shape) * (rng.random(shape) < 0.8)
    if cancels:
        terms[0, :, 0] = terms[0, :, 1:] @ (origin / scale)
    zero_row = [Fraction(value) for value in (1.0, *(-origin / scale))]
    expected = [
        float(sum(x * Fraction(value) for w in rows for x, value in zip(zero_row, w, strict=True)))
        for rows in terms.transpose(1, 0, 2)
    ]
    scaling = ColumnScaling(n_features, np.arange(n_features), origin, scale, intercept=True)
    assert scaling.intercepts(*terms).tolist() == expected
