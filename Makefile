PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -m "not slow" -rfs

.PHONY: quick test test-slow lab benchmark

quick: .venv/.ml
	$(BIN)/kit run params/convnext-quick.yaml

lab: .venv/.ml
	$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks

# Four processes on few cores can upset a test that reads a real clock, so a test that fails runs once more, alone.
test: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -n 4 --dist worksteal || { [ $$? = 1 ] && $(PYTEST) --last-failed; }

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
