"""The fitted parts of the models that have a kernel."""

from typing import Any

import numpy as np

from riskmin._base.compressed import is_compressed, set_compressed
from riskmin._base.kernel_model import public_sign
from riskmin._fit.kernel_input import is_precomputed, takes_vectors
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._fit.support_vectors import SupportVectors
from riskmin._runtime.rows import as_rows, as_vectors, column_of, count_rows, is_data_frame
from riskmin.erm import ERMClassifier, ERMRegressor, KernelRidge, LandmarkFeatures
from riskmin.kernels import Constant, Kernel, Linear
from riskmin.kernels._algebra import Multiple, Normalized, Power, Product, Sum
from riskmin.kernels._mapped import Columns
from riskmin.losses import Loss
from riskmin.modelfile._checks import (
    FLAG,
    Part,
    Section,
    Sizes,
    array,
    each,
    floats,
    get,
    held_as,
    if_present,
    indices,
    instance,
    matrix,
    number,
    one_of,
    optional,
    record,
    whole,
)
from riskmin.modelfile._common import ANY_FEATURES, ANYTHING, CERTIFICATE, CLASSES, COMPRESSION, STEPS
from riskmin.modelfile._errors import at, require
from riskmin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from riskmin.svm._machine import set_expansion


def _kernel(kernel: Any, sizes: Sizes) -> Any:
    require(callable(kernel) or is_precomputed(kernel), "is not a kernel")
    require("features" in sizes or not takes_vectors(kernel), "takes vectors, but n_features_in is missing")
    return kernel


def _rows(kernel: Any, size: str) -> Part:
    """Some of the kernel's points. Compiled code reads vectors in place; other rows are checked as they are mapped."""

    def check(rows: Any, sizes: Sizes) -> Any:
        if takes_vectors(kernel):
            return as_vectors(matrix(size, "features").check(rows, sizes))
        sizes.match(size, count_rows(as_rows(rows, "it")))
        require(all(getattr(rows, "shape", (0,))[1:]), "has rows of no entries")
        return rows

    return Part(check)


def _landmarks(kernel: Any) -> Part:
    return indices("landmarks", below="features") if is_precomputed(kernel) else _rows(kernel, "landmarks")


_KERNEL = Section({"kernel": Part(_kernel)})
_SUPPORT = record(
    SupportVectors,
    support=indices("support vectors"),
    counts=indices(None),
    coefficients=floats(None, "support vectors"),
)


def _kept(model: Any, rows: Any) -> Any:
    """Rows for the file. A data frame's columns that the kernel never reads, such as names, become zeros."""
    if not is_data_frame(rows) or (read := _columns_read(model.kernel_)) is None:
        return rows
    blank = np.zeros(len(rows), np.int8)
    places = enumerate(rows.columns)
    return type(rows)({name: column_of(rows, place) if {place, name} & read else blank for place, name in places})


def _columns_read(kernel: Any) -> set[Any] | None:
    """Their names or positions. None is all."""
    found = set()
    waiting = [kernel]
    while waiting:
        if isinstance(part := waiting.pop(), Columns):
            found |= set(part.columns if isinstance(part.columns, tuple) else [part.columns])
        elif isinstance(part, Sum | Product | Multiple | Power | Normalized):
            waiting += [inner for inner in part._fields().values() if isinstance(inner, Kernel)]
        elif not isinstance(part, Constant):
            return None
    return found


def _pack_scores(model: Any) -> dict[str, Any]:
    predictor = model._predictor
    state = {"intercepts": predictor.intercepts, "weights": getattr(predictor, "coef", None)}
    if isinstance(predictor, KernelPredictor):
        return state | {"expansion": _SUPPORT.pack(predictor.support), "vectors": _kept(model, predictor.vectors)}
    if hasattr(model, "_support"):
        return state | {"expansion": _SUPPORT.pack(model._support), "vectors": model.support_vectors_}
    return state


def _expansion(model: Any, state: dict[str, Any], sizes: Sizes) -> tuple[SupportVectors, Any]:
    layout = get(state, "expansion", _SUPPORT, sizes)
    outputs = sizes["outputs"]
    classes = len(layout.counts)
    with at("expansion"):
        require(
            sum(layout.counts.tolist()) == len(layout.support), "has counts that do not add up to its support vectors"
        )
        is_by_pairs = classes == sizes.get("classes") and outputs == classes * (classes - 1) // 2
        require(classes == 1 or is_by_pairs, "does not fit the number of classes")
        sizes.match(outputs if classes == 1 else classes - 1, len(layout.coefficients))
        if is_precomputed(model.kernel_):
            indices(None, below="features").check(layout.support, sizes)
            return layout, None
    return layout, get(state, "vectors", _rows(model.kernel_, "support vectors"), sizes)


def _predictor(
    model: Any, state: dict[str, Any], sizes: Sizes, expansion: tuple[SupportVectors, Any] | None = None
) -> Any:
    intercepts = get(state, "intercepts", floats("outputs"), sizes)
    require(len(intercepts), "has no outputs")
    if (weights := get(state, "weights", optional(matrix("outputs", "features")), sizes)) is not None:
        require(type(model.kernel_) is Linear, "has weights, which only the linear kernel gives")
        return LinearPredictor(weights, intercepts)
    layout, vectors = expansion or _expansion(model, state, sizes)
    return KernelPredictor(model.kernel_, vectors, layout, intercepts)


