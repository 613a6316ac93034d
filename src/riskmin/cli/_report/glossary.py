"""A line on each term that an analyst may not know. The page lists those that it uses."""

import re

#: The meaning of each metric, which stands beside its score.
METRIC_MEANINGS = {
    "accuracy": "The share of the rows that are predicted rightly.",
    "balanced_accuracy": "The mean of that share within each class, so that a rare class counts as much.",
    "auc": "How often a row of a class scores above a row of another. Guessing gives 0.5.",
    "log_loss": "How surprising the true classes are, given the probabilities. A sure mistake costs most.",
    "rmse": "The root of the mean squared error, which large errors dominate.",
    "mae": "The mean size of an error.",
    "r2": "The share of the target's variance that the model accounts for.",
    "pinball": "The mean error of a quantile, in which the two sides have different costs.",
}
# Each other term, a pattern that finds it, and its meaning.
_TERMS = [
    ("AP", r"precision-recall", "Average precision: the area under the precision-recall curve. Higher is better."),
    ("Baseline", "baseline", "A prediction that uses none of the columns. A model is of use only if it beats this."),
    (
        "Boosted trees",
        "boosted trees",
        "A sum of many small sets of if-then rules, each mending the errors of the last.",
    ),
    ("Duality gap", "duality gap", "A proven limit on how far the objective is above the best that it could be."),
    ("Feature", "features", "A number that the model computes with. One column may become several."),
    ("Fold", "folds", "A part of the rows, which is held out while a model is fitted to the other parts."),
    ("Held-out rows", "held-out", "Rows that a model was not fitted to, which show how it does on new ones."),
    ("Kernel", "kernel", "A measure of how alike two rows are. A kernel model predicts from the rows that are alike."),
    ("Landmarks", "landmarks", "A sample of the rows that stands for them all, so that a large fit is quick."),
    ("Lower bound", "lower bound", "A value that no model of this kind can bring the objective below."),
    ("Objective", "objective", "What the fit minimises: the errors on the training rows, plus a cost of complexity."),
    ("One-hot", "one-hot", "Each category becomes a feature, which is 1 in its rows and 0 in the others."),
    (
        "Overfitting",
        "overfit",
        "The model has learnt noise, so it does far better on its training rows than on new ones.",
    ),
    ("Regularisation", "regularis", "The cost of complexity, which keeps a model from following noise."),
    ("Risk", r"\brisk\b", "The mean error, by the measure that is named beside it."),
    ("Standard error", "standard error", "How much a figure would vary by chance. The truth is usually within two."),
    ("Standardised", "standardised", "Shifted and scaled, so that columns in different units count alike."),
    ("Stratified", "stratified", "Divided so that each part has the same mix of the target."),
    ("Support vectors", "support vectors", "The training rows that a kernel model keeps, and compares new rows with."),
    (
        "Tf-idf",
        "tf-idf",
        "A feature for each word, which is larger where the word is frequent in a cell, and rare overall.",
    ),
    ("Underfitting", "underfit", "The model is too simple, so it misses patterns even in its training rows."),
    ("Violation", "violation", "How far the fit is from the conditions that the best one meets. 0 is exact."),
]


def terms_in(html: str) -> list[tuple[str, str]]:
    """Return the terms that a page's text has, each with its meaning."""
    text = re.sub(r"<[^>]*>", " ", html).lower()
    return [(term, meaning) for term, pattern, meaning in _TERMS if re.search(pattern, text)]
