PYTHON ?= python3
BIN := .venv/bin

.PHONY: quick test-quick test test-slow lab benchmark

quick: .venv/.ml
	$(BIN)/kit run params/convnext-quick.yaml

lab: .venv/.ml
	$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks

test-quick: .venv/.dev
	$(BIN)/pytest -m "not slow and not heavy" -n 2

test: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -m "not slow" -rfs -n 4 --dist worksteal

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

benchmark: .venv/.ml
	$(BIN)/pip install --quiet --editable ".[benchmark]"
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.ml: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable ".[ml]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable ".[ml,dev]"
	touch $@ .venv/.ml
