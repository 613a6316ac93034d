PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DATA ?= ../shared/data
NEWEST_PYTHON ?= $(shell $(PYTHON) .ci/versions.py newest-python)
OLDEST_PYTHON ?= $(shell $(PYTHON) .ci/versions.py oldest-python)
NEWEST_VENV ?= .venv-newest
OLDEST_VENV ?= .venv-oldest

# Packages are installed with no bytecode. Unless it is cached on first use, each new process takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: compile demo quick test test-gpu test-peer test-versions test-newest test-oldest check-types check-rest check-tests docs bench

demo: $(VENV)/installed
	$(BIN)/python examples/digits.py

# The peers' BLAS threads would fight with the other process for the cores. The tests of BLAS limits lift this one.
# Files are dealt in their own order. With the largest first, both processes would start by compiling the same solvers.
PYTEST = OPENBLAS_NUM_THREADS=1 $(1)/bin/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(ARGS)

quick: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(call PYTEST,$(VENV)) --quiet -m "not slow"

# The checks run side by side, so that no core waits for the slowest.
test: $(VENV)/installed-dev
	$(MAKE) --jobs=3 check-types check-rest check-tests

# One process would otherwise compile the same code as another, and the test of the wheel would do so again.
compile: $(VENV)/installed
	$(BIN)/python build_support/precompile.py

check-tests: $(VENV)/installed-dev compile
	$(call PYTEST,$(VENV))

# These tests skip where there is no GPU, so this first fails if there is none.
test-gpu: $(VENV)/installed-dev compile
	$(BIN)/python -m pip install --quiet --editable ".[gpu]"
	$(BIN)/python -c 'from riskmin._runtime.cuda import open_device; print(open_device("cuda").name)'
	$(call PYTEST,$(VENV)) -m gpu

# scikit-learn's own tests, on riskmin's classes. They run under none of this project's settings for pytest.
PEER_TESTS = svm.tests.test_svm svm.tests.test_sparse tests.test_kernel_ridge tree.tests.test_tree \
	$(addprefix linear_model.tests.test_,base logistic quantile ridge)
test-peer: $(VENV)/installed-dev compile
	OPENBLAS_NUM_THREADS=1 PYTHONPATH=tests/peer $(BIN)/python -m pytest -p swap -p no:cacheprovider -c /dev/null \
		--quiet --tb=no -rN --disable-warnings --pyargs $(addprefix sklearn.,$(PEER_TESTS))

# The newest Python with the newest libraries, and the oldest Python with the lower bounds of pyproject.toml.
test-versions: test-newest test-oldest

# imbalanced-learn may hold scikit-learn back, so that is upgraded apart.
test-newest: $(NEWEST_VENV)/installed-newest
	$(NEWEST_VENV)/bin/python -m pip install --quiet --upgrade scikit-learn
	$(call PYTEST,$(NEWEST_VENV))

# Old libraries use what the newest versions of their own dependencies deprecate.
test-oldest: $(OLDEST_VENV)/installed-oldest
	$(call PYTEST,$(OLDEST_VENV)) -W ignore::DeprecationWarning

check-types: $(VENV)/installed-dev
	$(BIN)/mypy

check-rest: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build --strict

# An OPENBLAS_CORETYPE for an older CPU would slow some contestants and not others.
bench: $(VENV)/installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks --data $(DATA) $(ARGS)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --no-compile --group $*
	touch $@

$(NEWEST_VENV)/installed-newest: pyproject.toml
	"$(NEWEST_PYTHON)" -m venv --clear --upgrade-deps $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable ".[dask]" --group dev
	touch $@

$(OLDEST_VENV)/installed-oldest: pyproject.toml
	"$(OLDEST_PYTHON)" -m venv --clear --upgrade-deps $(@D)
	$(PYTHON) .ci/versions.py lower-bounds > $(@D)/bounds.txt
	$(@D)/bin/python -m pip install --quiet --no-compile --editable ".[dask]" --group dev --constraint $(@D)/bounds.txt
	touch $@
