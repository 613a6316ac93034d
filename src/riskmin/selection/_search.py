"""Hyperparameter search by cross-validation."""

import functools
import itertools
import time
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskmin._base.estimator import N_JOBS, TIME_LIMIT, Estimator, generator
from riskmin._base.private_sklearn import Interval, StrOptions, callback_scope
from riskmin._base.validation import all_or_nothing, check_target, encode_labels
from riskmin._fit.folds import Fold
from riskmin._runtime.monitor import Monitor, deadline_after, progress_bar
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Matrix, Rows
from riskmin._runtime.warnings import muted
from riskmin.certificate import Certificate
from riskmin.linear_model import Ridge
from riskmin.selection import _halving, _search_advice
from riskmin.selection._callbacks import SearchTasks
from riskmin.selection._candidates import candidates_of, has_distributions, in_batches
from riskmin.selection._folds import Sample, fit_arguments, fit_estimator, folds_of
from riskmin.selection._grid import automatic_grid, grid_edges, has_l1_term
from riskmin.selection._private_sklearn import (
    _insert_error_scores,
    _MultimetricScorer,
    _warn_or_raise_about_fit_failures,
)
from riskmin.selection._routing import routed
from riskmin.selection._runs import Candidate, with_params
from riskmin.selection._scoring import (
    FunctionScorer,
    default_scoring,
    fast_accuracy_or,
    needs_probabilities,
    reads_only_predictions,
    scorer_of,
)
from riskmin.selection._stages import fitted_final, innermost, is_table_model
from riskmin.selection._trials import Outcome, Trials

Results = dict[str, Any]

# A difference in score of less than this fraction is not worth a warning.
_NEGLIGIBLE_FRACTION = 1e-3


class Runner:
    """The steps of a search that read the rows. This runner uses local threads, and its subclasses a Dask cluster."""

    def grid(self, estimator: Any, sample: Sample, *, needs_probabilities: bool) -> Any:
        return automatic_grid(estimator, sample, needs_probabilities=needs_probabilities)

    def outcomes(
        self,
        trials: Trials,
        estimator: Any,
        candidates: list[Candidate],
        sample: Sample,
        folds: list[Fold],
        advance: Callable[..., None],
    ) -> list[Outcome]:
        return trials.outcomes(estimator, candidates, sample, folds, advance)

    def refit(self, estimator: Any, sample: Sample) -> Any:
        return fit_estimator(estimator, sample)


def _best_estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)


