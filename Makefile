PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-cluster lint bench bench-cluster dashboards constraints clean

demo: .venv/has-demo
	$(BIN)/monitor demo $(ARGS)

test: .venv/has-dev
	$(BIN)/pytest $(ARGS)

# Run as root, PostgreSQL drops to the user nobody, who must be able to read its programs.
SERVERS ?= $(if $(filter 0,$(shell id -u)),/var/cache/sensor-monitor,build)/servers

test-cluster: .venv/has-cluster $(SERVERS)/installed
	CLUSTER_SERVERS=$(SERVERS) $(BIN)/pytest $(or $(ARGS),tests/cluster)

bench-cluster: .venv/has-cluster $(SERVERS)/installed
	CLUSTER_SERVERS=$(SERVERS) $(BIN)/python -m benchmarks.cluster $(ARGS)

$(SERVERS)/installed:
	@command -v micromamba >/dev/null || { echo "This needs micromamba, to install RabbitMQ and PostgreSQL from conda-forge." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(SERVERS)) --override-channels --channel conda-forge "rabbitmq-server=4.2" "postgresql>=16"
	@touch $@

lint: .venv/has-cluster
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

dashboards: .venv/has-dev
	$(BIN)/python config/grafana/generate.py

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet --disable-pip-version-check -e ".[demo,plot,dev,cluster]"
	build/pins/bin/pip freeze --exclude-editable > constraints.txt

clean:
	rm -rf .venv build dist

# The pins are those tested on Python 3.11. Other versions may have no wheels for them.
PINS = $(shell $(BIN)/python -c 'import sys; sys.version_info < (3, 12) and print("-c constraints.txt")')
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check $(PINS)

.venv/has-demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e ".[demo]"
	@echo "Compiling the scoring loop; only the first run does this."
	@$(BIN)/python -m monitor.rehearsal
	@touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e ".[demo,plot,dev]"
	@touch $@ .venv/has-demo

.venv/has-cluster: .venv/has-dev
	$(INSTALL) -e ".[cluster]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
