"""A summary as the text, or the JSON, that a command prints."""

import json
import math
from collections.abc import Sequence
from typing import Any

from riskmin._runtime.text import one_line
from riskmin.cli._report import formatting
from riskmin.cli._report.certificate import certificate_section
from riskmin.cli._report.formatting import format_number, format_score
from riskmin.cli._report.layout import INDENT, aligned_table, wrap
from riskmin.cli._workflow import Summary
from riskmin.cli._workflow.metrics import METRICS
from riskmin.cli._workflow.outliers import describe_reasons

_MAX_COLUMNS = 60
_MAX_COEFFICIENTS = 20
_MAX_MATRIX_CLASSES = 10
_LABEL_WIDTH = 11


def render_json(summary: Summary, warnings: list[str]) -> str:
    return json.dumps(_to_json_value(summary | {"warnings": warnings}), indent=2, allow_nan=False)


def render_model(summary: Summary) -> str:
    """Render each section that the summary of `fit` or `inspect` has."""
    return _join_sections(
        _data_section(summary),
        _columns_section(summary),
        _model_section(summary),
        _rules_section(summary),
        _coefficients_section(summary),
        _scores_section(summary),
        _confusion_section(summary),
        certificate_section(summary["certificate"]) if summary["certificate"] else [],
        _files_section(summary),
    )


def render_evaluation(summary: Summary) -> str:
    rows = [(metric.title, format_score(summary[name], name)) for name, metric in METRICS.items() if name in summary]
    scores = [f"Scores on {summary['rows']:,} rows", *aligned_table(rows, right_aligned=slice(1, None))]
    return _join_sections(scores, _interval_section(summary), _confusion_section(summary))


def render_outliers(summary: Summary) -> str:
    listed = summary["outliers"]
    kept = list(listed[0]["kept"]) if listed else []
    rows = [[summary["unit"], "oddness", "", *map(_shorten, kept), "because"]]
    for row in listed:
        cells = ["" if cell is None else _shorten(cell) for cell in row["kept"].values()]
        mark = "*" if row["is_outlier"] else ""
        rows.append([str(row["line"]), f"{row['oddness']:,.1f}", mark, *cells, describe_reasons(row["columns"])])
    set_aside = [f"{column['name']!r}" for column in summary["columns"] if not column["n_features"]]
    head = [("Data", formatting.describe_file(summary))]
    if set_aside:
        head.append(("Not used", ", ".join(set_aside[:_MAX_COLUMNS])))
    marked = f"{summary['n_outliers']:,} over {summary['limit']:.3g}, marked *."
    marked += f" The median row's oddness is {summary['median']:.2g}."
    return _join_sections(_labelled([*head, ("Outliers", marked)]), aligned_table(rows, slice(0, 2)) if listed else [])


def render_export(summary: Summary) -> str:
    lines = [("Saved", f"{summary['saved']}: {summary['format']}, {summary['bytes']:,} bytes")]
    if "reason" in summary:
        return _join_sections(_labelled([*lines, ("Not run", summary["reason"])]))
    rows = "made-up rows" if summary["data"] is None else f"rows of {summary['data']}"
    lines.append(("Run", f"with {summary['runtime']}, on {summary['rows']:,} {rows}"))
    results = [
        f"{name} within {size:.1e}" if size else f"{name} exactly" for name, size in summary["differences"].items()
    ]
    if "n_different" in summary:
        results.insert(0, f"{summary['rows'] - summary['n_different']:,} of the {summary['rows']:,} classes")
    return _join_sections(_labelled([*lines, ("Agrees", "; ".join(results))]))


def render_comparison(summary: Summary) -> str:
    metric = summary["metric"]
    fitted = [result for result in summary["models"] if "scores" in result]
    shown = [name for name in METRICS if all(name in result["scores"] for result in fitted)]
    if metric in shown and not METRICS[metric].greater_is_better:
        shown.remove(metric)  # it is the risk

    def row(title: str, result: Summary) -> list[str]:
        scores = [format_score(result["scores"].get(name), name) for name in shown]
        seconds = f"{result['seconds']:.2f}" if "seconds" in result else ""
        return [title, format_score(result["risk"], metric), *scores, seconds, result.get("estimator", "")]

    rows = [["model", f"risk ({METRICS[metric].risk_title})", *(METRICS[name].title for name in shown), "seconds", ""]]
    rows += [row(result["model"], result) for result in fitted]
    rows += [row(_baseline_title(summary, name), result) for name, result in summary["baselines"].items()]
    head = [
        ("Data", formatting.describe_file(summary)),
        ("Task", formatting.describe_task(summary)),
        ("Held out", summary["validation"]),
    ]
    left_out = [
        ("Left out", f"{result['model']}: {result['reason']}") for result in summary["models"] if "reason" in result
    ]
    return _join_sections(_labelled(head), aligned_table(rows, right_aligned=slice(1, -1)), _labelled(left_out))


def _data_section(summary: Summary) -> list[str]:
    items = []
    if "file" in summary:
        items.append(("Data", formatting.describe_file(summary)))
    if summary["task"]:
        items.append(("Task", formatting.describe_task(summary)))
    if "rows" in summary and "file" not in summary:
        items.append(("Fitted to", f"{summary['rows']:,} rows"))
    if "columns" not in summary and summary["n_features_in"]:
        items.append(("Features", f"{summary['n_features_in']:,}"))
    return _labelled(items)


