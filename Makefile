PYTHON ?= python3
SEED ?= 1
RUNS ?= 100
FAULTS ?= 20
BIN := .venv/bin
READY := .venv/.ready
PEERS := .venv-bench/.ready

# The tests start many processes, each of which would otherwise compile Stead anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test upgrade-test lint chaos bench

demo: $(READY)
	$(BIN)/stead demo

test: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal

# The releases are installed first, so that two test processes do not install the same one.
upgrade-test: $(READY)
	$(BIN)/python -m tests.upgrade.releases
	$(BIN)/pytest tests/upgrade -n 2 --dist loadfile --timeout 600

chaos: $(READY)
	$(BIN)/python -m chaos --seed $(SEED) --runs $(RUNS) --faults $(FAULTS)

bench: $(PEERS)
	.venv-bench/bin/python -m benchmarks.speed $(PARTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Stead needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

# The peers stay out of .venv, so that no test can come to depend on what they bring in.
$(PEERS): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --disable-pip-version-check 'pip>=25.1'
	.venv-bench/bin/pip install --quiet --constraint constraints.txt --editable . --group peers
	@touch $@
