"""The fitted parts of the table models."""

from typing import Any, NamedTuple

from sklearn.base import is_classifier

from riskmin.modelfile._checks import (
    FLAG,
    TEXT,
    Part,
    Section,
    Sizes,
    each,
    floats,
    get,
    held_as,
    if_present,
    indices,
    number,
    one_of,
    optional,
    record,
    whole,
)
from riskmin.modelfile._common import ANY_NUMBER, COMPRESSION, FEATURES, FITTED_MODEL, POSITIVE
from riskmin.modelfile._conformal import INTERVALS, SETS, check_spread_columns
from riskmin.modelfile._errors import require
from riskmin.tables import TableClassifier, TableEncoder, TableRegressor
from riskmin.tables._dates import FORMS
from riskmin.tables._encoders import CYCLES, DateEncoder, NumberEncoder, VectorEncoder
from riskmin.tables._numerals import NumberStyle
from riskmin.tables._preprocessor import DroppedColumn, TablePreprocessor
from riskmin.tables._provenance import Provenance
from riskmin.tables._scaling import Clipping, Scaler
from riskmin.tables._sparse import ClippedColumn, SparsePreprocessor
from riskmin.tables._text_encoders import CategoryEncoder, TfidfEncoder


def _labels(size: str | None = None) -> Part:
    """A tuple of different strings."""

    def check(values: Any, sizes: Sizes) -> tuple[str, ...]:
        is_text = isinstance(values, list) and all(isinstance(value, str) for value in values)
        require(is_text, "should be a list of text")
        require(len(set(values)) == len(values), "has an entry twice")
        sizes.match(size, len(values))
        return tuple(values)

    return Part(check, list)


_INDICATOR = held_as("has_indicator", FLAG)
_CLIPPING = record(Clipping, low=number(), high=number(), scale=POSITIVE)
_SCALER = record(
    Scaler,
    centre=number(),
    scale=POSITIVE,
    fill=number(),
    low=number(),
    high=number(),
    marks_gaps=_INDICATOR,
    clipping=optional(_CLIPPING),
)
_STYLE = record(NumberStyle, decimal_mark=one_of(".", ","), unit=TEXT)


class _Encoding(NamedTuple):
    """A class of encoder, and the schema of its fields."""

    cls: type
    part: Part


def _encoding(cls: type, **parts: Part) -> _Encoding:
    return _Encoding(cls, record(cls, **parts))


_ENCODINGS = {
    "number": _encoding(NumberEncoder, style=_STYLE, scaling=held_as("scaler", _SCALER)),
    "date": _encoding(
        DateEncoder,
        form=one_of(*FORMS),
        is_zoned=FLAG,
        scaling=held_as("scaler", _SCALER),
        cycles=each(one_of(*CYCLES)),
    ),
    "vector": _encoding(VectorEncoder, scalings=held_as("scalers", each(_SCALER)), marks_gaps=_INDICATOR),
    "category": _encoding(
        CategoryEncoder,
        common=_labels(),
        rare=_labels(),
        marks_gaps=_INDICATOR,
        reference=if_present(whole()),
        variants=if_present(_labels()),
    ),
    "text": _encoding(TfidfEncoder, words=_labels("words"), rarities=held_as("idf", floats("words"))),
    "none": _encoding(DroppedColumn, kind=one_of("identifier", "ignore"), reason=TEXT),
}
_ENCODING_NAMES = {encoding.cls: name for name, encoding in _ENCODINGS.items()}


def _pack_column(column: tuple[str, Any]) -> dict[str, Any]:
    name, encoder = column
    encoding = _ENCODING_NAMES[type(encoder)]
    return {"name": name, "encoding": encoding, **_ENCODINGS[encoding].part.pack(encoder)}


def _check_column(state: Any, sizes: Sizes) -> tuple[str, Any]:
    encoding = get(state, "encoding", one_of(*_ENCODINGS), sizes)
    name = get(state, "name", TEXT, sizes)
    encoder = _ENCODINGS[encoding].part.check(state, sizes)
    if isinstance(encoder, CategoryEncoder):
        require(encoder.reference < max(len(encoder.common), 1), "has a reference beyond its categories")
    return name, encoder