class SearchCV(GridSearchCV):
    """A cross-validated hyperparameter search, with the interface of `GridSearchCV`.

    It shares work between its fits, counts weights in fitting and in scoring, and chooses a grid if it is given none.
    Kernel models share kernel values across folds, and warm-start each fit along the regularisation path. Ridge models
    are factorised once for all penalties. The scores are those of independent fits, to within the model's `tol`.

    Parameters
    ----------
    estimator : estimator
        It may be a pipeline or a table model, whose preprocessing is then learnt inside each fold.
    param_grid : dict or list of dicts, default=None
        None chooses one from the total weight, the distances between rows and the scale of y. A parameter may have a
        distribution in place of a list, as in `RandomizedSearchCV`.
    cv : int, splitter or list of (train, test), default=5
        As in scikit-learn, except that an integer keeps any `groups` whole, and is shuffled if there is no grid.
    scoring : str, callable, list or dict, default=None
        As in scikit-learn. None is the estimator's `score`, with two exceptions. A model of the pinball, absolute or
        Huber loss is ranked by minus its mean pinball or absolute loss. With no grid, an imbalanced classifier is
        ranked by the mean of its AUC and its accuracy, the latter scaled so that a constant has 1/2.
    refit, error_score, return_train_score
        As in scikit-learn.
    n_iter : int, default=None
        The number of candidates to draw at random. None is all those of a grid, or 10 if there is a distribution.
    time_limit : float, default=None
        The seconds after which the search starts no more candidates, warns, and keeps the best so far.
    narrow : bool or "auto", default="auto"
        Whether to use successive halving on large data: to try the grid on subsamples first, and only its best points
        on all rows. "auto" does so for the automatic grid, and says so in a warning.
    random_state : int or RandomState, default=None
        For those draws and subsamples, and for shuffled folds. With None they are the same every time.
    cache_size : float, default=2000
        Megabytes for kernel values. A matrix is held if it takes at most a quarter of that.
    n_jobs : int, default=None
        Threads. None and -1 mean all usable cores. The scores do not depend on it. Another library's
        estimator gets threads only if this is set.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.
    pre_dispatch
        Accepted for scikit-learn's sake. It has no effect.

    Attributes
    ----------
    best_estimator_, best_params_, best_score_, best_index_, cv_results_, n_splits_, scorer_, refit_time_
        As in scikit-learn. After narrowing, `cv_results_` has only the candidates that were tried on all rows.
    param_grid_ : dict or list of dicts
        The grid that was searched.
    default_scoring_ : riskmin.losses object, "auc_and_accuracy" or None
        What `scoring=None` stood for, if it was not the estimator's `score`.
    narrowing_ : list of dicts
        For each subsample, its training rows, `n_samples`, and its `cv_results`. It is empty if there were none.
    certificate_ : Certificate
        The certificate of the refitted best model.

    See Also
    --------
    diagnose : Say whether one model overfits or underfits.
    recommend : Choose a kind of model, without fitting any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from riskmin import SVC
    >>> search = SearchCV(SVC()).fit(*load_iris(return_X_y=True))
    >>> sorted(search.param_grid_), bool(search.best_score_ > 0.97)
    (['C', 'gamma'], True)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GridSearchCV._parameter_constraints,
        "param_grid": [dict, list, None],
        "n_iter": [None, Interval(Integral, 1, None, closed="left")],
        "time_limit": TIME_LIMIT,
        "narrow": ["boolean", StrOptions({"auto"})],
        "random_state": ["random_state"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "n_jobs": N_JOBS,
    }
    # As for `GridSearchCV`, routed metadata is for the estimator, the scorer and the splitter to request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False, "groups": False}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": False}

    def __init__(
        self,
        estimator: Any,
        param_grid: dict[str, Any] | list[dict[str, Any]] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        *,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        n_iter: int | None = None,
        time_limit: float | None = None,
        narrow: bool | str = "auto",
        random_state: Any = None,
        cache_size: float = 2000,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        pre_dispatch: int | str = "2*n_jobs",
    ) -> None:
        Estimator._keep(self, locals())

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Run the search, and refit the best candidate. If this fails or is interrupted, the search stays as it was.

        Parameters
        ----------
        X, y
            The rows and their targets, as the estimator takes them.
        sample_weight : array of shape (n_samples,), optional
            For every stage of the estimator that takes weights, and for the scores.
        groups : array of shape (n_samples,), optional
            Rows of one group are never on both sides of a fold, unless `cv` is a splitter that ignores groups.
        **params
            Further arguments of the estimator's `fit`. With any, the fits share no work. Under scikit-learn's metadata
            routing, these and the weights go to the estimator and the scorer as those request.

        Returns
        -------
        self
        """
        sample = Sample.of(X, y, sample_weight, groups)._replace(arguments=params)
        return self._fit(routed(self, sample), Runner())

    def _fit(self, sample: Sample, runner: Runner) -> Self:
        self._validate_params()
        clock = Monitor(deadline_after(self.time_limit))
        with all_or_nothing(self), callback_scope(self), config_context(enable_metadata_routing=False):
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            is_automatic = self.param_grid is None
            sample = self._check_sample(sample)
            tasks = SearchTasks(self, sample)
            folds = folds_of(self.cv, self.estimator, sample, generator(self.random_state) if is_automatic else None)
            self.param_grid_ = self._automatic_grid(sample, runner) if is_automatic else self.param_grid
            grid = candidates_of(self.param_grid_, self.n_iter, self.random_state)
            if not grid:
                raise ValueError("param_grid has no candidates.")
            self.default_scoring_ = None
            if self.scoring is None:
                models = (with_params(self.estimator, candidate) for candidate in grid)
                self.default_scoring_ = default_scoring(models, sample, is_automatic=is_automatic)
            is_cut_short = self._search(grid, sample, folds, runner, clock, tasks)
            if self.refit or not self.multimetric_:
                self._select_best(
                    grid, checks_edges=not (is_cut_short or self.n_iter or has_distributions(self.param_grid_))
                )
            if self.refit:
                self._refit(sample, runner, tasks)
            tasks.finish()
        return self

    def _check_sample(self, sample: Sample) -> Sample:
        """Refuse at once what every fit would refuse. Return the sample with y as the estimator reads it."""
        if sample.y is None and self.__sklearn_tags__().estimator_type in ("classifier", "regressor"):
            raise ValueError("SearchCV requires y to be passed, but the target y is None.")
        fit_arguments(self.estimator, sample)  # raises if the estimator cannot take the weights
        if is_table_model(self.estimator):  # it parses y, and held-out rows are scored against the parsed values
            sample = sample._replace(y=self.estimator._as_read(sample.y, sample.all_weights))
        if self.param_grid is None and is_classifier(self):  # the folds and the score depend on the classes
            encode_labels(check_target(self, sample.y, count_rows(sample.X)))
        return sample

    def _automatic_grid(self, sample: Sample, runner: Runner) -> Any:
        scorer, _ = self._get_scorers()
        with muted():
            return runner.grid(self.estimator, sample, needs_probabilities=needs_probabilities(scorer))

    def _search(
        self,
        grid: list[Candidate],
        sample: Sample,
        folds: list[Fold],
        runner: Runner,
        clock: Monitor,
        tasks: SearchTasks,
    ) -> bool:
        """Set `cv_results_`, after any rounds of successive halving. Return whether it was cut short."""
        trials = self._trials(sample)
        sizes = self._subsample_sizes(grid, sample, folds)
        n_rounds = len(sizes) + 1
        remaining = list(range(len(grid)))
        tried: set[int] = set()
        is_cut_short = False
        self.narrowing_: list[dict[str, Any]] = []

        with progress_bar("SearchCV", show=bool(self.verbose)) as advance:

            def evaluate(indices: list[int], folds: list[Fold]) -> tuple[list[int], Results, list[Outcome]]:
                """Try some candidates, at least one if time is up. Return those, their results and their outcomes."""
                nonlocal is_cut_short
                candidates = [grid[index] for index in indices]
                by_index: dict[int, list[Outcome]] = {}
                may_stop = clock.has_deadline or tasks.is_watched
                for batch in in_batches(self.estimator, candidates) if may_stop else [range(len(indices))]:
                    if by_index and (clock.expired or tasks.is_stopped):
                        is_cut_short = True
                        break
                    report = functools.partial(_advance_by, advance, len(batch) / len(indices) / n_rounds)
                    chosen = [candidates[k] for k in batch]
                    with tasks.task("candidates"):
                        own = runner.outcomes(trials, self.estimator, chosen, sample, folds, report)
                    by_index |= {indices[k]: own[i * len(folds) : (i + 1) * len(folds)] for i, k in enumerate(batch)}
                done = sorted(by_index)
                tried.update(done)
                outcomes = [outcome for index in done for outcome in by_index[index]]
                return done, self._tabulate([grid[index] for index in done], len(folds), outcomes), outcomes

            if sizes:
                subsampler = _halving.Subsampler(sample, generator(self.random_state), stratified=is_classifier(self))
                for size in sizes:
                    remaining, results, _ = evaluate(remaining, subsampler.thin(folds, size))
                    self.narrowing_.append({"n_samples": size, "cv_results": results})
                    scores = self._fold_scores(results)
                    if clock.expired or tasks.is_stopped:  # Only the leader goes on, straight to all the rows.
                        remaining = [remaining[int(np.nan_to_num(scores.mean(axis=1), nan=-np.inf).argmax())]]
                        is_cut_short = True
                        break
                    remaining = _halving.survivors(grid, remaining, scores, is_last=size == sizes[-1])
            remaining, self.cv_results_, outcomes = evaluate(remaining, folds)

        self.n_splits_ = len(folds)
        if sizes and self.narrow == "auto":
            _search_advice.on_narrowing(len(grid), sizes[: len(self.narrowing_)], len(remaining))
        if is_cut_short and not tasks.is_stopped:
            _search_advice.on_time_limit(self.time_limit, len(tried), len(grid))
        _search_advice.on_unconverged(self.cv_results_["params"], [outcome["converged"] for outcome in outcomes])
        return is_cut_short

    def _tabulate(self, candidates: list[Candidate], n_folds: int, outcomes: list[Outcome]) -> Results:
        """Report failed fits, and arrange the outcomes in the form of `cv_results_`."""
        _warn_or_raise_about_fit_failures(outcomes, self.error_score)
        _insert_error_scores(outcomes, self.error_score)
        self.multimetric_ = isinstance(outcomes[0]["test_scores"], dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(outcomes[0]["test_scores"])
        return self._format_results(candidates, n_folds, outcomes)

    def _subsample_sizes(self, grid: list[Candidate], sample: Sample, folds: list[Fold]) -> list[int]:
        """The training rows in each round of successive halving. The list is empty if there is to be none."""
        final = innermost(with_params(self.estimator, grid[0]))
        if self.narrow == "auto":
            # A ridge's whole grid costs about one fit.
            should_narrow = self.param_grid is None and len(grid) > 6 and not isinstance(final, Ridge)
        else:
            should_narrow = bool(self.narrow) and len(grid) > 2
        if not should_narrow:
            return []
        n_rows = max(int(np.count_nonzero(sample.all_weights[fold.train])) for fold in folds)
        # A table model that is innermost has yet to choose its estimator, which may have a kernel.
        return _halving.subsample_sizes(n_rows, has_kernel=is_table_model(final) or hasattr(final, "kernel"))

    def _trials(self, sample: Sample) -> Trials:
        scorer = self._set_scorer()
        is_weighted = sample.weights is not None and self._check_scorers_accept_sample_weight()
        may_be_accuracy = self.scoring in (None, "accuracy") and self.default_scoring_ is None and not sample.is_routed
        return Trials(
            scorer=functools.partial(fast_accuracy_or, scorer) if may_be_accuracy else scorer,
            reads_predictions=reads_only_predictions(scorer) and not sample.is_routed,
            is_weighted=is_weighted,
            return_train_score=self.return_train_score,
            error_score=self.error_score,
            n_jobs=self.n_jobs,
            memory=self.cache_size * 1e6,
        )

    def _get_scorers(self) -> tuple[Any, Any]:
        """Override `GridSearchCV`'s, which returns the scorer and the name of the metric that decides."""
        default = getattr(self, "default_scoring_", None)
        if default is not None:
            return scorer_of(default, self.estimator), "score"
        scorer, metric = super()._get_scorers()
        if isinstance(scorer, _MultimetricScorer):
            scorer._scorers = {
                name: member if hasattr(member, "_accept_sample_weight") else FunctionScorer(member)
                for name, member in scorer._scorers.items()
            }
        return scorer, metric

    def _set_scorer(self) -> Callable[..., Any]:
        scorer, _ = self._get_scorers()
        self.scorer_ = scorer._scorers if isinstance(scorer, _MultimetricScorer) else scorer
        return scorer

    def _fold_scores(self, results: Results) -> Matrix:
        """The test scores, candidates by folds, of the metric that decides the refit, or else of the first metric."""
        metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
        metric = self.refit if self.refit in metrics else metrics[0]
        keys = (f"split{fold}_test_{metric}" for fold in itertools.count())
        return np.column_stack([results[key] for key in itertools.takewhile(results.__contains__, keys)])

    def _select_best(self, grid: list[Candidate], *, checks_edges: bool) -> None:
        results = self.cv_results_
        metric = self.refit if self.multimetric_ else "score"
        self.best_index_ = self._select_best_index(self.refit, metric, results)
        self.best_params_ = results["params"][self.best_index_]
        if callable(self.refit):  # the user's own rule has no best score
            return
        scores = self._fold_scores(results).mean(axis=1)
        if np.isnan(scores).all():
            raise ValueError(
                "No candidate has a score on every fold, so none can be called best. The warnings above give "
                'the cause; error_score="raise" stops at it.'
            )
        self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if not checks_edges:
            return
        margin = self._edge_margin(grid)
        _search_advice.on_edges(grid_edges(grid, results["params"], scores, self.best_index_, margin))

    def _edge_margin(self, grid: list[Candidate]) -> float:
        """The lead that a best point on the edge of the grid needs before it is worth a warning.

        For the automatic grid that is a standard error, and a thousandth of the score. For the user's, any lead counts.
        """
        if self.param_grid is not None:
            return 0.0
        if self.best_params_ == grid[0] and has_l1_term(innermost(with_params(self.estimator, grid[0]))):
            return np.inf  # Every coefficient is 0, so no stronger penalty would change the model.
        scores = self._fold_scores(self.cv_results_)[self.best_index_]
        if self.scoring is None and scores.mean() > 1 - _NEGLIGIBLE_FRACTION:  # no default score can pass 1
            return np.inf
        return float(max(_halving.standard_error(scores), _NEGLIGIBLE_FRACTION * abs(scores.mean())))

    def _refit(self, sample: Sample, runner: Runner, tasks: SearchTasks) -> None:
        start = time.perf_counter()
        best = with_params(self.estimator, self.best_params_)
        with tasks.task("refit-with-best-params", best):
            self.best_estimator_ = runner.refit(best, sample)
        self.refit_time_ = time.perf_counter() - start
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_

    def score(self, X: Rows, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """The best model's score on these rows: by `scoring`, or with None by its own `score`.

        Further `params` need scikit-learn's metadata routing, which sends them to the scorer.
        """
        if params:
            return super().score(X, y, **params, **({} if sample_weight is None else {"sample_weight": sample_weight}))
        if self.refit and getattr(self, "default_scoring_", None) is not None:
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            return self.best_estimator_.score(X, y, **weights)
        if sample_weight is None or not self.refit:
            return super().score(X, y)
        check_is_fitted(self)
        scorer = self.scorer_[self.refit] if isinstance(self.scorer_, dict) else self.scorer_
        score = scorer(self.best_estimator_, X, y, sample_weight=sample_weight)
        return score[self.refit] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """The routing of `GridSearchCV`, with the search's own requests, as from `set_fit_request(groups=True)`."""
        return super().get_metadata_routing().add_self_request(self)

    @available_if(_best_estimator_has("predict_interval"))
    def predict_interval(self, X: Rows, confidence_level: float = 0.9, *, sample_weight: Any = None) -> Matrix:
        """Return the best estimator's prediction intervals."""
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict_interval(X, confidence_level, sample_weight=sample_weight)

    @available_if(_best_estimator_has("predict_set"))
    def predict_set(self, X: Rows, confidence_level: float = 0.9, *, sample_weight: Any = None) -> Matrix:
        """Return the best estimator's prediction sets."""
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict_set(X, confidence_level, sample_weight=sample_weight)

    @property
    def certificate_(self) -> Certificate:
        check_is_fitted(self, "best_estimator_")
        return fitted_final(self.best_estimator_).certificate_


def _advance_by(advance: Callable[[float], None] | None, share: float, fraction: float) -> None:
    if advance:
        advance(share * fraction)
