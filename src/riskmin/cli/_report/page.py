"""The HTML report: one page that needs no other file, and runs no script."""

import math
from typing import Any

import jinja2
import numpy as np

from riskmin import __version__
from riskmin.cli._report import certificate, formatting, pictures
from riskmin.cli._report.glossary import METRIC_MEANINGS, terms_in
from riskmin.cli._report.held_out import held_out_sections
from riskmin.cli._workflow import Summary
from riskmin.cli._workflow.diagnosis import diagnose_folds
from riskmin.cli._workflow.effects import main_effects
from riskmin.cli._workflow.importance import permutation_importances
from riskmin.cli._workflow.metrics import METRICS, Metric
from riskmin.cli._workflow.summary import summarise_contents
from riskmin.cli._workflow.trainer import PARAM_PREFIX
from riskmin.cli._workflow.validation import TrainedModel, Validation
from riskmin.losses import Absolute, Pinball, Squared, ZeroOne
from riskmin.selection import SearchCV

_OPTIONAL_SECTIONS = [
    "confusion",
    "curves",
    "thresholds",
    "residuals",
    "interval",
    "over_time",
    "importance",
    "effects",
    "worst",
    "diagnosis",
    "search",
]
# The most entries that each table shows.
_MAX_COLUMNS = 500
_MAX_IMPORTANCES = 30
_MAX_CANDIDATES = 8
_LOSS_TITLES: dict[type, str] = {ZeroOne: "error rate", Squared: "RMSE", Absolute: "MAE", Pinball: "pinball loss"}


def render_page(summary: Summary, validation: Validation, final: TrainedModel, warnings: list[str]) -> str:
    sections: dict[str, Any] = dict.fromkeys(_OPTIONAL_SECTIONS)
    if validation.outputs is not None:
        sections |= held_out_sections(validation, final.model)
        sections["importance"] = _importance_section(validation)
        sections["diagnosis"] = _diagnosis_section(validation)
    if "confusion" in summary:
        sections["confusion"] = _confusion_section(summary, validation)
    if effects := main_effects(final.model, validation.data):
        sections["effects"] = {"picture": pictures.effect_plots(effects), "columns": effects}
    sections["tunes_itself"] = not validation.trainer.has_choices
    if final.search is not None and validation.trainer.has_choices:
        sections["search"] = _search_section(final.search, formatting.SEARCH_METRICS[summary["search"]["metric"]])
    return _load_template().render(
        summary=summary,
        certificate=certificate,
        formatting=formatting,
        metrics=METRICS,
        warnings=warnings,
        rules=summarise_contents(final.model).get("rules"),
        held_out_file=validation.data.held_out_file,
        meanings=METRIC_MEANINGS,
        terms_in=terms_in,
        max_columns=_MAX_COLUMNS,
        version=__version__,
        **sections,
    )


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": formatting.format_number,
        "score": formatting.format_score,
        "parameter": formatting.format_parameter,
        "count": formatting.format_count,
        "share": formatting.format_share,
    }
    return environment.get_template("page.html")


def _confusion_section(summary: Summary, validation: Validation) -> dict[str, Any]:
    counts = np.array(summary["confusion"]["counts"])
    measures = {own["class"]: own for own in summary["by_class"]}
    return {
        "names": [str(label) for label in summary["confusion"]["classes"]],
        "counts": counts,
        "shares": counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300),
        "measures": [measures.get(label, {}) for label in summary["confusion"]["classes"]],
        "is_weighted": bool(np.ptp(validation.weights[validation.held_out])),
    }


def _importance_section(validation: Validation) -> dict[str, Any]:
    importances, n_columns = permutation_importances(validation)
    importances = [column for column in importances if np.isfinite(column.mean)]
    largest = max((column.mean for column in importances if column.mean > 0), default=1.0)
    bars = [(column, 100 * max(column.mean, 0) / largest) for column in importances[:_MAX_IMPORTANCES]]
    return {"bars": bars, "n_tried": len(importances), "n_columns": n_columns}


def _diagnosis_section(validation: Validation) -> dict[str, Any]:
    diagnosis = diagnose_folds(validation)
    rows = [
        ("training rows", diagnosis.training_risk, diagnosis.training_error),
        ("held-out rows", diagnosis.validation_risk, diagnosis.validation_error),
        (f"baseline: {diagnosis.baseline}", diagnosis.baseline_risk, diagnosis.baseline_error),
    ]
    if isinstance(diagnosis.loss, Squared):
        rows = [(name, *_square_root(risk, error)) for name, risk, error in rows]
    loss_title = _LOSS_TITLES[type(diagnosis.loss)]
    if validation.trainer.options.balanced:
        loss_title = f"balanced {loss_title}"
    if validation.trainer.options.threshold is not None:
        loss_title += ", with no threshold"
    return {"verdict": diagnosis.verdict, "advice": diagnosis.advice, "rows": rows, "loss": loss_title}


def _square_root(risk: float, standard_error: float) -> tuple[float, float]:
    """Return the square root of a risk, and its standard error by the delta method."""
    root = math.sqrt(risk)
    return root, standard_error / (2 * root) if root else 0.0


def _search_section(search: SearchCV, metric: Metric) -> dict[str, Any]:
    results = search.cv_results_
    sign = 1 if metric.greater_is_better else -1  # a search negates a loss
    keys = list(search.best_params_)
    rows = [
        ([results["params"][index][key] for key in keys], sign * results["mean_test_score"][index])
        for index in np.argsort(results["rank_test_score"], kind="stable")[:_MAX_CANDIDATES]
    ]
    return {
        "names": [key.removeprefix(PARAM_PREFIX) for key in keys],
        "rows": rows,
        "title": metric.title,
        "picture": pictures.search_heat_map(search, metric.title if sign > 0 else f"minus the {metric.title}"),
    }
