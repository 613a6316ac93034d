"""Numbers and parts of a summary in words, for the terminal and the page alike."""

from typing import Any

from riskmin.cli._datafiles.errors import quote, quote_list
from riskmin.cli._workflow import Summary
from riskmin.cli._workflow.metrics import METRICS, Metric
from riskmin.selection._scoring import AucAndAccuracy

#: The metrics that a search may go by.
SEARCH_METRICS = METRICS | {
    AucAndAccuracy.metric: Metric("classification", "AUC and accuracy", "1 - their score", greater_is_better=True)
}


def format_number(value: float | None) -> str:
    """Write a number to about five digits, and without an exponent unless it is tiny or huge."""
    if value is None:
        return "-"
    size = abs(value)
    if size and not 1e-3 <= size < 1e12:
        return f"{value:.4g}"
    n_whole_digits = len(str(int(size)))
    return f"{value:,.{max(5 - n_whole_digits, 0)}f}"


def format_score(value: float | None, metric: str) -> str:
    """Write a score. A share, such as accuracy, has four decimals however near 0 it is."""
    is_share = metric in METRICS and METRICS[metric].greater_is_better and value is not None and abs(value) < 10
    return f"{value:z.4f}" if is_share else format_number(value)


def format_share(value: float | None) -> str:
    return "-" if value is None or value != value else f"{value:.1%}"


def format_count(value: float) -> str:
    """Write a number of rows. A total of weights may be small, and then keeps some digits."""
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.2g}"


def format_parameter(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def describe_task(summary: Summary) -> str:
    text: str = summary["task"]
    if summary.get("target"):
        text += f" of {quote(summary['target'])}"
    classes = [str(label) for label in summary.get("classes", ())]
    if classes:
        text += f", into {len(classes)} classes: {quote_list(classes, 8)}"
    return text


def describe_file(summary: Summary) -> str:
    return "; ".join([f"{summary['file']}: {summary['rows']:,} rows", *summary["remarks"]])


def describe_baseline(summary: Summary, name: str) -> str:
    if name != "constant":
        return name.replace("_", " ")
    if "classes" in summary:
        return "always the commonest"
    statistic = {"pinball": "quantile", "mae": "median"}.get(summary["metric"], "mean")
    return f"always the {statistic}"


def describe_unbeaten_baselines(summary: Summary) -> str:
    """Return a sentence that names the baselines which the model does not beat, or "" if there are none."""
    name = summary.get("metric", "")
    if name not in summary.get("scores", {}):
        return ""
    metric = METRICS[name]
    sign = 1 if metric.greater_is_better else -1
    unbeaten = [
        f'"{describe_baseline(summary, baseline)}"'
        for baseline, scores in summary["baselines"].items()
        if name in scores and sign * (summary["scores"][name] - scores[name]) <= 0
    ]
    return f"By {metric.title}, the model is no better than {' or '.join(unbeaten)}." if unbeaten else ""


def describe_search(summary: Summary) -> str:
    search = summary["search"]
    best = ", ".join(f"{name}={format_parameter(value)}" for name, value in search["best"].items())
    title = SEARCH_METRICS[search["metric"]].title
    if search["candidates"] == 1 and not best:
        return "The model has no hyperparameter that is left to search over."
    text = f"{best or 'The given setting'}: the best of {search['candidates']} by {title}"
    text += f", over {search['folds']} inner folds"
    if search["subsamples"]:
        text += f", narrowed first on {' and '.join(f'{size:,}' for size in search['subsamples'])} rows"
    text += "."
    if search["edges"]:
        text += f" {' and '.join(search['edges'])}, so one beyond may be better: --param NAME=A,B,C tries others."
    return text
