"""SVC and NuSVC."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

from riskmin._base import svm_plans
from riskmin._base.private_sklearn import Interval
from riskmin.svm._classifier_base import KernelClassifier
from riskmin.svm._docs import documented


@documented
class SVC(KernelClassifier):
    """A kernel support vector classifier (C-SVC).

    It minimises  C sum_i w_i max(0, 1 - y_i (f(x_i) + b)) + |f|^2 / 2.  More than two classes are fitted one-vs-one.

    Parameters
    ----------
    C : float, default=1.0
        The cost of the loss. A larger C means less regularisation, and infinity asks for a hard margin.
    {parameters}
    {classifier parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
        As in scikit-learn.
    {attributes}

    See Also
    --------
    NuSVC : The same models, by the share of margin errors.
    LinearSVC : A faster solver for the linear kernel.
    riskmin.ERMClassifier : Other losses, and a Nyström approximation for millions of rows.

    References
    ----------
    Cortes and Vapnik, "Support-vector networks", Machine Learning 20, 1995.

    Chang and Lin, "LIBSVM: a library for support vector machines", ACM TIST 2(3), 2011.

    Examples
    --------
    >>> model = SVC(kernel="linear").fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.decision_function([[0], [2.5]])
    array([-2. ,  0.5])
    >>> model.margin_, model.certificate_.converged
    (array([2.]), True)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelClassifier._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
    }
    _traits = svm_plans.C_SVC.traits
    _plan = svm_plans.C_SVC.plan

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())


@documented
class NuSVC(KernelClassifier):
    """A kernel support vector classifier in the nu formulation (nu-SVC).

    It is the `SVC` whose C is set, for each pair of classes, by the share of rows that may violate the margin.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight violates the margin, and at least this share is support vectors.
        It cannot exceed twice the smaller class's share of any pair's weight.
    {parameters}
    {classifier parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
        As in scikit-learn.
    {attributes}

    See Also
    --------
    SVC : The same models, by the cost C.

    References
    ----------
    Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms", Neural Computation 12(5), 2000.

    Examples
    --------
    >>> NuSVC().fit([[0], [1], [3], [4]], [0, 0, 1, 1]).predict([[0.5], [3.5]])
    array([0, 1])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelClassifier._parameter_constraints,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }
    _traits = svm_plans.NU_SVC.traits
    _plan = svm_plans.NU_SVC.plan

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())
