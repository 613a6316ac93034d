"""A regression's default C, delta and epsilon, which are in the units of y."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskmin._fit.statistics import TargetScale
from riskmin.losses import Deviance, EpsilonInsensitive, Huber, Loss, PiecewiseLoss, SquaredEpsilonInsensitive, as_loss


def loss_in_units(setting: Loss | str, scale: Callable[[], TargetScale]) -> Loss:
    """A name stands for its loss with the default delta or epsilon times y's scale. An object stands as it is."""
    loss = as_loss(setting)
    if isinstance(setting, str) and isinstance(loss, Huber):
        return replace(loss, delta=loss.delta * scale().narrow)
    if isinstance(setting, str) and isinstance(loss, EpsilonInsensitive | SquaredEpsilonInsensitive):
        return replace(loss, epsilon=loss.epsilon * scale().narrow)
    return loss


def default_cost(loss: PiecewiseLoss | Deviance, scale: Callable[[], TargetScale], l1_ratio: float = 0.0) -> float:
    """The C at which a row can move the fit by about y's scale.

    A square's slope grows with the residual, so 1 does that in any units. A slope that is bounded needs more. The L2
    term's slope grows with y's scale too, but the L1 term's does not.
    """
    if isinstance(loss, Deviance):  # Its score is a logarithm, and its unit is a power of y's.
        return float(scale().wide ** (loss.power - 2))
    if l1_ratio:
        return default_cost(loss, scale) * (1 - l1_ratio + l1_ratio / scale().wide)
    lower, upper, _, smoothing = loss._dual_terms(np.ones(1), np.ones(1))
    if not smoothing:
        return scale().wide
    steepest = float(max(upper[0], -lower[0]))
    return 1.0 if steepest == np.inf else max(scale().wide / steepest, 1.0)
