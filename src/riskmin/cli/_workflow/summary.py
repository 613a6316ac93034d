"""A model and its validation as plain values, from which the JSON, the terminal's text and the report are all made."""

import contextlib
import re
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from riskmin._base.compressed import is_compressed
from riskmin._runtime.rows import count_rows
from riskmin.certificate._record import as_values
from riskmin.cli._workflow import Summary
from riskmin.cli._workflow.data import FitData
from riskmin.cli._workflow.trainer import PARAM_PREFIX, Trainer
from riskmin.cli._workflow.validation import TrainedModel, Validation
from riskmin.selection import SearchCV
from riskmin.selection._grid import grid_edges
from riskmin.selection._stages import fitted_final, positive_position, unwrap, unwrap_search
from riskmin.tables import Column
from riskmin.tables._base import TableModel, one_line_repr
from riskmin.tables._coefficients import output_names
from riskmin.tables._input import TableInput
from riskmin.tables._numerals import PERCENT
from riskmin.tables._sparse import SparsePreprocessor
from riskmin.tree import export_text

_MAX_RULE_DEPTH = 5
_MEMBER_TITLES = {
    "euclidean": "Euclidean kernel",
    "l1": "L1 kernel",
    "trees": "boosted trees",
    "linear": "linear model",
    "sparse": "sparse columns' terms",
}


def summarise_data(data: FitData) -> Summary:
    summary: Summary = {
        "file": data.name,
        "rows": data.n_all_rows,
        "remarks": data.metadata.remarks,
        "task": data.task,
        "target": data.target_name,
    }
    if data.task == "classification":
        summary["classes"] = np.unique(data.y_train).tolist()
    return summary


def summarise_fit(validation: Validation, final: TrainedModel) -> Summary:
    summary = summarise_model(final.model) | summarise_data(validation.data)
    for name, reason in validation.data.metadata.unused_columns.items():
        summary["columns"].append(Column(name, "ignore", f"no feature, as it is {reason}", 0)._asdict())
    return summary | {
        "notes": _add_fit_notes(summary["notes"], validation.trainer),
        "search": None if final.search is None else _summarise_search(final.search),
        "validation": validation.description,
        "metric": validation.trainer.metric,
        "scores": validation.scores(),
        "baselines": validation.baseline_scores(),
        **validation.confusion(positive_position(final.model)),
    }


def summarise_model(model: Any) -> Summary:
    """Summarise any model that `load` can return."""
    outer = unwrap(model)
    final = fitted_final(model)
    summary: Summary = {"task": None}
    if is_classifier(model):
        summary["task"] = "classification"
        if hasattr(model, "classes_"):  # a search that was not refitted has none
            summary["classes"] = model.classes_.tolist()
    elif is_regressor(model):
        summary["task"] = "regression"

    if isinstance(outer, TableModel):
        summary |= _summarise_table_model(outer)
    elif isinstance(outer, TableInput):
        summary |= {"columns": [column._asdict() for column in outer.columns_], "notes": outer._model_lines()}
    elif hasattr(model, "feature_names_in_"):
        treatment = "as it is" if final is outer else "through the pipeline"
        summary["columns"] = [Column(name, "number", treatment, 1)._asdict() for name in model.feature_names_in_]
    if is_compressed(outer):
        summary |= {"distance": outer.distance_, "change": outer.change_._asdict()}
    certificate = getattr(final, "certificate_", None)
    return summary | {
        "n_features_in": getattr(model, "n_features_in_", None),
        "estimator": one_line_repr(outer.estimator_ if isinstance(outer, TableModel) else outer),
        "parameters": final.get_params(deep=False),
        "size": _describe_size(final),
        "certificate": None if certificate is None else as_values(certificate),
    }


def summarise_contents(model: Any) -> Summary:
    """Return a tree's rules, or a linear model's coefficients, or for other models nothing."""
    outer = unwrap(model)
    final = fitted_final(model)
    if hasattr(final, "tree_"):
        # A table model can give its tree's thresholds in the units of the columns.
        owner = outer if isinstance(outer, TableModel) and unwrap_search(outer.estimator_) is final else final
        names = _feature_names(outer, final) or None
        return {"rules": export_text(owner, feature_names=names, max_depth=_MAX_RULE_DEPTH)}
    if not hasattr(final, "coef_"):
        return {}
    summary = _summarise_coefficients(final, _feature_names(outer, final))
    if isinstance(outer, TableModel) and unwrap_search(outer.estimator_) is final:
        summary |= _in_own_units(outer, list(summary["coefficients"]))
    return summary


def _in_own_units(model: TableModel, ranked_names: list[str]) -> Summary:
    """Return a table model's coefficients in its columns' units, in order of their sizes on prepared features."""
    terms, intercept, references, _ = model.coefficients()
    if isinstance(model._preprocessor, SparsePreprocessor):
        terms = dict(zip(_feature_names(model, None), terms.values(), strict=True))
    names = [name for name in dict.fromkeys([*ranked_names, *terms]) if np.any(terms.get(name, 0))]
    return {
        "coefficients": {name: np.ravel(terms[name]).tolist() for name in names},
        "intercepts": np.ravel(intercept).tolist(),
        "references": references,
    }


