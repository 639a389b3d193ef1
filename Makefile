PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install
# On two cores, the third process fills the time in which the others wait for a kernel.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

.PHONY: report lab lab-extension test test-quick test-all lint bench setup

# Options for `ledgerbook report` go in ARGS, as in: make report ARGS="-p smoke"
report: setup
	$(BIN)/ledgerbook report $(ARGS)

lab: setup .venv/.notebook
	$(BIN)/jupyter lab $(ARGS)

# Only this needs Node. What it builds is committed, with the digests of its sources.
lab-extension: .venv/.dev
	cd lib/lab-extension && npm install --no-package-lock --no-audit --no-fund
	$(BIN)/jupyter-builder build lib/lab-extension
	cd lib/lab-extension && sha256sum package.json src/* style/* > built/sources.sha256

test: setup .venv/.dev
	$(PYTEST) $(ARGS)

test-quick: .venv/.dev
	$(PYTEST) tests/unit $(ARGS)

test-all: setup .venv/.dev
	$(PYTEST) -m "" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed
	@status=0; for study in $(or $(ARGS),intents hms strong topics scaling report editing steps observing adopted intervals comparisons); do \
		PYTHONPATH=tests:notebooks $(BIN)/python -m benchmarks.$$study || status=1; \
	done; exit $$status

setup: .venv/.installed $(BIN)/quarto

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("ledgerbook needs Python 3.11 to 3.14. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt lib/lab-extension/built/sources.sha256 | $(BIN)/pip
	@echo "Installing into .venv. The first time, this takes a few minutes."
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[all]"
	@touch $@

.venv/.notebook: .venv/.installed
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[all,notebook]"
	@touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[all,dev]"
	@touch $@

$(BIN)/quarto: | .venv/.installed
	@$(BIN)/python -m ledgerbook.report.quarto
