"""The fitted parts of the adaptive kernel models."""

from typing import Any

import numpy as np

from riskmin._fit.adaptive.cells import CellTree
from riskmin._fit.adaptive.ensemble import Ensemble, LinkedMember, count_link_terms
from riskmin._fit.adaptive.members import CellExpansion, KernelMember, LinearMember, TreeMember
from riskmin._fit.adaptive.training import MEMBER_NAMES
from riskmin._solvers.trees.boosted.forest import ObliviousForest
from riskmin.adaptive import AdaptiveKernelClassifier, AdaptiveKernelRegressor
from riskmin.kernels import Kernel, Laplacian
from riskmin.kernels._learned import Warped
from riskmin.kernels._radial import MaternMixture
from riskmin.modelfile._checks import (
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
    number,
    one_of,
    optional,
    record,
)
from riskmin.modelfile._common import CERTIFICATE, CLASSES, FEATURES
from riskmin.modelfile._errors import require

_LINEAR = record(
    LinearMember,
    lows=floats("dense columns"),
    highs=floats("dense columns"),
    centres=floats("dense columns"),
    dense_coef=floats("dense columns", "outputs"),
    sparse_coef=optional(floats("features", "outputs")),
    intercepts=floats("outputs"),
)
FOREST = record(
    ObliviousForest,
    features=array("i", "trees", "levels"),
    thresholds=floats("trees", "levels"),
    values=floats("trees", "outputs", "leaves"),
    intercepts=floats("outputs"),
)
_CELL = record(
    CellExpansion,
    points=indices("points of the cell", below="points"),
    coef=floats("outputs", "points of the cell"),
    intercepts=floats("outputs"),
)
_KERNEL = record(
    KernelMember,
    kernel=instance(Warped, what="a learned kernel"),
    points=floats("points", "dense columns"),
    tree=record(
        CellTree, normals=floats("cuts", "dense columns"), offsets=floats("cuts"), children=array("i", "cuts", 2)
    ),
    cells=each(_CELL, "cells", apart=("points of the cell",)),
)
_MEMBERS = {
    "linear": (LinearMember, _LINEAR),
    "trees": (TreeMember, record(TreeMember, forest=FOREST)),
    "kernel": (KernelMember, _KERNEL),
}


def _pack_member(linked: LinkedMember) -> dict[str, Any]:
    kind = next(kind for kind, (cls, _) in _MEMBERS.items() if isinstance(linked.member, cls))
    return {"kind": kind, "factors": linked.factors, **_MEMBERS[kind][1].pack(linked.member)}


def _check_member(state: Any, sizes: Sizes) -> LinkedMember:
    _, part = _MEMBERS[get(state, "kind", one_of(*_MEMBERS), sizes)]
    member = part.check(state, sizes)
    if isinstance(member, TreeMember):
        check_forest(member.forest, sizes["dense columns"], sizes)
    elif isinstance(member, KernelMember):
        _check_kernel_member(member, sizes)
    n_terms = count_link_terms(member, are_classes="classes" in sizes)
    return LinkedMember(member, get(state, "factors", floats(n_terms), sizes))


def check_forest(forest: ObliviousForest, n_columns: int, sizes: Sizes) -> None:
    require(1 <= sizes["levels"] <= 16 and sizes["leaves"] == 2 ** sizes["levels"], "has the wrong number of leaves")
    require(((forest.features >= 0) & (forest.features < n_columns)).all(), "splits a column that it lacks")


def _check_kernel_member(member: KernelMember, sizes: Sizes) -> None:
    kernel = member.kernel
    require(len(kernel.columns) == sizes["dense columns"], "has a kernel on other columns")
    is_radial = isinstance(kernel.kernel, MaternMixture) or kernel.kernel == Laplacian()
    require(is_radial, "has a kernel of the wrong kind")
    require(sizes["cells"] == sizes["cuts"] + 1, "should have one more cell than cuts")
    require(all(len(cell.points) for cell in member.cells), "has an empty cell")
    is_whole = np.array_equal(member.cells[0].points, np.arange(sizes["points"]))
    require(is_whole or sizes["cells"] > 1, "has a single cell that lacks some points")
    # Each cell, and each node but the root, has one parent, which comes before it. Every row then reaches a cell.
    children = member.tree.children
    expected = np.append(np.arange(-sizes["cells"], 0), np.arange(1, sizes["cuts"]))[: children.size]
    are_later = (children < 0) | (children > np.arange(len(children))[:, None])
    require(np.array_equal(np.sort(children, axis=None), expected) and are_later.all(), "has cuts that make no tree")


def _check_weights(state: Any, sizes: Sizes) -> dict[str, float]:
    require(isinstance(state, dict) and state.keys() <= set(MEMBER_NAMES), "should name members")
    return {name: get(state, name, number(0), sizes) for name in state}


def _check_presence(value: Any, sizes: Sizes) -> Any:
    """Check which classes had weight. Two of them have one output and two logits, and so does a lone one."""
    n_present = int(array("b", "classes").check(value, sizes).sum())
    require(n_present, "should have a class that is present")
    sizes["outputs"] = n_present if n_present > 2 else 1
    sizes["scores"] = max(n_present, 2)
    return value


def _check_scale(value: Any, sizes: Sizes) -> float:
    sizes["outputs"] = sizes["scores"] = 1
    return number(5e-324).check(value, sizes)


_ENSEMBLE = record(
    Ensemble,
    dense_columns=indices("dense columns", below="features", rising=True),
    members=each(Part(_check_member, _pack_member), apart=("points", "cuts", "cells")),
    intercepts=floats("scores"),
)
_SHARED = Section(
    {
        "ensemble": held_as("_ensemble", _ENSEMBLE),
        "medians": held_as("_medians", if_present(floats("dense columns"))),
        "kernel": instance(Kernel, what="a kernel"),
        "member_weights": Part(_check_weights),
        "feature_importances": floats("features"),
    }
)
_CLASSIFIER = Section(
    {
        "is_present": held_as("_is_present", Part(_check_presence)),
        "oof_predictions": floats(None, "classes", finite=False),
    }
)
_REGRESSOR = Section(
    {
        "target_centre": held_as("_centre", number()),
        "target_scale": held_as("_scale", Part(_check_scale)),
        "oof_predictions": floats(None, finite=False),
    }
)

# The section of each task comes before the shared one, as it fixes the numbers of outputs and of scores.
SECTIONS: dict[type, tuple[Section, ...]] = {
    AdaptiveKernelClassifier: (FEATURES, CERTIFICATE, CLASSES, _CLASSIFIER, _SHARED),
    AdaptiveKernelRegressor: (FEATURES, CERTIFICATE, _REGRESSOR, _SHARED),
}
