"""The fitted parts of scikit-learn's pipeline and scalers."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

from riskmin.modelfile._checks import Part, Section, Sizes, array, get, number, one_of, optional, scalar_or
from riskmin.modelfile._common import ANY_FEATURES, COMPRESSION, FEATURES


def _check_count(value: Any, sizes: Sizes) -> Any:
    number(0).check(value, sizes)
    return np.asarray(value)[()]  # StandardScaler.partial_fit reads its shape


def _pack_output(model: Any) -> dict[str, Any]:
    return {"output": getattr(model, "_sklearn_output_config", {}).get("transform")}


def _finish_output(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    if output := get(state, "output", optional(one_of("default", "pandas", "polars")), sizes):
        model.set_output(transform=output)


#: What `set_output` asked of a transformer.
OUTPUT = Section({}, _pack_output, _finish_output)
#: The same for a model that is seldom used as a transformer, whose file mentions it only if it was asked.
OUTPUT_IF_SET = Section(
    {},
    lambda model: {key: value for key, value in _pack_output(model).items() if value},
    lambda model, state, sizes: _finish_output(model, {"output": None} | state, sizes),
)
_PER_FEATURE = array("f", "features")
_N_SAMPLES_SEEN = {"n_samples_seen": scalar_or(Part(_check_count), array("if", "features"))}
_PARTS = {
    StandardScaler: _N_SAMPLES_SEEN | dict.fromkeys(["mean", "var", "scale"], optional(_PER_FEATURE)),
    MinMaxScaler: _N_SAMPLES_SEEN | dict.fromkeys(["scale", "min", "data_min", "data_max", "data_range"], _PER_FEATURE),
    MaxAbsScaler: _N_SAMPLES_SEEN | dict.fromkeys(["scale", "max_abs"], _PER_FEATURE),
    RobustScaler: dict.fromkeys(["center", "scale"], optional(_PER_FEATURE)),
}

SECTIONS: dict[type, tuple[Section, ...]] = {
    **{scaler: (FEATURES, OUTPUT, Section(parts)) for scaler, parts in _PARTS.items()},
    Normalizer: (ANY_FEATURES, OUTPUT),
    Pipeline: (COMPRESSION,),
    FrozenEstimator: (),
}
