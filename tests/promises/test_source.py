"""The source keeps its layout, and the source and the docs keep to the field's vocabulary."""

import re
from collections import Counter
from pathlib import Path

import pytest
from estimators import discovered

from riskmin import Lasso, LassoCV

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src" / "riskmin"
SOURCES = {path: path.read_text(encoding="utf-8") for path in sorted(PACKAGE.rglob("*.py"))}
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# Private words that a newcomer would have to learn, each with the word that the field has for it.
RETIRED_WORDS = {
    "breach": "KKT violation",
    "census": "statistics",
    "chances": "probabilities",
    "knob": "hyperparameter",
    "ledger": "cache",
    "lottery": "subsampler",
    "oddities": "issues",
    "pulls": "gradient",
    "ration": "limit",
    "shortfall": "Fenchel gap",
    "softness": "smoothing",
    "twins": "duplicates",
    "typist": "parser",
    "wishes": "options",
}
RETIRED_CLASSES = {
    **dict.fromkeys(["LeastSquares", "Machine", "Piecewise", "Posed", "Softmax", "Task"], "Problem or Plan"),
    **dict.fromkeys(["Fitted", "LinearSolution", "Piece", "SmoothSolution", "Solutions", "Solved"], "Solution"),
    "Distinct": "UniqueRows",
    "Frame": "ColumnScaling",
    "Held": "ColumnCache",
    "KernelScorer": "KernelPredictor",
    "Layout": "SupportVectors",
    "Lazy": "RowCache",
    "LogRisk": "MultinomialLoss",
    "Multipliers": "AugmentedLagrangian",
    "Pack": "SimdVector",
    "Root": "HessianFactor",
    "Scan": "MapReduce",
    "Search": "a name that ends in Solver",
    "Series": "RegularisationPath",
    "Source": "KernelEvaluator",
    "Survey": "DataSummary",
    "Watch": "Monitor",
}


def words_of(text):
    """The lower-case words of prose and of names alike."""
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


@pytest.fixture(scope="module")
def class_names():
    return Counter(name for text in SOURCES.values() for name in re.findall(r"^class _?(\w+)", text, re.MULTILINE))


def test_no_retired_word_is_used():
    found = []
    for path, text in (SOURCES | PAGES).items():
        words = words_of(text)
        for word, standard in RETIRED_WORDS.items():
            if words & {word, f"{word}s", f"{word}es"}:
                found.append(f"{path.relative_to(ROOT)}: say {standard!r}, not {word!r}")
    assert found == []


def test_no_retired_class_comes_back(class_names):
    assert {name: RETIRED_CLASSES[name] for name in class_names if name in RETIRED_CLASSES} == {}


def test_no_two_classes_share_a_name(class_names):
    assert [name for name, count in class_names.items() if count > 1] == []


@pytest.mark.parametrize("kind", discovered(), ids=lambda kind: kind.__name__)
def test_an_estimator_is_at_most_three_classes_deep(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("riskmin")]
    assert len(own) <= (4 if kind in (Lasso, LassoCV) else 3)  # A lasso is an elastic net, as in scikit-learn.


def test_only_two_modules_import_private_names_of_scikit_learn():
    private = re.compile(r"^ *from sklearn\S*(\._|.* import .*\b_)", re.MULTILINE)
    importers = {path.name.lstrip("_") for path, text in SOURCES.items() if private.search(text)}
    assert importers == {"private_sklearn.py"}


def test_the_tests_mirror_the_packages():
    packages = {path.parent.name.lstrip("_") for path in PACKAGE.glob("*/__init__.py")}
    folders = {path.parent.name for path in ROOT.glob("tests/*/test_*.py")}
    assert folders == packages | {"promises"}


@pytest.mark.parametrize(
    ("term", "page"),
    [
        ("regularisation", "svm.md"),
        ("hyperparameter", "search.md"),
        ("KKT", "svm.md"),
        ("Platt scaling", "svm.md"),
        ("one-vs-one", "svm.md"),
        ("outlier detection", "svm.md"),
        ("Nyström", "any-loss.md"),
        ("lasso", "sparse-penalties.md"),
    ],
)
def test_a_search_for_a_standard_term_finds_its_page(term, page):
    assert term.lower() in PAGES[ROOT / "docs" / page].lower()
