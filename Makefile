PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DATA ?= ../shared/data

# Packages are installed with no bytecode. Unless it is cached on first use, each new process takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check-types check-rest docs bench

demo: $(VENV)/installed
	$(BIN)/python examples/digits.py

# The peers' BLAS threads would fight with the other process for the cores.
test: $(VENV)/installed-dev
	$(MAKE) --jobs=2 check-types check-rest
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile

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
