"""Whether a validated model overfits or underfits, with advice in the command line's terms."""

import copy
import re
from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._base.classes import class_weights
from riskmin._runtime.types import Array, Vector
from riskmin._runtime.warnings import muted
from riskmin.cli._workflow.trainer import PARAM_PREFIX
from riskmin.cli._workflow.validation import Validation
from riskmin.losses import Absolute, Loss, Pinball, Squared, ZeroOne
from riskmin.selection._diagnose import Diagnosis, diagnosis_of


def diagnose_folds(validation: Validation) -> Diagnosis:
    """Diagnose the models that were fitted to the folds."""
    options = validation.trainer.options
    sample = validation.data.sample
    if options.balanced:
        sample = sample._replace(weights=_balanced_on_each_side(validation))
    loss = _choose_loss(validation)
    baseline_name, baseline = _choose_baseline(validation)
    # Other hyperparameters are tried only where that is quick, and where no search has tried them.
    probe = len(validation.folds) > 1 and not (options.tune or options.balanced)
    models = [_without_threshold(trained.model) for trained in validation.fold_models]
    with muted():
        result = diagnosis_of(
            models, sample, validation.folds, loss, baseline, probe=probe, report_rmse=loss == Squared()
        )
    result = replace(result, advice=_reword(result.advice, is_tuned=options.tune))
    if baseline is None:
        return result
    named_advice = result.advice.replace("given predictions", f'baseline "{baseline_name}"')
    return replace(result, advice=named_advice, baseline=baseline_name)


def _without_threshold(model: Any) -> Any:
    """A threshold gives up some accuracy on purpose, which is no sign of a poor fit."""
    if getattr(model, "threshold", None) is None:
        return model
    model = copy.copy(model)
    model.threshold = model._threshold = None
    return model


def _choose_loss(validation: Validation) -> Loss:
    trainer = validation.trainer
    if validation.classes is not None:
        return ZeroOne()
    if trainer.metric == "pinball":
        return Pinball(trainer.quantile or 0.5)
    return Absolute() if trainer.metric == "mae" else Squared()


def _choose_baseline(validation: Validation) -> tuple[str, Array | None]:
    """Return the baseline's name and its prediction for every row, which is None for the best constant."""
    forecast = validation.persistence_baseline()
    if forecast is not None:
        return "same as last time", forecast if validation.classes is None else validation.classes[forecast]
    if validation.trainer.options.balanced:  # every class is then as good a constant as any other
        y = validation.data.sample.y
        return "any one class", np.repeat(y[validation.held_out[:1]], len(y))
    return "constant", None


def _balanced_on_each_side(validation: Validation) -> Vector:
    """Return weights that balance the classes among the held-out rows, as in the scores, and among the rest."""
    y = validation.data.sample.y
    weights = validation.weights.copy()
    is_held_out = np.isin(np.arange(len(y)), validation.held_out)
    for side in (is_held_out, ~is_held_out):
        if side.any():
            classes, labels = np.unique(y[side], return_inverse=True)
            weights[side] *= class_weights("balanced", classes, np.bincount(labels, weights[side]))[labels]
    return weights


def _reword(text: str, *, is_tuned: bool) -> str:
    """Name flags rather than classes, and drop any advice to change a hyperparameter that has been tuned."""
    if is_tuned:
        text = re.sub(r"To (restrain|give) the model.*?(?<!\d)\.(?= |$)", "The search found no better setting.", text)
        text = text.replace("would help too", "would help").replace("If that does not help, the", "Perhaps the")
    text = re.sub(r"use a Gaussian kernel, as SV. has", "use --model kernel", text)
    if PARAM_PREFIX in text:
        text = text.replace(PARAM_PREFIX, "") + " --param sets these, and --tune finds them."
    return text
