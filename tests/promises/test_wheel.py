"""An installed wheel has all its machine code, and imports only what a job needs."""

import importlib.metadata
import os
import pickle
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from doc_examples import ROOT, blocks, write_files
from estimators import MODELS, data, fitted, name_of, outputs
from numpy.testing import assert_allclose, assert_array_equal
from processes import run
from scipy import sparse

import riskmin as rm
from riskmin._runtime.native import cpu, store

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not cpu.LEVELS, reason="a wheel has no code for this platform")]

FIT_ALL = """
import pickle
with open("jobs.pickle", "rb") as file:
    jobs = pickle.load(file)
found = [(model.fit(X, y), getattr(model, method)(X[:n_rows])) for model, X, y, method, n_rows in jobs]
with open("found.pickle", "wb") as file:
    pickle.dump(found, file)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the installed wheel, and a Numba that cannot be imported."""
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "--wheel-dir", folder, ROOT], check=True)
    [wheel] = folder.glob("*.whl")
    assert wheel.stem.endswith("-py3-none-" + re.sub("[-.]", "_", sysconfig.get_platform()))
    subprocess.run([*pip, "install", *offline, "--target", folder / "site", wheel], check=True)
    (folder / "site" / "numba.py").write_text("raise SystemExit('Something had to be compiled.')")
    return folder / "site"


@pytest.fixture
def environment(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(tmp_path / "empty")}


def test_every_signature_is_there_for_every_level(site, environment):
    program = f"""
        import runpy
        import riskmin
        from riskmin._runtime.native import cpu
        print(riskmin.__file__)
        precompile = runpy.run_path({str(ROOT / "build_support" / "precompile.py")!r})
        for entry_point in precompile["all_entry_points"]().values():
            for level in {{*cpu.LEVELS, *(level.with_vnni() for level in cpu.LEVELS if entry_point.uses_vnni)}}:
                for signature in entry_point.signatures:
                    print(level.name, len(entry_point.code(signature, level)))
    """
    location, *lines = run(program, **environment).splitlines()
    assert Path(location).is_relative_to(site)
    assert len(lines) == len(list((site / "riskmin" / store.SHIPPED).rglob("*.bin"))) > 80 * len(cpu.LEVELS)


def disassemble(site, pattern, folder):
    if not (cpu.TRIPLE.startswith("x86_64") and shutil.which("objdump")):
        pytest.skip("it needs objdump for x86-64")
    for path in (site / "riskmin" / store.SHIPPED).glob(pattern):
        (folder / path.name).write_bytes(path.read_bytes()[32:])
    command = ["objdump", "--disassemble", "--no-show-raw-insn", *folder.iterdir()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("level", "used", "unused"),
    [
        ("baseline", "%xmm", r"%[yz]mm|\t(v[a-z]+|lzcnt|andn|mulx|s[ah][lr]x|movbe) "),
        ("avx2", r"vfmadd.*%ymm", r"%zmm|%k[0-7]|mm(1[6-9]|[23]\d)|vpdp"),
        ("avx2-vnni", r"vpdpwssd.*%ymm", r"%zmm|%k[0-7]"),
        ("avx512", r"vfmadd.*%zmm", "vpdp"),
        ("avx512-vnni", r"vpdpwssd.*%zmm", "vpmaddwd"),
    ],
)
def test_each_level_has_its_own_instructions_and_no_later_ones(level, used, unused, site, tmp_path):
    assembly = disassemble(site, f"{level}/*", tmp_path)
    assert re.search(used, assembly)
    assert not re.search(unused, assembly)


def test_the_sparse_sweep_spills_its_vectors_to_an_aligned_stack(site, tmp_path):
    assembly = disassemble(site, "avx2/*.gram.sparse._sweep.0.bin", tmp_path)
    [sweep] = [function for function in assembly.split("\n\n") if re.match(r"\w+ <\w*sparse6_sweep", function)]
    # An unaligned store that follows a load from the caller's frame passes an argument on.
    sweep = re.sub(r"vmovup[sd] +\w+\(%rbp\),%ymm\d+\n.*", "", sweep)
    assert set(re.findall(r"vmov([au])p[sd] +%ymm\d+,[-\w]*\(%rsp\)", sweep)) <= {"a"}


