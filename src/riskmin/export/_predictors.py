"""The scores of each kind of predictor: linear, kernel, tree, Gaussian, and an adaptive model's ensemble."""

import numpy as np

from riskmin._fit.adaptive.cells import CellTree
from riskmin._fit.adaptive.ensemble import SOFTENINGS, Ensemble
from riskmin._fit.adaptive.members import KernelMember, LinearMember, Member, TreeMember
from riskmin._fit.multiclass import CERTAIN, pair_numbers
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._runtime.rows import take
from riskmin._runtime.types import Array, Indices
from riskmin._solvers.gaussian.covariance import Covariance
from riskmin._solvers.gaussian.mixture import Mixture
from riskmin._solvers.trees.boosted.forest import ObliviousForest
from riskmin._solvers.trees.splits import Splits
from riskmin.export._graph import (
    Leaf,
    MatrixProduct,
    Node,
    apply,
    arcsinh,
    clip,
    for_each_row,
    join,
    lookup,
    reduce,
    where,
)
from riskmin.export._kernels import dense, embedded, kernel_refusal, kernel_values, radial_values


def linear_scores(predictor: LinearPredictor, x: Node) -> Node:
    origin = np.zeros(x.width)
    origin[predictor.shifted] = predictor.origin
    return (x - origin) @ dense(predictor.coef).T + predictor.scores_at_origin()


def kernel_scores(predictor: KernelPredictor, x: Node) -> Node:
    """In LIBSVM's layout, each class's vectors give a part of each of its pairs' scores."""
    if predictor.vectors is None:
        raise kernel_refusal(predictor.kernel)
    support = predictor.support

    def part(positions: Indices) -> Node:
        if not len(positions):
            return for_each_row(x, np.zeros(len(support.coefficients)))
        values = kernel_values(predictor.kernel, x, take(predictor.vectors, positions))
        return values @ support.coefficients[:, positions].T

    if len(support.counts) <= 2:
        return part(np.arange(len(support.support))) + predictor.intercepts
    parts = join([part(positions) for positions in support.positions_by_class()])
    by_pair = np.argsort(pair_numbers(len(support.counts)), axis=None, kind="stable")
    return reduce("sum", parts[by_pair], 2) + predictor.intercepts


def leaf_of(splits: Splits, x: Node, n_categories: list[int]) -> Node:
    """Each split of categories becomes a feature of its own, which is 0 for those that go left."""
    nodes = np.arange(len(splits))
    is_leaf = splits.field("right") < 0
    left = np.where(is_leaf, nodes, nodes + 1)
    right = np.where(is_leaf, nodes, splits.field("right"))
    features = splits.field("feature").clip(min=0).astype(np.intp)
    thresholds = splits.field("threshold").copy()
    missing_goes_left = splits.field("missing_go_to_left")

    categorical = np.flatnonzero(np.isnan(thresholds) & ~is_leaf)
    if len(categorical):
        tables = [np.ones(n_categories[features[node]] + 2) for node in categorical]  # missing, unseen, and each known
        for node, table in zip(categorical.tolist(), tables, strict=True):
            table[0] = not missing_goes_left[node]
            table[splits.left_codes(node) + 2] = 0.0
        starts = np.cumsum([0, *map(len, tables[:-1])])
        codes = where(apply("is_nan", x), -2.0, x)[features[categorical]]
        features[categorical] = x.width + np.arange(len(categorical))
        thresholds[categorical] = 0.5
        x = join([x, lookup(np.concatenate(tables), codes + (starts + 2.0))])
    children = np.column_stack([left, right, np.where(missing_goes_left, left, right)])
    return Leaf(1, x, features, thresholds, children, int(splits.depths().max()))


def standardised(mixture: Mixture, x: Node) -> Node:
    return (x - mixture.centre)[mixture.features] / mixture.scale


def gaussian_scores(mixture: Mixture, x: Node) -> Node:
    """A class with no prior gets a score far below the best."""
    present = np.flatnonzero(mixture.priors)
    log_priors = mixture.log_priors[present]
    if not len(mixture.features):
        scores = for_each_row(x, log_priors)
    elif mixture.is_shared:
        scores = _discriminant_scores(mixture, standardised(mixture, x), present)
    else:
        z = standardised(mixture, x)
        squares = [_mahalanobis(mixture.covariances[k], z - mixture.means[k]) for k in present]
        scores = (
            log_priors - (join(squares) + np.array([mixture.covariances[k].log_determinant() for k in present])) / 2
        )
    if len(present) == len(mixture.priors):
        return scores
    best = reduce("max", scores)
    return with_absent(scores, best - CERTAIN - apply("abs", best) * 1e-9, mixture.priors > 0)


def with_absent(values: Node, absent: Node, is_present: Array) -> Node:
    """The values of the classes that are present, among one value for all the others."""
    return join([values, absent])[np.where(is_present, np.cumsum(is_present) - 1, values.width)]


