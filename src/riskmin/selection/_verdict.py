"""The rules by which the risks of a cross-validation give a verdict of overfitting or underfitting."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from riskmin._base.estimator import traits_of
from riskmin._runtime.warnings import muted
from riskmin.selection._held_out import RiskEstimate
from riskmin.selection._hyperparameters import HyperparameterChange, apply_change, describe_changes, suggest_changes
from riskmin.selection._stages import fitted_final

Verdict = Literal["good fit", "overfitting", "underfitting", "inconclusive"]

# These three are fractions of the reducible risk. Anything smaller is not worth acting on.
_LARGE_GAP = 0.1  # of validation risk over training risk
_LARGE_EXCESS = 0.05  # of validation risk over the Bayes risk
_LARGE_GAIN = 0.03  # from changing a hyperparameter
# With no Bayes risk to go by, a model underfits if its training risk is above this fraction of a constant's.
_MAX_TRAINING_FRACTION = 0.75
# With fewer observations, a standard error is itself too uncertain to go by.
_MIN_SAMPLE_SIZE = 30
# Two risks are called close if neither is more than this many times the other.
_CLOSE_RATIO = 1.25
# The most hyperparameters that are probed in each direction.
_MAX_PROBES = 2

_TOO_LITTLE_EVIDENCE: tuple[Verdict, str] = (
    "inconclusive",
    "There are too few independent rows, or too little to predict, to tell.",
)


class _Probe(NamedTuple):
    """A change of one hyperparameter, and the validation risk that it gave."""

    change: HyperparameterChange
    validation: RiskEstimate


class Evidence(NamedTuple):
    """What a cross-validation measured. Its two methods return a verdict and the advice that goes with it."""

    #: The fitted model of one fold.
    model: Any
    training: RiskEstimate
    validation: RiskEstimate
    #: The best constant, on the held-out rows.
    constant: RiskEstimate
    bayes_risk: float | None
    #: Whether the advice quotes the square root of a risk.
    report_rmse: bool

    def verdict_by_rule(self) -> tuple[Verdict, str]:
        """The verdict from the risks alone."""
        if traits_of(fitted_final(self.model)).tunes_itself:
            return self._verdict_of_self_tuned()
        training = self.training
        validation = self.validation
        constant_risk = self.constant.risk
        reducible = self._reducible_risk
        gap = validation.risk - training.risk if training.is_clearly_below(validation) else 0.0
        restrain = f"{self._how_to_restrain} More rows would help too."

        if math.isinf(gap):
            return "overfitting", f"The model gives no chance at all to the label of some held-out row. {restrain}"
        if self.bayes_risk is None:
            if gap > _LARGE_GAP * reducible:
                return "overfitting", f"{self._gap_in_words}. {restrain}"
        elif self._has_large_excess:
            if gap > max(training.risk - self.bayes_risk, 0.0):  # most of the excess is the gap
                return "overfitting", f"{self._gap_in_words}. {restrain}"
            return "underfitting", (
                f"Training and validation risk are both well above the Bayes risk. {self._how_to_free}"
            )

        if not self._is_precise:
            return _TOO_LITTLE_EVIDENCE
        if self.bayes_risk is not None:
            return self._verdict_without_excess(self.bayes_risk)
        if training.risk > _MAX_TRAINING_FRACTION * constant_risk:
            degree = "little" if training.risk < constant_risk else "no"
            return "underfitting", (
                f"Even on its training rows, the model is {degree} better than a constant. {self._how_to_free} If that "
                "does not help, the features say little about y."
            )
        if validation.risk - training.risk > 2 * _LARGE_GAP * reducible:
            return "inconclusive", f"{self._gap_in_words}, but that is too noisy to tell."
        return "good fit", f"{self._good_fit_in_words}. A model of another kind may still do better."

    def _verdict_of_self_tuned(self) -> tuple[Verdict, str]:
        """The verdict on a model that chose its own regularisation, and may interpolate on purpose."""
        validation = self.validation
        if not self._is_precise:
            return _TOO_LITTLE_EVIDENCE
        if self.constant.is_clearly_below(validation):
            return "overfitting", (
                "What the model learnt from its training rows does not carry over to the held-out ones. If the rows "
                "come in groups, give those. If they drift over time, try a linear model."
            )
        if self._has_large_excess:
            return "underfitting", "The validation risk is well above the Bayes risk. More rows would help."
        if self.bayes_risk is not None:
            return self._verdict_without_excess(self.bayes_risk)
        if not validation.is_clearly_below(self.constant):
            return "underfitting", "The model has found little in the features. More rows or other features may help."
        return "good fit", (
            "The model chose its own regularisation on held-out rows, so a low training risk is no sign of "
            "overfitting. Only more rows or other features are likely to help."
        )

    def _verdict_without_excess(self, bayes_risk: float) -> tuple[Verdict, str]:
        """The verdict on a validation risk that is not clearly above the Bayes risk."""
        validation = self.validation
        noise = max(validation.standard_error(), bayes_risk / validation.effective_size)
        if validation.risk < bayes_risk - 3 * noise:
            return "inconclusive", (
                "The validation risk is below the Bayes risk, which no model can be. Either that figure is too "
                "high, or held-out rows leak into training, as repeated, grouped or consecutive rows do."
            )
        if _are_close(validation.risk, bayes_risk):
            return "good fit", "The validation risk is near the Bayes risk, so no model could do much better."
        return "good fit", (
            "The validation risk differs from the Bayes risk by no more than chance, or by little beside a "
            "constant's risk."
        )

    def verdict_by_probing(self, cross_validate: Callable[[Any], RiskEstimate]) -> tuple[Verdict, str]:
        """The verdict by rule, unless a cross-validation at other hyperparameters shows otherwise."""
        verdict, reason = self.verdict_by_rule()
        if verdict == "inconclusive" or (verdict == "good fit" and self.bayes_risk is not None):
            return verdict, reason
        if verdict == "overfitting" or self.training.is_clearly_below(self.validation):
            probes = self._probe(cross_validate, more_flexible=False)
            if gain := self._gain_in_words(probes):
                return "overfitting", f"The training risk is below the validation risk. {self._how_to_restrain} {gain}"
            if verdict == "overfitting":
                if not self._is_gap_harmless(probes):
                    return verdict, reason
                verdict = "good fit"
                reason = "The training risk is below the validation risk, but restraining the model does not help."
        if gain := self._gain_in_words(self._probe(cross_validate, more_flexible=True)):
            return "underfitting", f"A freer model does better. {self._how_to_free} {gain}"
        return verdict, reason

    def _probe(self, cross_validate: Callable[[Any], RiskEstimate], *, more_flexible: bool) -> list[_Probe]:
        changes = suggest_changes(self.model, more_flexible=more_flexible)
        testable = [change for change in changes if change.proposed is not None]
        probes = []
        for change in testable[:_MAX_PROBES]:
            changed_model = apply_change(self.model, change)
            if changed_model is None:
                continue
            try:
                with muted():
                    probes.append(_Probe(change, cross_validate(changed_model)))
            except ValueError:  # the value is out of range, as an infeasible nu is
                continue
        return probes

    def _is_gap_harmless(self, restrained: list[_Probe]) -> bool:
        """Whether the gap between the risks is mild, and every less flexible model did worse."""
        risk = self.validation.risk
        is_mild = self.bayes_risk is None and risk - self.training.risk < 3 * _LARGE_GAP * self._reducible_risk
        # Equal risks may differ by rounding, and on which side depends on the CPU.
        return is_mild and bool(restrained) and all(probe.validation.risk > risk * (1 + 1e-9) for probe in restrained)

    @property
    def _is_precise(self) -> bool:
        scale = self._reducible_risk if self._reducible_risk > 0 else self.constant.risk
        return self.validation.effective_size >= _MIN_SAMPLE_SIZE and 4 * self.validation.standard_error() < scale

    @property
    def _has_large_excess(self) -> bool:
        """Whether the validation risk is well above a known Bayes risk."""
        least = max(2 * self.validation.standard_error(), _LARGE_EXCESS * self._reducible_risk)
        return self.bayes_risk is not None and self.validation.risk - self.bayes_risk > least

    @property
    def _reducible_risk(self) -> float:
        """The best constant's risk, less the Bayes risk if that is known."""
        return self.constant.risk - (self.bayes_risk or 0.0)

    @property
    def _how_to_restrain(self) -> str:
        return f"To restrain the model, {describe_changes(self.model, more_flexible=False)}."

    @property
    def _how_to_free(self) -> str:
        return f"To give the model more freedom, {describe_changes(self.model, more_flexible=True)}."

    def _gain_in_words(self, probes: list[_Probe]) -> str | None:
        """A sentence on the best probe, if it is clearly and usefully better than the model."""
        if not probes:
            return None
        change, probed = min(probes, key=lambda probe: probe.validation.risk)
        gain = self.validation.risk - probed.risk
        if not (probed.is_clearly_below(self.validation) and gain > _LARGE_GAIN * self._reducible_risk):
            return None
        value = repr(change.proposed) if isinstance(change.proposed, str) else f"{change.proposed:.4g}"
        if self.report_rmse:
            return f"With {change.name}={value}, the validation RMSE is {math.sqrt(probed.risk):.4g}."
        return f"With {change.name}={value}, the validation risk is {probed.risk:.4g}."

    @property
    def _gap_in_words(self) -> str:
        degree = "far below" if 2 * self.training.risk < self.validation.risk else "below"
        return f"The training risk is {degree} the validation risk"

    @property
    def _good_fit_in_words(self) -> str:
        training = self.training.risk
        validation = self.validation.risk
        if _are_close(training, validation):
            degree = "well below" if 2 * max(training, validation) < self.constant.risk else "below"
            return f"The training and validation risks are close, and {degree} a constant's"
        if validation < training:
            return "The validation risk is below the training risk, and both are below a constant's"
        return f"{self._gap_in_words}, but the gap is small beside a constant's risk"


def _are_close(first: float, second: float) -> bool:
    return max(first, second) <= _CLOSE_RATIO * min(first, second)