def _columns_section(summary: Summary) -> list[str]:
    columns = summary.get("columns")
    if not columns:
        return []
    rows = [(_shorten(column["name"]), column["kind"], column["treatment"]) for column in columns[:_MAX_COLUMNS]]
    lines = ["Columns", *aligned_table(rows)]
    if len(columns) > len(rows):
        lines.append(f"{INDENT}and {len(columns) - len(rows):,} more, which --json lists")
    return lines + [INDENT + note for note in summary.get("notes", ())]


def _model_section(summary: Summary) -> list[str]:
    items = [("Model", summary["estimator"])]
    items += [("", summary[key]) for key in ("size", "reason") if summary.get(key)]
    if "distance" in summary:
        sizes = f"{summary['distance']:.3g}, and no score changed by more than {summary['change']['largest']:.3g}"
        items.append(("", f"Its distance from the original is {sizes} on the rows that it was compressed for."))
    if summary.get("search"):
        items.append(("Tuned", formatting.describe_search(summary)))
    return _labelled(items)


def _rules_section(summary: Summary) -> list[str]:
    if "rules" not in summary:
        return []
    return ["Rules", *(INDENT + line for line in summary["rules"].splitlines())]


def _coefficients_section(summary: Summary) -> list[str]:
    if "coefficients" not in summary:
        return []
    coefficients = summary["coefficients"]
    largest = list(coefficients)[:_MAX_COEFFICIENTS]
    title = "Coefficients, in the columns' own units" if "references" in summary else "Coefficients"
    if len(largest) < len(coefficients):
        title += f": the {len(largest)} strongest of {len(coefficients):,}"
    rows = [["", *map(_shorten, summary["outputs"])]] if summary["outputs"] else []
    rows += [[_shorten(name), *map(format_number, coefficients[name])] for name in largest]
    rows.append(["intercept", *map(format_number, summary["intercepts"])])
    references = [f"{_shorten(name)} = {_shorten(value)}" for name, value in summary.get("references", {}).items()]
    note = f"Categories are compared with {', '.join(references[:_MAX_COLUMNS])}." if references else ""
    return [title, *aligned_table(rows, right_aligned=slice(1, None)), *wrap(note, INDENT)]


def _scores_section(summary: Summary) -> list[str]:
    if "scores" not in summary:
        return []
    if not summary["scores"]:
        return ["Held-out scores: none, as there are too few rows."]
    baselines = summary.get("baselines", {})
    rows = [["", "model", *(_baseline_title(summary, name) for name in baselines)]] if baselines else []
    for name in summary["scores"]:
        values = [format_score(scores.get(name), name) for scores in (summary["scores"], *baselines.values())]
        rows.append([METRICS[name].title if name in METRICS else name, *values])
    return [
        f"Held-out scores, on {summary['validation']}",
        *aligned_table(rows, right_aligned=slice(1, None)),
        *wrap(formatting.describe_unbeaten_baselines(summary), INDENT),
    ]


def _interval_section(summary: Summary) -> list[str]:
    if "interval" not in summary:
        return []
    interval = summary["interval"]
    what, size = ("sets", "size") if "confusion" in summary else ("intervals", "width")
    return [
        f"The {100 * interval['level']:g}% {what} hold the truth in {interval['coverage']:.1%} of the rows. "
        f"Their mean {size} is {format_number(interval['size'])}."
    ]


def _confusion_section(summary: Summary) -> list[str]:
    """Each class's precision and recall, beside the matrix if that is narrow enough."""
    if "confusion" not in summary:
        return []
    names = summary["confusion"]["classes"]
    has_matrix = len(names) <= _MAX_MATRIX_CLASSES
    measures = {own["class"]: own for own in summary["by_class"]}
    rows = [["true class", *(map(_shorten, names) if has_matrix else ["rows"]), "precision", "recall"]]
    for name, counts in zip(names, summary["confusion"]["counts"], strict=True):
        cells = [formatting.format_count(count) for count in (counts if has_matrix else [sum(counts)])]
        scores = [formatting.format_share(measures.get(name, {}).get(key)) for key in ("precision", "recall")]
        rows.append([_shorten(name), *cells, *scores])
    title = "Confusion matrix, with a column for each predicted class" if has_matrix else "Classes"
    return [title, *aligned_table(rows, right_aligned=slice(1, None))]


def _files_section(summary: Summary) -> list[str]:
    if "saved" not in summary:
        return []
    if summary["saved"]:
        items = [("Saved", f"{summary['saved']}, fitted to all {summary['rows']:,} rows")]
    else:
        items = [("Saved", "nowhere: -o MODEL would keep the model")]
    if summary["report"]:
        items.append(("Report", summary["report"]))
    return _labelled(items)


def _baseline_title(summary: Summary, name: str) -> str:
    return f"baseline: {formatting.describe_baseline(summary, name)}"


def _to_json_value(value: Any) -> Any:
    """Convert arrays to lists, numbers that are not finite to None, and unknown objects to text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _join_sections(*sections: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _shorten(name: object) -> str:
    return one_line(name, 40)


def _labelled(items: Sequence[tuple[str, str]]) -> list[str]:
    return [line for label, text in items for line in wrap(text, label.ljust(_LABEL_WIDTH))]
