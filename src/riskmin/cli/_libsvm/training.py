"""svm-train's problem, and the model that solves it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskmin._base import svm_plans
from riskmin._base.classes import largest_nu
from riskmin._fit.folds import stratified_folds
from riskmin._runtime.csr import CsrRows
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.warnings import advise, muted
from riskmin.certificate import Certificate, exact_fit_certificate
from riskmin.cli._datafiles.errors import FileReporter
from riskmin.cli._datafiles.libsvm import LibsvmRows
from riskmin.cli._datafiles.limits import MAX_INDEX
from riskmin.cli._libsvm.coupling import couple_pairs
from riskmin.cli._libsvm.density_marks import N_MARKS, density_marks
from riskmin.cli._libsvm.features import training_matrix
from riskmin.cli._libsvm.machine import LibsvmMachine
from riskmin.cli._libsvm.model import CLASSIFIERS, KERNEL_TYPES, REGRESSORS, LibsvmModel
from riskmin.cli._libsvm.precomputed import kernel_matrix, serial_numbers

_SVM_TYPES = {
    "c_svc": svm_plans.C_SVC,
    "nu_svc": svm_plans.NU_SVC,
    "one_class": svm_plans.ONE_CLASS,
    "epsilon_svr": svm_plans.EPSILON_SVR,
    "nu_svr": svm_plans.NU_SVR,
}


@dataclass(frozen=True, kw_only=True)
class LibsvmSettings:
    svm_type: str
    kernel_type: str
    #: By the estimators' names for them. Each type of SVM reads only its own.
    parameters: dict[str, Any]
    #: The factors of C that -w gives, by label.
    label_weights: dict[float, float]


class LibsvmTrainer:
    """A training file and svm-train's settings, from which to fit a model or to cross-validate.

    Classes are numbered in LIBSVM's order, which settles tied votes and the order of the probabilities.
    """

    def __init__(self, settings: LibsvmSettings, rows: LibsvmRows, reporter: FileReporter) -> None:
        self._svm_type = settings.svm_type
        self._kernel_type = settings.kernel_type
        self._rows = rows
        self._reporter = reporter
        self._parameters: dict[str, Any] = settings.parameters | {
            "kernel": "poly" if settings.kernel_type == "polynomial" else settings.kernel_type,
            "gamma": settings.parameters["gamma"] or 1 / max(rows.max_index, 1),
        }

        self._labels = np.empty(0)
        self._y: Array = rows.labels
        if settings.svm_type in CLASSIFIERS:
            self._labels, self._y = _encode_labels(rows.labels)
            if len(self._labels) > max(len(self._y) / 2, 10):
                reporter.warn(f"there are {len(self._labels):,} classes in {len(self._y):,} rows. Regression is -s 3.")
            self._class_weights = self._weights_by_class(settings.label_weights)
            self._parameters["class_weight"] = dict(enumerate(self._class_weights)) if settings.label_weights else None
        if settings.svm_type == "nu_svc" and len(self._labels) > 1:
            self._check_nu()

        if settings.kernel_type == "precomputed":
            self._serials = serial_numbers(rows, reporter)
            self._X: Rows = kernel_matrix(rows, self._serials, reporter)
        else:
            self._X = training_matrix(rows.X)

    def fit(self) -> tuple[LibsvmModel, Certificate]:
        self._check_labels_are_integers()
        if len(self._labels) == 1:
            self._reporter.warn(f"every row has the label {self._labels[0]:g}, so the model always predicts that.")
            return self._constant_model(), exact_fit_certificate()

        machine = self._fit_machine(self._X, self._y)
        layout = machine.result.support
        assert layout is not None
        if self._kernel_type == "precomputed":
            n_vectors = len(layout.support)
            serials = self._serials[layout.support].astype(np.float64)
            vectors = CsrRows(np.arange(n_vectors + 1), np.zeros(n_vectors, np.intp), serials, (n_vectors, 1))
        else:
            vectors = self._rows.X.take(layout.support).without_zeros()
        model = self._make_model(layout.counts, layout.coefficients, vectors, rho=-machine.result.predictor.intercepts)
        if self._parameters["probability"]:
            model = self._add_probabilities(model, machine)
        return model, machine.certificate_

    def cross_val_predict(self, n_folds: int) -> Vector:
        """Return each row's prediction from a model that was fitted without it."""
        if len(self._y) < 2:
            raise self._reporter.error("it has one row, which is too few to cross-validate.")
        is_classifier = self._svm_type in CLASSIFIERS
        predictions = np.empty(len(self._y))
        n_unconverged = 0
        for train, test in stratified_folds(self._y, n_folds):
            y = self._y[train]
            if is_classifier and (y == y[0]).all():
                predictions[test] = y[0]
                continue
            nu = self._parameters["nu"]
            if self._svm_type == "nu_svc":  # a fold's classes may be less even than the whole file's
                nu = min(nu, self._largest_nu(y)[0])
            with muted():
                machine = self._fit_machine(self._rows_of(train, train), y, nu=nu)
            predictions[test] = self._predict(machine, self._rows_of(test, train))
            if not machine.certificate_.converged:
                n_unconverged += 1
        if n_unconverged:
            advise(f"{n_unconverged} of the cross-validation's fits did not converge. Fit without -v to see why.")
        return self._labels[predictions.astype(np.intp)] if is_classifier else predictions

    def _weights_by_class(self, label_weights: dict[float, float]) -> list[float]:
        labels = self._labels.tolist()
        for label in sorted(label_weights.keys() - set(labels)):
            self._reporter.warn(f"no row has the label {label:g}, so -w{label:g} has no effect.")
        return [label_weights.get(label, 1.0) for label in labels]

    def _largest_nu(self, y: Array) -> tuple[float, int, int]:
        return largest_nu(np.bincount(y, minlength=len(self._labels)) * np.array(self._class_weights))

    def _check_nu(self) -> None:
        max_nu, lightest, heaviest = self._largest_nu(self._y)
        if self._parameters["nu"] > max_nu * (1 + 1e-12):
            raise self._reporter.error(
                f"-n {self._parameters['nu']:g} is infeasible: the largest feasible nu is {max_nu:.12g}, which is "
                f"twice the share of label {self._labels[lightest]:g} in its rows together with those of label "
                f"{self._labels[heaviest]:g}, as -w weighs them."
            )

    def _check_labels_are_integers(self) -> None:
        bad = self._labels[(self._labels % 1 != 0) | (np.abs(self._labels) > MAX_INDEX)]
        if len(bad):
            raise self._reporter.error(
                f"the label {bad[0]} cannot be a class in LIBSVM's model format, which holds only whole numbers "
                "of 32 bits. Number the classes, use -s 3 for regression, or use `riskmin fit`.",
                self._rows.lines[np.argmax(self._rows.labels == bad[0])],
            )

    def _fit_machine(self, X: Rows, y: Array, **changes: Any) -> LibsvmMachine:
        machine = LibsvmMachine(_SVM_TYPES[self._svm_type], self._parameters | changes)
        return machine.fit(X, y, is_classifier=self._svm_type in CLASSIFIERS)

    def _rows_of(self, rows: Indices, train: Indices) -> Rows:
        """Return some rows for a fit to the rows `train`, which are the columns of a precomputed kernel."""
        return self._X[np.ix_(rows, train)] if self._kernel_type == "precomputed" else self._X[rows]

    def _predict(self, machine: LibsvmMachine, X: Rows) -> Array:
        """Predict as LIBSVM does, which with probabilities is the likeliest class."""
        if self._svm_type not in CLASSIFIERS:
            scores = machine.from_scores(X, np.ravel)
            return scores if self._svm_type in REGRESSORS else np.where(scores >= 0, 1, -1)
        sigmoids = machine.result.calibration

        def likeliest(scores: Matrix) -> Indices:
            return couple_pairs(sigmoids.slopes * scores + sigmoids.offsets, len(machine.classes)).argmax(axis=1)

        return machine.classes[machine.from_scores(X, likeliest if machine.probability else machine._winners)]

    def _make_model(self, n_support: Indices, dual_coef: Matrix, vectors: CsrRows, rho: Vector) -> LibsvmModel:
        return LibsvmModel(
            svm_type=self._svm_type,
            kernel_type=self._kernel_type,
            kernel_parameters={name: self._parameters[name] for name in KERNEL_TYPES[self._kernel_type]},
            labels=self._labels,
            n_support=n_support,
            dual_coef=dual_coef,
            support_vectors=vectors,
            rho=rho,
        )

    def _constant_model(self) -> LibsvmModel:
        """Return the model of a single class, which has no pairs and no support vectors."""
        no_pairs = np.empty(0)
        model = self._make_model(np.zeros(1, np.intp), np.empty((0, 0)), CsrRows.empty(0), rho=no_pairs)
        return replace(model, prob_a=no_pairs, prob_b=no_pairs) if self._parameters["probability"] else model

    def _add_probabilities(self, model: LibsvmModel, machine: LibsvmMachine) -> LibsvmModel:
        if self._svm_type in CLASSIFIERS:
            # LIBSVM's form is P(first class) = 1 / (1 + exp(A score + B)).
            return replace(model, prob_a=-machine.result.calibration.slopes, prob_b=-machine.result.calibration.offsets)
        if self._svm_type in REGRESSORS:
            return replace(model, prob_a=np.array([self._laplace_scale()]))
        marks = density_marks(machine.from_scores(self._X, np.ravel))
        if marks is None:
            self._reporter.warn(
                f"the model has no probabilities, as they take at least {N_MARKS // 2} training rows on each side "
                "of the boundary. Give more rows, or a -n nearer 0.5."
            )
        return replace(model, density_marks=marks)

    def _laplace_scale(self) -> float:
        """Return the Laplace scale of the held-out errors, ignoring any beyond five standard deviations."""
        errors = np.abs(self.cross_val_predict(5) - self._y)
        return float(errors[errors <= 5 * np.sqrt(2) * errors.mean()].mean())


def _encode_labels(y: Vector) -> tuple[Vector, Indices]:
    """Return the labels in order of appearance, except that +1 goes before -1, and each row's index among them."""
    labels, first_rows, inverse = np.unique(y, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first_rows)
    return labels[order], np.argsort(order)[inverse]
