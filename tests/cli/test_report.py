"""The page that `fit --report` writes."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import summary
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

pytestmark = pytest.mark.slow

MARKUP = '<script>alert(1)</script>"><img src=//x>${{1+1}}$'


class Page(HTMLParser):
    """The report's tags, and under each heading the cells of its tables' rows."""

    def __init__(self):
        super().__init__()
        self.tags = []
        self.sections = {}
        self._tag = None
        self._rows = []
        self.feed(Path("page.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._tag = tag
        if tag == "tr":
            self._rows.append([])

    def handle_data(self, text):
        if self._tag == "h2":
            self._rows = self.sections[text.partition(":")[0]] = []
        elif self._tag in ("td", "th") and text.strip():
            self._rows[-1].append(text)
        self._tag = None


def test_a_users_text_stays_text_and_nothing_is_fetched(folder):
    x = np.random.default_rng(0).normal(size=100)
    labels = np.where(x > 0.5, MARKUP, "plain")
    pd.DataFrame({MARKUP: labels, "x": x, f"y{MARKUP}": labels}).to_csv("<b>.csv", index=False)
    found = summary(f"fit '<b>.csv' --target 'y{MARKUP}' --model tree --tune --report page.html")
    page = Page()
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    urls = [value for _, each in page.tags for key, value in each.items() if key in ("src", "href")]
    assert [url for url in urls if not url.startswith("data:")] == ["#terms"]
    assert page.sections["Columns"][1][0] == MARKUP
    assert list(page.sections) == [
        *("Scores against the baseline", "Confusion matrix", "At what threshold", "Importance of the columns"),
        *("Which way the columns push", "Diagnosis", "Columns", "Model", "Search", "Certificate", "Terms"),
    ]
    assert page.sections["Scores against the baseline"][1][:2] == ["accuracy", f"{found['scores']['accuracy']:.4f}"]
    counts = [row[1:3] for row in page.sections["Confusion matrix"][2:4]]
    assert counts == [[str((x > 0.5).sum()), "·"], ["·", str((x <= 0.5).sum())]]


def test_importance_is_by_column_and_has_its_closed_form(folder):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1500))
    colours = rng.integers(3, size=1500)
    frame = pd.DataFrame({"noise": noise, "colour": np.array(list("rgb"))[colours], "x": x, "y": 3 * x + colours})
    frame.to_csv("data.csv", index=False)
    summary("fit data.csv --target y --model linear --report page.html")
    page = Page()
    found = {name: float(loss) for name, loss, _ in page.sections["Importance of the columns"][1:]}
    # Shuffling a term of an exact model adds twice its variance to the squared error.
    assert list(found) == ["x", "colour", "noise"]
    assert list(found.values()) == pytest.approx([np.sqrt(18), np.sqrt(4 / 3), 0], rel=0.07, abs=0.01)
    assert "Residuals" in page.sections


def test_directions_the_worst_rows_time_and_terms(folder):
    rng = np.random.default_rng(0)
    up, down, bowl = rng.uniform(-1, 1, (3, 600))
    y = 2 * up - 2 * down + 3 * bowl**2 + rng.normal(0, 0.1, 600)
    y[500] += 5
    frame = pd.DataFrame({"up": up, "down": down, "bowl": bowl, "t": np.arange(600), "y": y})
    frame.to_csv("data.csv", index=False)
    summary("fit data.csv --target y --model kernel --time t --report page.html")
    sections = Page().sections
    directions = dict(sections["Which way the columns push"])
    assert directions["up"] == "Higher values raise the prediction."
    assert directions["down"] == "Higher values lower the prediction."
    assert directions["bowl"] == "It moves the prediction both ways."
    assert sections["Worst-predicted rows"][1][0] == "502"
    assert "Over time" in sections
    terms = [term for term, _ in sections["Terms"]]
    assert len(terms) == len(set(terms))
    assert {"Kernel", "Support vectors", "Held-out rows"} <= set(terms)
    assert "Tf-idf" not in terms


def test_of_very_many_features_the_telling_ones_are_found(folder):
    X = sparse.random_array((600, 2000), density=0.005, rng=0).tolil()
    y = np.arange(600) % 2
    X[:, [1234]] = y[:, None]
    dump_svmlight_file(X.toarray(), y, "data", zero_based=False)
    summary("fit data --test data --report page.html", warns="it is the test file too")
    assert Page().sections["Importance of the columns"][1][0] == "index 1235"
    assert re.search(r"Of 1,\d+ columns, the 100 that", Path("page.html").read_text())


def test_a_balanced_diagnosis_agrees_with_the_scores(folder):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 300, p=[0.9, 0.07, 0.03])
    pd.DataFrame({"x": y + rng.normal(0, 0.4, 300), "t": np.arange(300), "y": y}).to_csv("data.csv", index=False)
    for flags in ("--ignore t", "--time t"):
        found = summary(f"fit data.csv --target y --model linear --balanced {flags} --report page.html")
        held_out, baseline = (float(row[1]) for row in Page().sections["Diagnosis"][2:])
        expected = [each["balanced_accuracy"] for each in (found["scores"], list(found["baselines"].values())[-1])]
        assert [1 - held_out, 1 - baseline] == pytest.approx(expected, abs=1e-4)


def test_the_diagnosis_is_in_the_headlines_units_and_its_words_agree(folder):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 35))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=3000 * X.sum(axis=1) + rng.normal(0, 2000, 100))
    frame.to_csv("data.csv", index=False)
    found = summary("fit data.csv --target y --model linear --report page.html")
    header, training, held_out, _ = Page().sections["Diagnosis"]
    training, held_out = (float(row[1].replace(",", "")) for row in (training, held_out))
    assert header[0] == "RMSE"
    assert held_out == pytest.approx(found["scores"]["rmse"], rel=1e-4)
    assert held_out > 1.5 * training
    assert "The training risk is far below the validation risk, but" in Path("page.html").read_text(encoding="utf-8")


def test_a_threshold_does_not_change_the_diagnosis(folder):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    pd.DataFrame({"x": x, "y": x + rng.logistic(size=400) > 1}).to_csv("data.csv", index=False)
    found = []
    for flags in "", "--threshold recall=0.95":
        summary(f"fit data.csv --target y --model linear --report page.html {flags}")
        found.append(Page().sections["Diagnosis"][1:])
    assert found[0] == found[1]
