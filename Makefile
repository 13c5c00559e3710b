PYTHON ?= python3
BIN := .venv/bin
# The release that CI is pinned to. Users may have any that the extra [train] allows.
TORCH := torch==2.13.0

.PHONY: demo test lint servers bench faults docs

demo: .venv/serving
	$(BIN)/ichtriage demo

test: lint servers
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

servers:
	.ci/install-programs

bench: .venv/developing servers
	$(BIN)/python -m benchmarks.speed

faults: .venv/developing servers
	$(BIN)/python -m benchmarks.faults

docs: .venv/developing
	$(BIN)/python -m tests.rig.generated_docs

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/serving: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/developing: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet $(TORCH) --editable ".[train,s3,dev]"
	touch $@
