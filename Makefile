PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

.PHONY: benchmark install install-peers test lint compile-for-gpu test-slow test-slurm test-kills

benchmark: install
	$(BIN)/python run_benchmark.py $(ARGS)

install: $(VENV)/.installed

install-peers: $(VENV)/.installed-dev
	$(INSTALL) ".[peers]"

test: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs no GPU and no driver. It fetches NVIDIA's compiler into the cache folder.
compile-for-gpu: install
	$(BIN)/python -m benchmarks.compile_for_gpu $(ARGS)

# Every check of the contract on every mixer, and whatever needs PyTorch.
test-slow: install-peers
	$(PYTEST) -m slow $(ARGS)

# As root on Debian: installs Slurm and runs it as a one-node cluster for the length of the test.
test-slurm: $(VENV)/.installed-dev
	bash tests/suite/with_slurm.sh $(BIN)/python -m pytest -m slurm tests/suite

test-kills: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -m kills -s tests/suite

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ $(VENV)/.installed
