"""Loss functions L(y, z) of a target y and a score z, evaluated on whole arrays.

Wherever riskmin takes a loss, its name in snake case stands for it with its default parameters. In
`ERMRegressor`, a default delta or epsilon is in units of the scale of y.
"""

import re

from riskmin.losses._base import Loss
from riskmin.losses._base import MarginLoss as MarginLoss
from riskmin.losses._base import PiecewiseLoss as PiecewiseLoss
from riskmin.losses._classification import Hinge, Logistic, SquaredHinge, ZeroOne
from riskmin.losses._classification import MulticlassHinge as MulticlassHinge
from riskmin.losses._classification import OneClassHinge as OneClassHinge
from riskmin.losses._deviance import Deviance as Deviance
from riskmin.losses._deviance import Gamma, Poisson, Tweedie
from riskmin.losses._regression import Absolute, EpsilonInsensitive, Huber, Pinball, Squared, SquaredEpsilonInsensitive

__all__ = [
    "Absolute",
    "EpsilonInsensitive",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Pinball",
    "Poisson",
    "Squared",
    "SquaredEpsilonInsensitive",
    "SquaredHinge",
    "Tweedie",
    "ZeroOne",
]


def _snake_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", name).lower()


_BY_NAME = {_snake_case(name): globals()[name] for name in __all__ if name != "Loss"}


def as_loss(loss: Loss | str) -> Loss:
    """Return a loss object as it is, or the loss that a string names, with its default parameters."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in _BY_NAME:
        return _BY_NAME[loss]()
    message = f"loss must be a riskmin.losses object or one of {list(_BY_NAME)}, not {loss!r}."
    if isinstance(loss, type) and issubclass(loss, Loss):
        message += f" Did you mean {loss.__name__}()?"
    raise ValueError(message)
