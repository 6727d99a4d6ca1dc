PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

.PHONY: demo test quick check bench chaos check-install docs chart pins programs clients image e2e

demo: .venv/runs
	@$(BIN)/fleetshare demo

# The tests start Python hundreds of times, and each start would compile all that it imports.
test quick: export PYTHONDONTWRITEBYTECODE :=
test: programs
	$(BIN)/pytest --numprocesses 4 --dist loadgroup -rfEs $(ARGS)

quick: export SIMULATION_SEEDS ?= 4
quick: programs
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not control_plane" -rfEs $(ARGS)

check: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: programs
	$(BIN)/python -m bench $(ARGS)

chaos: programs
	$(BIN)/python -m chaos $(ARGS)

image: .venv/runs
	$(BIN)/python -m image $(ARGS)

# As root, on Debian. It starts a real kubelet, in namespaces of its own.
e2e: programs image
	$(BIN)/python -m e2e

check-install: programs
	PYTHON=$(BIN)/python bash .ci/check-install

docs: .venv/ready
	$(BIN)/python -m fleetshare.api.reference > docs/api.md

chart: .venv/ready
	$(BIN)/python -m fleetshare.install.chart charts/fleetshare/generated

# Pins the newest versions that pyproject.toml allows. Run it with the oldest supported Python.
pins:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt

programs: .venv/ready
	@$(BIN)/python -m fleetshare.sandbox > /dev/null

# Airflow's provider, KubeSpawner and the Dask operator, for tests/clients. They need other versions than we do.
clients: .venv/clients/ready

.venv/clients/ready: tests/clients/requirements.txt | .venv/ready
	@$(PYTHON) -m venv .venv/clients
	@.venv/clients/bin/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

.venv/ready: .venv/runs
	@echo "Installing the tools for tests into .venv (once)"
	@$(PIP) --editable '.[dev]'
	@touch $@

# Only what the demo needs. The control plane's programs come meanwhile; if that fails, the demo says why.
.venv/runs: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	@echo "Installing Fleetshare into .venv, and Kubernetes into ~/.cache/fleetshare (once)"
	@$(PYTHON) -m venv .venv
	@$(PIP) py-rattler
	@PYTHONPATH=src $(BIN)/python -m fleetshare.sandbox > /dev/null 2>&1 & $(PIP) --editable '.[sandbox]'; failed=$$?; wait; exit $$failed
	@touch $@
