"""Scoring each family of models on the same held-out rows."""

from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from riskmin._runtime.rows import as_vectors
from riskmin.cli._workflow import Summary
from riskmin.cli._workflow.data import FitData
from riskmin.cli._workflow.estimators import LOSSES
from riskmin.cli._workflow.metrics import METRICS
from riskmin.cli._workflow.splits import validation_split
from riskmin.cli._workflow.summary import summarise_data
from riskmin.cli._workflow.trainer import FitOptions, PreprocessedData, Trainer, preprocess, with_copies
from riskmin.cli._workflow.validation import ShowProgress, Validation
from riskmin.selection._recommend import LANDMARKS, estimate_seconds
from riskmin.tables._base import one_line_repr

# A family is left out if one fit would take longer than this.
_MAX_FIT_SECONDS = 120.0
_OPTIMAL_TREE_SECONDS = 10.0


def compare_models(data: FitData, options: FitOptions, show_progress: ShowProgress) -> Summary:
    """Return the families' results, sorted by risk. One that cannot be fitted has a reason in place of its scores."""
    preprocessed = preprocess(data, options)
    data = with_copies(data, preprocessed)
    split = validation_split(data)
    if not split.folds:
        raise ValueError(f"{data.name} has too few rows to hold any out.")
    default = Trainer(data, options, preprocessed)

    def validate(space: str) -> Validation:
        if space == "adaptive" and default.space != "adaptive":
            raise ValueError("it does not suit data of this size and shape. `riskmin fit --model adaptive` tries it.")
        _check_worthwhile(space, data, preprocessed)
        family_options = replace(
            options,
            space="auto" if space == default.space else space,  # so that the model which `fit` gives is among them
            parameters={"time_limit": _OPTIMAL_TREE_SECONDS} if space == "optimal-tree" else {},
            calibrate=False,
        )
        trainer = Trainer(data, family_options, preprocessed)
        return Validation(trainer, split, lambda title: show_progress(f"{space}: {title}"))

    results: list[dict[str, Any]] = []
    baselines = {}
    for space in LOSSES[data.task]:
        try:
            validation = validate(space)
        except (ValueError, MemoryError) as error:
            results.append({"model": space, "risk": None, "reason": str(error) or "there is not enough memory."})
            continue
        baselines = validation.baseline_scores()
        results.append(
            {
                "model": space,
                "estimator": one_line_repr(validation.fold_models[-1].model.estimator_),
                **_with_risk(validation.scores(), default.metric),
                "seconds": median(trained.seconds for trained in validation.fold_models),
            }
        )
    if not baselines:
        raise ValueError(results[0]["reason"])
    return summarise_data(data) | {
        "validation": split.description,
        "metric": default.metric,
        "models": sorted(results, key=lambda result: np.inf if result["risk"] is None else result["risk"]),
        "baselines": {name: _with_risk(scores, default.metric) for name, scores in baselines.items()},
    }


def _with_risk(scores: dict[str, float], metric: str) -> dict[str, Any]:
    risk = scores.get(metric)
    if risk is not None and METRICS[metric].greater_is_better:
        risk = 1 - risk
    return {"risk": risk, "scores": scores}


def _check_worthwhile(space: str, data: FitData, preprocessed: PreprocessedData) -> None:
    if space not in ("kernel", "landmarks"):
        return
    if space == "landmarks" and data.n_train <= 2 * LANDMARKS:
        raise ValueError("with so few rows, it would be much the same as the exact kernel model.")
    n_classes = len(np.unique(data.sample.y)) if data.task == "classification" else 0
    exact_seconds, landmark_seconds = estimate_seconds(as_vectors(preprocessed.X), np.arange(data.n_train), n_classes)
    seconds = exact_seconds if space == "kernel" else landmark_seconds
    if seconds > _MAX_FIT_SECONDS:
        raise ValueError(
            f"one fit would take about {seconds / 60:.0f} minutes. `riskmin fit --model {space}` tries it."
        )
