PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench soak

demo: .venv/core
	$(BIN)/asynccrawl demo

test: .venv/dev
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

# The frameworks that the benchmarks compare against, kept apart so that their pins never constrain ours.
.venv-peers/ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	touch $@
