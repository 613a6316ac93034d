"""What the estimators of any space and any loss share."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from riskmin._base import convex
from riskmin._base.compressed import forget_compression
from riskmin._base.estimator import KERNEL_CONSTRAINTS, N_JOBS, TIME_LIMIT, Estimator, seed_of, with_sections
from riskmin._base.kernel_choice import resolve_libsvm_kernel
from riskmin._base.kernel_model import fitted_function, primal_coefficients, public_sign
from riskmin._base.private_sklearn import Interval
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Exact, Features, Nystroem, Options, Plan
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._problem import Penalty
from riskmin._runtime.types import Rows
from riskmin.kernels import Linear

LANDMARKS = [Interval(Integral, 1, None, closed="left"), "array-like", "sparse matrix"]
L1_RATIO = [Interval(Real, 0, 1, closed="both")]

documented = with_sections(
    {
        "{kernel}": """\
kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
gamma, degree, coef0
    All as in `SVC`.""",
        "{l1_ratio}": """\
l1_ratio : float, default=0.0
    With the linear kernel, f(x) = w . x, and the penalty is the elastic net  l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2.
    Above 0, some coefficients are exactly 0. Any other kernel, and landmarks, need 0.""",
        "{landmarks}": """\
landmarks : int or rows, default=None
    Asks for a Nyström approximation. It restricts f to the span of k(., l) for landmarks l. Give the number to choose
    among the rows, or the landmarks themselves. The time is then proportional to the number of rows.
random_state : int or RandomState, default=None
    Seeds the choice of landmarks. With None, they depend on the data alone.""",
        "{running}": """\
tol : float, default=None
    None is 1e-8 for a smooth loss. For one with kinks it is 1e-3, or 1e-4 with landmarks or the linear kernel. It
    bounds the relative duality gap in those two spaces, and otherwise the KKT violation.
cache_size : float, default=1000
    Megabytes for features and factorisations.
n_jobs : int, default=None
    The number of threads. None and -1 mean all usable cores. The model does not depend on it.
time_limit : float, default=None
    The seconds after which the solver stops, warns, and keeps the best model so far.
verbose : bool, default=False
    Whether to show a progress bar on standard error.
device : {"cpu", "cuda"}, default="cpu"
    Where kernel values are computed. "cuda" needs an NVIDIA GPU and the extra `gpu`. A fitted model needs neither.""",
        "{attributes}": """\
certificate_ : Certificate
    The evidence of optimality. With landmarks, it is `restricted_to` their span.
function_ : riskmin.rkhs.Function, or a tuple of them
    f, without the intercept.
intercept_ : array
    b, for each function.
kernel_ : Kernel, callable or "precomputed"
    The kernel that was used, with gamma resolved.
landmarks_ : rows or None
    The landmarks that were used; for a precomputed kernel, their numbers among the rows.
solver_ : {"decomposition", "newton", "linear", "landmarks"}
    The method that was chosen.
coef_, n_iter_, n_features_in_, feature_names_in_
    As in scikit-learn. `coef_` is only for the linear kernel without landmarks.""",
    }
)


def elastic_net_on(space: Features | Exact | Nystroem, l1_ratio: float) -> Penalty:
    """The penalty of an `l1_ratio`. Only the features themselves have coefficients for an L1 term to act on."""
    if l1_ratio and not isinstance(space, Features):
        remedy = "Use kernel='linear'" if isinstance(space, Exact) else "Use kernel='linear' and no landmarks"
        raise ValueError(
            f"l1_ratio={l1_ratio} penalises the features' own coefficients, which this model does not have. {remedy}, "
            "or l1_ratio=0. For an L1 penalty on kernel features, put LandmarkFeatures before a linear model."
        )
    return Penalty.elastic_net(l1_ratio)


class ERMModel(Estimator):
    """A model in the space that its `kernel` and `landmarks` choose. A subclass states the loss and the targets."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KERNEL_CONSTRAINTS,
        "landmarks": [None, *LANDMARKS],
        "random_state": ["random_state"],
        "tol": [None, Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "n_jobs": N_JOBS,
        "time_limit": TIME_LIMIT,
        "verbose": ["verbose"],
    }

    kernel: Any
    landmarks: Any
    random_state: Any
    tol: float | None
    _predictor: KernelPredictor | LinearPredictor

    function_ = property(fitted_function)
    coef_ = property(primal_coefficients)
    _resolve_kernel = resolve_libsvm_kernel

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            Or any sequence that the kernel takes. With `kernel="precomputed"`, the square kernel matrix.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        convex.fit(self, X, y, sample_weight)
        return self

    def _space(self, kernel: Any) -> Features | Exact | Nystroem:
        if isinstance(self.landmarks, Integral):
            return Nystroem(kernel, self.landmarks, seed_of(self.random_state))
        if self.landmarks is not None:
            return Nystroem(kernel, self.landmarks)
        return Features(merges_duplicates=True) if type(kernel) is Linear else Exact(kernel)

    def _options(self) -> Options:
        return Options(tol=self.tol)

    def _warm_start(self, summary: DataSummary, plan: Plan) -> None:
        return None

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        predictor = result.predictor
        if isinstance(predictor, LinearPredictor):  # The model file of a kernel model has no origin for the features.
            predictor = LinearPredictor(predictor.coef, predictor.intercepts)
        forget_compression(self)
        self._predictor = predictor
        self.kernel_ = Linear() if isinstance(plan.space, Features) else plan.space.kernel
        self.landmarks_ = result.landmarks
        self.intercept_ = public_sign(self) * predictor.intercepts + 0.0
        self.solver_ = result.solver
        self.n_iter_ = result.n_iter
        self.certificate_ = result.certificate()
