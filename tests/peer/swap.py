"""A pytest plugin that runs scikit-learn's own installed tests on riskmin's classes, for `make test-peer`.

The run passes if the tests that fail are exactly those of `differences.toml`. Only a test that makes or is given one of
riskmin's estimators is counted. scikit-learn's ensembles and subclasses keep its own classes, so some tests compare the
two libraries.
"""

import hashlib
import importlib
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import riskmin

REPLACED = {
    "svm": ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"],
    "linear_model": ["LogisticRegression", "LinearRegression", "Ridge", "QuantileRegressor"],
    "kernel_ridge": ["KernelRidge"],
    "tree": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
}
KEPT = ["ensemble", "calibration", "utils.estimator_checks"]
# A parametrised test runs at most so many cases, which are the same every time.
MAX_CASES = 48


class Comparison:
    def __init__(self):
        self.n_made = 0
        self.n_passed = 0
        self.failures = Counter()
        self.changes = []
        for module in [*REPLACED, *KEPT]:
            importlib.import_module(f"sklearn.{module}")
        self.kinds = tuple(getattr(riskmin, name) for names in REPLACED.values() for name in names)
        for kind in self.kinds:
            kind.__new__ = staticmethod(self.make)
        for module, names in REPLACED.items():
            vars(importlib.import_module(f"sklearn.{module}")).update({name: getattr(riskmin, name) for name in names})

    def make(self, kind, *_, **__):
        self.n_made += 1
        return object.__new__(kind)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        root = Path(importlib.import_module("sklearn").__file__).parent

        def rank(item):
            return hashlib.sha256(f"{item.path.relative_to(root).as_posix()}::{item.name}".encode()).digest()

        cases = defaultdict(list)
        for item in items:
            cases[name_of(item)].append(item)
        chosen = {item for own in cases.values() for item in sorted(own, key=rank)[:MAX_CASES]}
        items[:] = [item for item in items if item in chosen]

    def pytest_runtest_setup(self, item):
        self.n_made = 0
        item.repr_failure = lambda failure: failure.exconly()  # Tracebacks would take longer than the tests.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        is_ours = self.n_made or any(isinstance(value, self.kinds) for value in (item.funcargs or {}).values())
        if is_ours and not hasattr(report, "wasxfail"):
            self.n_passed += report.passed and report.when == "call"
            self.failures.update([name_of(item)] * report.failed)
        return report

    def pytest_sessionfinish(self, session):
        listed = tomllib.loads(Path(__file__).with_name("differences.toml").read_text())
        expected = Counter(
            {name: n for groups in listed.values() for each in groups for name, n in each["tests"].items()}
        )
        self.changes = [
            f"{name}: {self.failures[name]} cases fail, but {expected[name]} are listed"
            for name in sorted(expected | self.failures)
            if self.failures[name] != expected[name]
        ]
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if self.changes else pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("riskmin")
        terminalreporter.line(f"{self.n_passed} of {self.n_passed + self.failures.total()} tests pass.")
        terminalreporter.line("\n".join(self.changes) or "The others are those of differences.toml.")


def name_of(item):
    return f"{item.path.stem}::{item.originalname}"


def pytest_configure(config):
    config.pluginmanager.register(Comparison())
