"""Binding the spaces that the linear solvers take: the features themselves, or the functions on some landmarks."""

from numbers import Integral

from riskmin._fit.landmarks import Landmarks, check_landmark_count
from riskmin._fit.local.data import Points, TrainingData
from riskmin._fit.local.features import FeatureSpace
from riskmin._fit.local.least_squares import LeastSquaresSpace
from riskmin._fit.local.nystroem import NystroemSpace, check_unpenalised_memory
from riskmin._fit.local.path import RegularisationPath
from riskmin._fit.plan import Exact, Features, Nystroem, Options, Plan
from riskmin._runtime.rows import as_rows, count_rows
from riskmin._runtime.workers import Workers
from riskmin.kernels import Linear


def bind_design(
    plan: Plan, options: Options, data: TrainingData, workers: Workers, path: RegularisationPath | None
) -> FeatureSpace | LeastSquaresSpace | NystroemSpace:
    match plan.space:
        case Features() if options.method is not None:
            return LeastSquaresSpace(plan, data, workers, path)
        case Features(merges_duplicates):
            points = Points.merged(data) if merges_duplicates else Points.unmerged(data, plan)
            return FeatureSpace(plan, data, points, workers, path)
        case Exact(kernel):
            # It has no penalty, so the kernel matrix may be singular, and the fit is made in a basis of its columns.
            n_points = len(data.unique.weights)
            check_unpenalised_memory(n_points**2, workers.memory)
            every_point = Landmarks.chosen(kernel, data.X, data.unique, data.unique, n_points, 0, workers)
            return NystroemSpace(plan, kernel, every_point, Points.merged(data), workers, path)
        case Nystroem(kernel) as space:
            landmarks = _landmarks(plan, space, data, workers)
            points = Points.merged(data)
            if type(kernel) is Linear and landmarks.span_all_features():  # Features keep all digits.
                return FeatureSpace(plan, data, points, workers, path, landmarks)
            return NystroemSpace(plan, kernel, landmarks, points, workers, path)


def _landmarks(plan: Plan, space: Nystroem, data: TrainingData, workers: Workers) -> Landmarks:
    if isinstance(space.landmarks, Integral):
        wanted = int(space.landmarks)
        candidates = data.unique_features(data.weights_in(plan))
        check_landmark_count(min(wanted, len(candidates.weights)), workers.memory)
        return Landmarks.chosen(space.kernel, data.X, data.unique, candidates, wanted, space.seed, workers)
    check_landmark_count(count_rows(as_rows(space.landmarks, "landmarks")), workers.memory)
    return Landmarks.given(space.kernel, data.X, data.unique.first_rows, space.landmarks, data.feature_names, workers)
