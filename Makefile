PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench soak

demo: .venv/core
	$(BIN)/asynccrawl demo

test: .venv/dev .venv/wheels/ready
	$(BIN)/python -m pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

bench: .venv/dev .venv-peers/ready
	$(BIN)/python -m benchmarks.crawl

soak: .venv/dev
	$(BIN)/python -m benchmarks.soak

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# What it takes to build and install the core, so that tests/test_install.py needs no network.
.venv/wheels/ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip wheel --quiet --wheel-dir .venv/wheels . hatchling
	rm .venv/wheels/asynccrawl-*
	touch $@

# The frameworks that the benchmarks compare against, kept apart so that their pins never constrain ours.
.venv-peers/ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	touch $@
