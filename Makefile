PYTHON ?= python3
SEED ?= 1
RUNS ?= 100
FAULTS ?= 20
BIN := .venv/bin
PLAIN := .venv/.plain
READY := .venv/.ready
PIP := $(BIN)/pip install --disable-pip-version-check --prefer-binary --constraint constraints.txt
PEERS := .venv-bench/.ready

# The tests start many processes, each of which would otherwise compile Stead anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow-test upgrade-test lint chaos bench bench-check

demo: $(PLAIN)
	@$(BIN)/stead demo

test: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal -m 'not slow'

slow-test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m slow

# The releases are installed first, so that two test processes do not install the same one.
upgrade-test: $(READY)
	$(BIN)/python -m tests.upgrade.releases
	$(BIN)/pytest tests/upgrade -n 2 --dist loadfile --timeout 600

chaos: $(READY)
	$(BIN)/python -m chaos --seed $(SEED) --runs $(RUNS) --faults $(FAULTS)

bench: $(PEERS)
	.venv-bench/bin/python -m benchmarks.speed $(PARTS)

bench-check: $(PEERS)
	.venv-bench/bin/python -m benchmarks.check $(DATA)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Stead needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	@echo "Making a virtualenv in .venv"
	@$(PYTHON) -m venv .venv

# Shows progress as dots, and the installer's own output only if it fails.
define install
@rm -f $@; printf 'Installing $(1) '
@{ $(2) && touch $@; } 2>&1 | tee .venv/install.log \
	| while read -r word rest; do case $$word in Collecting | Downloaded) printf .;; esac; done; echo
@[ -e $@ ] || { tail -n 25 .venv/install.log; echo "The install failed. The whole log is .venv/install.log."; exit 1; }
endef

# uv is several times as fast as pip. It gets pip's index but not its other settings, so pip takes over if it fails.
UV = $(PIP) uv && index=$${PIP_INDEX_URL:-$$($(BIN)/pip config get global.index-url 2>/dev/null || :)} \
	&& $(BIN)/uv pip install --python $(BIN)/python $${index:+--default-index "$$index"} --constraint constraints.txt

$(PLAIN): pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,Stead,{ $(UV) --editable . || $(PIP) --no-compile --editable .; })

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,Stead and its test tools,$(PIP) --editable '.[dev]')
	@touch $(PLAIN)

# The peers stay out of .venv, so that no test can come to depend on what they bring in.
$(PEERS): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --disable-pip-version-check 'pip>=25.1'
	.venv-bench/bin/pip install --quiet --constraint constraints.txt --editable . --group peers --group agentdojo
	@touch $@