@pytest.fixture(scope="module")
def jobs():
    """Each model and its data, with its outputs in this process."""
    cases = [(model, *data(model)) for model in MODELS]
    X, y = data(rm.SVC(), 3000)
    pixels = np.random.default_rng(0).integers(0, 256, (400, 64)) + 40.0 * y[:400, None]
    cases += [(rm.SVC(C=10), X, y > 0), (rm.SVR(), X, y), (rm.SVC(), pixels, y[:400] > 0)]
    words = sparse.random_array((400, 900), density=0.02, format="csr", rng=0)
    cases += [(model, words, y[:400]) for model in (rm.SVC(), rm.LinearSVC(), rm.DecisionTreeClassifier())]
    return [(model, X, y, outputs(fitted(model, X, y), X[:50])) for model, X, y in cases]


def fit_all(jobs, **environment):
    methods = ("decision_function", "predict_proba", "predict", "transform")
    calls = [(model, X, y, next(name for name in methods if hasattr(model, name)), 50) for model, X, y, _ in jobs]
    Path("jobs.pickle").write_bytes(pickle.dumps(calls))
    run(FIT_ALL, **environment)
    return pickle.loads(Path("found.pickle").read_bytes())


def test_every_estimator_fits_with_no_compiler_and_the_same_result(jobs, environment):
    for (model, *_, expected), (_, found) in zip(jobs, fit_all(jobs, **environment), strict=True):
        assert_array_equal(found, expected, err_msg=name_of(model))


def test_the_baseline_agrees_within_the_solvers_tolerance(jobs, environment):
    results = fit_all(jobs, **environment, RISKMIN_CPU="baseline")
    for (model, X, y, expected), (baseline, found) in zip(jobs, results, strict=True):
        if isinstance(model, rm.OptimalTreeClassifier):  # Several trees have the fewest errors.
            assert baseline.score(X, y) == fitted(model, X, y).score(X, y)
        else:
            assert_allclose(found, expected, atol=5e-3, err_msg=name_of(model))


def command(site, line, environment):
    """Run a command of the wheel's, and return the packages that it imports."""
    arguments = [sys.executable, "-X", "importtime", site / "bin" / "riskmin", *shlex.split(line)]
    result = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, re.sub("import time.*\n", "", result.stderr)
    return set(re.findall(r"^import time.*\| +(\w+)", result.stderr, re.MULTILINE))


def test_the_commands_of_the_readme_need_no_compiler(site, environment):
    write_files()
    lines = [
        line for _, code in blocks(ROOT / "README.md") for line in code.splitlines() if line.startswith("riskmin ")
    ]
    assert len(lines) >= 3
    for line in lines:
        assert "numpy" in command(site, line.removeprefix("riskmin "), environment)
    assert not Path("empty").exists()


def test_libsvms_programs_import_no_large_library(site, environment):
    write_files()
    for line in [
        "svm-train -v 3 train",
        "svm-train -s 3 train model",
        "svm-train train model",
        "svm-predict test model out",
    ]:
        imported = command(site, line, environment)
        assert "llvmlite" in imported
        assert not imported & {"joblib", "polars", "rich", "scipy", "sklearn", "typer"}, line


def test_a_damaged_file_is_compiled_afresh_with_the_same_result(site, environment, tmp_path):
    shutil.copytree(site / "riskmin", tmp_path / "copy" / "riskmin")
    [path] = (tmp_path / "copy" / "riskmin" / store.SHIPPED / cpu.level.name).glob("*._add_gradient.*")
    path.write_bytes(path.read_bytes()[:200].ljust(path.stat().st_size, b"\0"))
    program = """
        import sys, riskmin
        print(riskmin.Ridge().fit([[0], [1], [3]], [1, 2, 5]).coef_.item(), "numba" in sys.modules)
    """
    found = run(program, **environment | {"PYTHONPATH": str(tmp_path / "copy")})
    assert found == f"{rm.Ridge().fit([[0], [1], [3]], [1, 2, 5]).coef_.item()} True"
    assert len(list(Path("empty").rglob("*.bin"))) == 1


def test_the_build_asks_for_each_library_that_it_imports():
    """The wheel above was built in this environment, but pip builds in one that has only these."""
    program = """
        import runpy, sys
        before = set(sys.modules)
        runpy.run_path("build_support/precompile.py")["all_entry_points"]()
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - {"riskmin"})
    """
    owners = importlib.metadata.packages_distributions()
    imported = {owners[name][0].replace("_", "-") for name in run(program, ROOT).split() if name in owners}
    backend = runpy.run_path(str(ROOT / "build_support" / "wheel_backend.py"))
    required = {re.split("[<>]", each)[0] for each in backend["get_requires_for_build_wheel"]()}
    # lazy-loader depends on packaging, and NumPy imports charset-normalizer only where it is installed.
    assert {"numpy", "llvmlite"} <= imported <= required | {"charset-normalizer", "packaging"}
    assert "numba" in required