_COLUMNS = each(Part(_check_column, _pack_column), "features", into=dict, apart=("words",))
_SPARSE_PREPROCESSOR = record(
    SparsePreprocessor,
    used=indices("used", below="features", rising=True),
    centres=floats("used"),
    scales=floats("used", least=5e-324),
    is_dense=FLAG,
    outliers=each(record(ClippedColumn, position=whole(), clipping=_CLIPPING)),
)


def _check_scores(state: Any, sizes: Sizes) -> dict[str, float]:
    require(isinstance(state, dict) and all(isinstance(key, str) for key in state), "should name its scores")
    return {key: get(state, key, ANY_NUMBER, sizes) for key in state}


_PROVENANCE = record(
    Provenance,
    first_index=whole(),
    decimal_mark=optional(one_of(".", ",")),
    missing=each(TEXT),
    target_unit=TEXT,
    target_range=optional(each(number(), 2)),
    rows=held_as("n_rows", whole()),
    validation=TEXT,
    scores=Part(_check_scores),
)


def _pack_preprocessor(model: Any) -> dict[str, Any]:
    if isinstance(model._preprocessor, SparsePreprocessor):
        return {"matrix": _SPARSE_PREPROCESSOR.pack(model._preprocessor)}
    return {"columns": _COLUMNS.pack(model._preprocessor.columns.items())}


def _finish_preprocessor(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    if "matrix" in state:
        model._preprocessor = get(state, "matrix", _SPARSE_PREPROCESSOR, sizes)
        positions = [column.position for column in model._preprocessor.outliers]
        require(all(position < sizes["used"] for position in positions), "clips a column that it does not use")
    else:
        columns = get(state, "columns", _COLUMNS, sizes)
        require(len(columns) == sizes["features"], "has two columns of one name")
        model._preprocessor = TablePreprocessor(columns, hasattr(model, "feature_names_in_"))
    require(any(column.n_features for column in model._preprocessor.report()), "has no column that gives a feature")


def _finish_model(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    _finish_preprocessor(model, state, sizes)
    require(model._provenance is None or model._provenance.first_index <= 1, "has a first_index above 1")
    n_features = sum(column.n_features for column in model._preprocessor.report())
    n_expected = getattr(model.estimator_, "n_features_in_", n_features)
    require(n_features == n_expected, "has columns that do not fit its estimator")
    require(is_classifier(model) == is_classifier(model.estimator_), "has an estimator of the wrong kind")


def _finish_classifier(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    require(model._positive <= 1, "has a positive class beyond the second")
    if model.threshold_ is not None:
        require(len(model.classes_) == 2 and model.threshold_ == model.threshold_, "has a threshold that it cannot use")


def _finish_regressor(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    check_spread_columns(model._conformal, len(model._preprocessor.feature_columns))


ORIGIN = held_as("_provenance", if_present(optional(_PROVENANCE)))
_WEIGHT_UNIT = held_as("_weight_unit", POSITIVE)
PREPROCESSOR = Section({"weight_unit": _WEIGHT_UNIT}, _pack_preprocessor, _finish_preprocessor)
_TABLE = Section(
    {
        "estimator": FITTED_MODEL,
        "reason": optional(TEXT),
        "weight_unit": _WEIGHT_UNIT,
        "target_name": held_as("_target_name", if_present(optional(TEXT))),
        "origin": ORIGIN,
    },
    _pack_preprocessor,
    _finish_model,
)
_CLASSIFIER = Section(
    {
        "threshold": held_as("_threshold", if_present(optional(ANY_NUMBER))),
        "positive": held_as("_positive", if_present(whole())),
        "sets": held_as("_conformal", if_present(optional(SETS))),
    },
    finish=_finish_classifier,
)
_REGRESSOR = Section(
    {
        "target_mean": number(),
        "target_scale": POSITIVE,
        "is_logarithm": held_as("_is_logarithm", FLAG),
        "intervals": held_as("_conformal", if_present(optional(INTERVALS))),
    },
    finish=_finish_regressor,
)

SECTIONS: dict[type, tuple[Section, ...]] = {
    TableEncoder: (FEATURES, PREPROCESSOR),
    TableClassifier: (FEATURES, _TABLE, _CLASSIFIER, COMPRESSION),
    TableRegressor: (FEATURES, _TABLE, _REGRESSOR, COMPRESSION),
}
