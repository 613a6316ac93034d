"""The metrics, by the names that the user gives them."""

from typing import NamedTuple


class Metric(NamedTuple):
    """`risk` names what is to be low: the metric itself, or for a gain 1 minus it. `scorer` is scikit-learn's."""

    task: str
    title: str
    risk: str
    scorer: str

    @property
    def is_gain(self) -> bool:
        return self.risk != self.title


METRICS = {
    "accuracy": Metric("classification", "accuracy", "error rate", "accuracy"),
    "balanced_accuracy": Metric("classification", "balanced accuracy", "balanced error rate", "balanced_accuracy"),
    "auc": Metric("classification", "AUC", "1 - AUC", "roc_auc"),
    "log_loss": Metric("classification", "log loss", "log loss", "neg_log_loss"),
    "rmse": Metric("regression", "RMSE", "RMSE", "neg_mean_squared_error"),
    "mae": Metric("regression", "MAE", "MAE", "neg_mean_absolute_error"),
    "r2": Metric("regression", "R^2", "1 - R^2", "r2"),
    "pinball": Metric("regression", "pinball loss", "pinball loss", ""),
}