def _count_outputs(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    classes = sizes.get("classes")
    require(classes != 1, "has only one class")
    if classes:
        sizes["outputs"] = classes if getattr(model, "_is_softmax", False) else classes * (classes - 1) // 2
    elif getattr(model, "_is_vector", True):
        sizes["outputs"] = 1


def _finish_machine(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    layout, vectors = _expansion(model, state, sizes)
    require(len(model.shape_fit_) and len(layout.counts) == sizes.get("classes", 1), "does not fit its training data")
    require((layout.support < min(model.shape_fit_[0], 2**31)).all(), "has a support vector outside the training rows")
    set_expansion(model, _predictor(model, state, sizes, (layout, vectors)), layout, vectors)


def _finish_probabilities(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    require(len(model.probA_) in (0, sizes["outputs"]), "should have a sigmoid for each pair of classes, or none")
    require(model._present.sum() >= 2, "should have two classes with weight")


def _finish_erm_model(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    model._predictor = _predictor(model, state, sizes)
    model.intercept_ = public_sign(model) * model._predictor.intercepts + 0.0
    model.landmarks_ = get(state, "landmarks", optional(_landmarks(model.kernel_)), sizes)


def _finish_ridge(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    model.X_fit_ = get(state, "X_fit", ANYTHING, sizes)


def _finish_features(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    model.landmarks_ = get(state, "landmarks", _landmarks(model.kernel_), sizes)
    model._n_features_out = sizes["landmarks"]
    require(model._n_features_out, "has no landmarks")


def _duals(value: Any, sizes: Sizes) -> Any:
    return floats(*[None, "outputs"][: max(np.ndim(value), 1)], finite=False).check(value, sizes)


def _finish_compressed(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    predictor = _predictor(model, state, sizes)
    is_expansion = isinstance(predictor, KernelPredictor) and predictor.vectors is not None
    require(is_expansion and len(predictor.support.counts) == 1, "should have a row of coefficients for each score")
    set_compressed(model, predictor)


_COMPRESSED = Section({}, _pack_scores, _finish_compressed)


class _UnlessCompressed(Section):
    """A solver's results. A compressed model has only its expansion in their place."""

    def __init__(self, *sections: Section) -> None:
        self._sections = (CERTIFICATE, *sections)

    def _of(self, model: Any) -> tuple[Section, ...]:
        return (_COMPRESSED,) if is_compressed(model) else self._sections

    def pack(self, model: Any) -> dict[str, Any]:
        return {key: value for section in self._of(model) for key, value in section.pack(model).items()}

    def unpack(self, model: Any, state: dict[str, Any], sizes: Sizes) -> None:
        for section in self._of(model):
            section.unpack(model, state, sizes)


_START = (ANY_FEATURES, COMPRESSION, _KERNEL)
_OUTPUTS = Section({}, finish=_count_outputs)
_WEIGHTED_CLASSES = (
    CLASSES,
    Section({"class_weight": floats("classes", least=0), "present": held_as("_present", array("b", "classes"))}),
)
_MACHINE = _UnlessCompressed(
    Section(
        {"shape_fit": each(whole()), "n_iter": STEPS, "margin": floats("outputs", finite=False)},
        _pack_scores,
        _finish_machine,
    )
)
_PROBABILITIES = Section(
    {"probA": floats("sigmoids"), "probB": floats("sigmoids"), "predicts_by_vote": held_as("_predicts_by_vote", FLAG)},
    finish=_finish_probabilities,
)
_ERM_MODEL = Section(
    {"solver": one_of("decomposition", "newton", "linear", "landmarks"), "n_iter": whole()},
    lambda model: _pack_scores(model) | {"landmarks": _kept(model, model.landmarks_)},
    _finish_erm_model,
)
_LOSS = Section({"loss": held_as("_loss", instance(Loss, what="a loss")), "is_softmax": held_as("_is_softmax", FLAG)})
_RIDGE = Section({"dual_coef": Part(_duals)}, lambda model: {"X_fit": _kept(model, model.X_fit_)}, _finish_ridge)
_RESOLVED = Section({"C": if_present(number(0)), "loss": if_present(instance(Loss, what="a loss"))})

SECTIONS: dict[type, tuple[Section, ...]] = {
    **dict.fromkeys([SVC, NuSVC], (*_START, *_WEIGHTED_CLASSES, _OUTPUTS, _MACHINE, _PROBABILITIES)),
    **dict.fromkeys([SVR, NuSVR], (*_START, _OUTPUTS, _MACHINE)),
    OneClassSVM: (*_START, _OUTPUTS, _MACHINE, Section({"offset": floats(1)})),
    ERMClassifier: (*_START, *_WEIGHTED_CLASSES, _LOSS, _OUTPUTS, _UnlessCompressed(_ERM_MODEL)),
    ERMRegressor: (*_START, _OUTPUTS, _UnlessCompressed(_ERM_MODEL), _RESOLVED),
    KernelRidge: (
        *_START,
        Section({"is_flat": held_as("_is_vector", FLAG)}),
        _OUTPUTS,
        _UnlessCompressed(_ERM_MODEL, _RIDGE),
    ),
    LandmarkFeatures: (
        ANY_FEATURES,
        _KERNEL,
        Section(
            {"basis": held_as("_basis", optional(floats("landmarks", "landmarks")))},
            lambda model: {"landmarks": _kept(model, model.landmarks_)},
            _finish_features,
        ),
    ),
}
