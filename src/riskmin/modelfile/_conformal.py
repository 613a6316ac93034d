"""The fitted parts of the conformal models, and the conformal predictors that the table models share with them."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskmin._fit.conformal.predictors import IntervalPredictor, SetPredictor
from riskmin._fit.conformal.scores import NonconformityScores
from riskmin._fit.conformal.spread import Spread
from riskmin.conformal import ConformalClassifier, ConformalRegressor
from riskmin.modelfile._adaptive import FOREST, check_forest
from riskmin.modelfile._checks import Part, Section, Sizes, floats, held_as, indices, number, optional, record
from riskmin.modelfile._common import FITTED_MODEL, POSITIVE
from riskmin.modelfile._errors import require
from riskmin.tables import TableEncoder


def _rising(part: Part) -> Part:
    def check(value: Any, sizes: Sizes) -> Any:
        value = part.check(value, sizes)
        require((value[1:] >= value[:-1]).all() and not np.isnan(value).any(), "should be in rising order")
        return value

    return Part(check)


_SCORES = record(
    NonconformityScores,
    values=_rising(floats("held-out rows", finite=False)),
    cumulative_weights=_rising(floats("held-out rows", least=0)),
    new_weight=POSITIVE,
)
_SPREAD = record(Spread, columns=indices("spread columns", rising=True), forest=FOREST, power=number(0, 10))


def _check_spread(state: Any, sizes: Sizes) -> Spread:
    own = Sizes(outputs=1)
    spread = _SPREAD.check(state, own)
    check_forest(spread.forest, 1 + own["spread columns"], own)
    return spread


INTERVALS = record(
    IntervalPredictor,
    scores=_SCORES,
    spread=optional(Part(_check_spread, _SPREAD.pack)),
    below=number(5e-324, 1),
    above=number(5e-324, 1),
)
SETS = record(SetPredictor, scores=_SCORES)


def check_spread_columns(predictor: IntervalPredictor | None, n_features: int) -> None:
    if predictor is not None and predictor.spread is not None:
        require((predictor.spread.columns < n_features).all(), "has a spread on features that it lacks")


def _finish(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    require(is_classifier(model) == is_classifier(model.estimator_), "has an estimator of the wrong kind")


def _finish_regressor(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    encoder = model._encoder
    require(encoder is None or type(encoder) is TableEncoder, "has an encoder that is no TableEncoder")
    source = model._feature_source
    check_spread_columns(model._conformal, 0 if source is None else len(source._preprocessor.feature_columns))


_ESTIMATOR = Section({"estimator": FITTED_MODEL}, finish=_finish)
_REGRESSOR = Section(
    {"intervals": held_as("_conformal", INTERVALS), "encoder": held_as("_encoder", optional(FITTED_MODEL))},
    finish=_finish_regressor,
)

SECTIONS: dict[type, tuple[Section, ...]] = {
    ConformalRegressor: (_ESTIMATOR, _REGRESSOR),
    ConformalClassifier: (_ESTIMATOR, Section({"sets": held_as("_conformal", SETS)})),
}
