"""The parts of the docstrings that the kernel machines share."""

from riskmin._base.estimator import with_sections

_SECTIONS = {
    "{parameters}": """\
kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
    A `riskmin.kernels` object carries its own parameters. A callable takes two sets of rows and
    returns their matrix of kernel values.
degree : int, default=3
    The degree of the "poly" kernel.
gamma : {"scale", "auto"} or float, default="scale"
    The coefficient of "rbf", "poly" and "sigmoid". "scale" is 1 / (n_features * X.var()), with the rows weighted.
    Where differences between the columns' means make up over nine tenths of that variance, it is
    1 / X.var(axis=0).sum(). "auto" is 1 / n_features.
coef0 : float, default=0.0
    The constant term of "poly" and "sigmoid".
tol : float, default=1e-3
    The largest KKT violation that is allowed, for the float64 kernel. It is
    tightened in proportion where the problem's scores are smaller than 1.
shrinking : bool, default=True
    Whether to set aside rows that seem settled. It changes the time, not the tolerance.
cache_size : float, default=200
    Megabytes for kernel values, besides 4 bytes for each entry of a dense X. More helps when thousands of
    support vectors lie on the margin, or when rows are many and have hundreds of features.
verbose : bool, default=False
    Whether to show a progress bar on standard error.
max_iter : int, default=-1
    The most solver steps for each problem, or -1 for no such limit.
n_jobs : int, default=None
    The number of threads for fitting and predicting. None and -1 mean all usable cores. The model does not
    depend on it.
time_limit : float, default=None
    The seconds after which the solver stops, warns, and keeps the best model so far. Compiling is not counted.
warm_start : bool, default=False
    Whether to start from the last fit, if that had as many rows. It saves time along a path of C.
device : {"cpu", "cuda"}, default="cpu"
    Where kernel values are computed. "cuda" needs an NVIDIA GPU and the extra `gpu`. A fitted model needs neither.""",
    "{classifier parameters}": """\
probability : bool, default=False
    Whether to fit `predict_proba`, by Platt scaling on five-fold cross-validation. `predict` then gives the class of
    greatest probability times class weight, which can differ from the one that `decision_function` favours.
class_weight : dict or "balanced", default=None
    A factor on the weights of each class. "balanced" gives every class the same total weight.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    For more than two classes: a column for each class, or for each pair.
break_ties : bool, default=False
    Whether the scores settle a tied vote, rather than the order of the classes. With `probability` there is no vote.
random_state : int or RandomState, default=None
    Shuffles the folds behind `probability`. With None, they depend on the data alone.""",
    "{attributes}": """\
certificate_ : Certificate
    The evidence of optimality.
function_ : riskmin.rkhs.Function, or a tuple of them
    f, without the intercept; one for each pair of classes, where there are several.
kernel_ : Kernel, callable or "precomputed"
    The kernel that was used, with gamma resolved.
margin_ : array of shape (n_pairs,)
    2 / |f|: the width of the band between the scores -1 and +1. There is one value for each pair of
    classes, or just one.
support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
    The model, laid out and signed as in scikit-learn.
n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
    As in scikit-learn. `fit_status_` is 1 if the fit did not converge.""",
}

documented = with_sections(_SECTIONS)
