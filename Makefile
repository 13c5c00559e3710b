PYTHON ?= python3
BIN := .venv/bin
# The release that CI is pinned to. Users may have any that the extra [train] allows.
TORCH := torch==2.13.0

NPM := PATH="$(CURDIR)/.tools/bin:$$PATH" npm
PIP := $(BIN)/pip install --quiet --constraint requirements.lock
RESOLVE := $(BIN)/uv pip compile pyproject.toml --quiet --system-certs --no-annotate

.PHONY: demo test test-slow test-lowest lint servers bench faults docs lock

demo: .venv/serving
	$(BIN)/ichtriage demo

# The tests start many processes, and each would compile the source if bytecode writing is off.
test: lint servers
	$(BIN)/python -m compileall -q service
	$(BIN)/pytest -n 2 --dist loadgroup

# The test of the image is skipped without root and debootstrap.
test-slow: .venv/developing node_modules/.package-lock.json
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

# The lowest release of each dependency that pyproject.toml allows, in an environment of its own.
# The Schemathesis that fuzzes the API cannot be installed beside those releases.
test-lowest: .venv/developing node_modules/.package-lock.json servers
	$(PYTHON) -m venv --clear .venv/lowest
	$(RESOLVE) --extra s3 --resolution lowest-direct --only-binary :all: --no-deps -o .venv/lowest/pins
	.venv/lowest/bin/pip install --quiet $(TORCH) --constraint .venv/lowest/pins --editable ".[train,s3,dev]"
	.venv/lowest/bin/pytest -n 2 --dist loadgroup --ignore tests/acceptance/test_openapi.py

lock: .venv/developing
	echo torch | $(RESOLVE) --all-extras --universal --python-version 3.11 --excludes - \
		--custom-compile-command "make lock" -o requirements.lock

lint: .venv/developing node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(NPM) run --silent lint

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

.venv/serving: pyproject.toml requirements.lock | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/developing: pyproject.toml requirements.lock | $(BIN)/pip
	$(PIP) $(TORCH) --editable ".[train,s3,dev]"
	touch $@

node_modules/.package-lock.json: package-lock.json | servers
	$(NPM) ci --no-audit --no-fund