def _discriminant_scores(mixture: Mixture, z: Node, present: Indices) -> Node:
    coef, intercepts = (part[present] for part in mixture.linear_rule)
    scores = z @ coef.T + intercepts
    if not mixture.has_distant_means:
        return scores
    nearest = reduce("argmax", scores)
    means = mixture.means[present]
    relative_coef = coef - coef[:, None]
    offsets = mixture.log_priors[present] - (relative_coef * (means - means[:, None])).sum(axis=2) / 2
    products = MatrixProduct(len(coef), z - lookup(means, nearest), relative_coef.transpose(0, 2, 1), nearest)
    return products + lookup(offsets, nearest)


def _mahalanobis(covariance: Covariance, z: Node) -> Node:
    vectors = covariance.eigenvectors
    if vectors is not None and not len(vectors):
        return reduce("sum", z * z) / covariance.null_variance
    coordinates = z if vectors is None else z @ vectors.T
    squares = reduce("sum", coordinates * coordinates / covariance.variances)
    if vectors is None or len(vectors) >= z.width:
        return squares
    null_part = z - coordinates @ vectors
    return squares + reduce("sum", null_part * null_part) / covariance.null_variance


def ensemble_scores(ensemble: Ensemble, x: Node) -> Node:
    total = for_each_row(x, ensemble.intercepts)
    for member, factors in ensemble.members:
        scores = _member_scores(member, x, x[ensemble.dense_columns])
        terms = [scores]
        if total.width > 1 and isinstance(member, TreeMember):
            terms = [scores * np.array([-0.5, 0.5]) if scores.width == 1 else scores]
        elif total.width > 1:
            shares = join([1.0 - scores, scores]) if scores.width == 1 else scores
            terms = [shares, *(arcsinh(shares / softening) for softening in SOFTENINGS.ravel())]
        for term, factor in zip(terms, factors, strict=True):
            total = total + term * factor
    return total


def _member_scores(member: Member, x: Node, dense_x: Node) -> Node:
    if isinstance(member, TreeMember):
        return _forest_scores(member.forest, dense_x)
    if isinstance(member, LinearMember):
        scores = (clip(dense_x, member.lows, member.highs) - member.centres) @ member.dense_coef + member.intercepts
        return scores if member.sparse_coef is None else scores + x @ member.sparse_coef
    return _cell_scores(member, embedded(member.kernel, dense_x))


def _forest_scores(forest: ObliviousForest, x: Node) -> Node:
    n_trees, n_outputs, n_leaves = forest.values.shape
    depth = forest.features.shape[1]
    if not n_trees:
        return for_each_row(x, forest.intercepts)
    bits = where(x[forest.features] > forest.thresholds, np.tile(2.0 ** np.arange(depth), n_trees), 0.0)
    leaves = reduce("sum", bits, depth) + n_leaves * np.arange(n_trees, dtype=np.float64)
    values = lookup(forest.values.transpose(0, 2, 1).reshape(-1, n_outputs), leaves)
    return reduce("sum", values, n_trees, n_outputs) + forest.intercepts


def _cell_scores(member: KernelMember, z: Node) -> Node:
    """Cells are padded to one size, with coefficients of 0."""
    kernel, cells = member.kernel.kernel, member.cells
    if len(cells) == 1:
        return kernel_values(kernel, z, member.points[cells[0].points]) @ cells[0].coef.T + cells[0].intercepts
    size = max(len(cell.points) for cell in cells)
    points = np.zeros((len(cells), size))
    coef = np.zeros((len(cells), size, len(cells[0].intercepts)))
    for number, cell in enumerate(cells):
        points[number, : len(cell.points)] = cell.points
        coef[number, : len(cell.points)] = cell.coef.T
    choice = _cell_of(member.tree, z)
    values = radial_values(kernel, z, member.points, lookup(points, choice))  # type: ignore[arg-type]
    intercepts = np.array([cell.intercepts for cell in cells])
    return MatrixProduct(coef.shape[2], values, coef, choice) + lookup(intercepts, choice)


def _cell_of(tree: CellTree, z: Node) -> Node:
    """The cells are leaves after the inner nodes, and each of those splits on its own height."""
    n_inner = len(tree.offsets)
    cells = n_inner + np.arange(-tree.children.min())
    children = np.where(tree.children < 0, n_inner - 1 - tree.children, tree.children)
    children = np.vstack([children[:, [0, 1, 0]], cells[:, None].repeat(3, axis=1)])
    depth = 0
    reached = np.zeros(1, np.intp)
    while reached.min() < n_inner:
        reached = np.unique(children[reached])
        depth += 1
    features = np.append(np.arange(n_inner), 0 * cells)
    return Leaf(1, z @ tree.normals.T, features, np.append(tree.offsets, 0 * cells), children, depth) - n_inner
