"""Every estimator that a file can hold, with the sections of its fitted state."""

from riskmin.bayes import GaussianBayesClassifier
from riskmin.erm import LandmarkFeatures
from riskmin.modelfile import (
    _adaptive,
    _bayes,
    _conformal,
    _kernel_models,
    _linear_models,
    _outliers,
    _scalers,
    _search,
    _tables,
    _trees,
)
from riskmin.tables import TableEncoder

_FAMILIES = (
    _kernel_models,
    _adaptive,
    _linear_models,
    _trees,
    _bayes,
    _tables,
    _outliers,
    _conformal,
    _search,
    _scalers,
)
ESTIMATORS = {cls: sections for family in _FAMILIES for cls, sections in family.SECTIONS.items()}
ESTIMATORS[LandmarkFeatures] += (_scalers.OUTPUT,)
ESTIMATORS[TableEncoder] += (_scalers.OUTPUT,)
ESTIMATORS[GaussianBayesClassifier] += (_scalers.OUTPUT_IF_SET,)