def _summarise_table_model(model: TableModel) -> Summary:
    summary: Summary = {
        "target": model._target_name,
        "columns": [column._asdict() for column in model.columns_],
        "notes": model._notes(),
        "reason": model.reason_,
    }
    if getattr(model, "threshold_", None) is not None:
        summary["threshold"] = model.threshold_
    if (provenance := model._provenance) and not is_compressed(model):  # The scores are the original's.
        summary |= {"rows": provenance.n_rows, "validation": provenance.validation, "scores": provenance.scores}
    return summary


def _add_fit_notes(model_notes: list[str], trainer: Trainer) -> list[str]:
    """Add to a model's own notes what the command has done outside it."""
    data = trainer.data
    options = trainer.options
    notes = list(model_notes)
    if data.sample.weights is not None and not options.weights_are_counts:  # the model may have got them rescaled
        notes = [note for note in notes if not note.startswith("Weights")]
        notes.append(f"Weights: rescaled to a mean of 1, from {data.mean_weight:.6g}.")
    if data.metadata.target_unit == PERCENT:
        notes.append("Target: percentages, which are predicted as fractions.")
    if options.tune and data.population is not None:
        notes.append("Tuning: on a sample of the rows.")
    if options.balanced and getattr(trainer.estimator, "probability", False):
        notes.append("Probabilities: for the data's own shares. A prediction weighs them by class.")
    return notes


def _feature_names(outer: Any, final: Any) -> list[str]:
    """Return the names of the features that the `final` estimator sees, or an empty list if they have none."""
    preprocessor = getattr(outer, "_preprocessor", None)
    if isinstance(preprocessor, SparsePreprocessor) and outer._provenance:
        return preprocessor.names_from("index ", outer._provenance.first_index)
    names = list(getattr(outer, "feature_names_out_", getattr(final, "feature_names_in_", ())))
    if not names and isinstance(outer, Pipeline) and hasattr(outer, "feature_names_in_"):
        with contextlib.suppress(AttributeError):  # a step need not name its outputs
            names = list(outer[:-1].get_feature_names_out())
    return names


def _summarise_coefficients(model: Any, feature_names: list[str]) -> Summary:
    """Return the coefficients of each feature that has any other than zero, with one for each output, largest first."""
    coef = sparse.csc_array(model.coef_ if sparse.issparse(model.coef_) else np.atleast_2d(model.coef_))
    n_outputs = coef.shape[0]
    sizes = abs(coef).max(axis=0).toarray()
    used = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    names = [feature_names[index] if feature_names else f"x{index}" for index in used]
    return {
        "outputs": output_names(model),
        "coefficients": dict(zip(names, coef[:, used].T.toarray().tolist(), strict=True)),
        "intercepts": np.broadcast_to(model.intercept_, n_outputs).tolist(),
    }


def _describe_size(model: Any) -> str | None:
    if hasattr(model, "tree_"):
        return f"{model.get_n_leaves():,} leaves, to a depth of {model.get_depth()}"
    if hasattr(model, "member_weights_"):
        return _describe_members(model.member_weights_)
    if hasattr(model, "cv") and hasattr(model, "coef_"):
        return _describe_chosen_penalty(model)
    if not (hasattr(model, "support_") or is_compressed(model)):
        return None
    what = "support vectors" if getattr(model, "landmarks", None) is None else "landmarks"
    kernel = re.sub(r"\d+\.\d{7,}(e[-+]\d+)?", lambda number: f"{float(number[0]):.6g}", str(model.kernel_))
    if is_compressed(model):
        return f"compressed to {count_rows(model.support_vectors_):,} vectors, with the kernel {kernel}"
    return f"{len(model.support_):,} {what}, with the kernel {kernel}"


def _describe_chosen_penalty(model: Any) -> str:
    settings = []
    for name in ("alpha", "C", "l1_ratio"):
        if values := dict.fromkeys(np.ravel(getattr(model, f"{name}_", ()))):
            settings.append(f"{name} = {', '.join(f'{value:.6g}' for value in values)}")
    return f"{' and '.join(settings)}, by cross-validation"


def _describe_members(weights: dict[str, float]) -> str:
    heaviest_first = sorted(filter(weights.__getitem__, weights), key=weights.__getitem__, reverse=True)
    shares = [f"{_MEMBER_TITLES[name]} ({weights[name] / sum(weights.values()):.0%})" for name in heaviest_first]
    return f"a blend of {', '.join(shares)}" if shares else "a constant prediction"


def _summarise_search(search: SearchCV) -> Summary:
    results = search.cv_results_
    # With successive halving, only the first round has every candidate.
    candidates = (search.narrowing_[0]["cv_results"] if search.narrowing_ else results)["params"]
    edges = grid_edges(candidates, results["params"], results["mean_test_score"], search.best_index_)
    return {
        "best": {key.removeprefix(PARAM_PREFIX): value for key, value in search.best_params_.items()},
        "candidates": len(candidates),
        "metric": search.scoring.metric,
        "folds": search.n_splits_,
        "subsamples": [halving_round["n_samples"] for halving_round in search.narrowing_],
        "edges": [edge.removeprefix(PARAM_PREFIX) for edge in edges],
    }
