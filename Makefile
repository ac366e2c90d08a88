# Each target sets up what it needs. A machine needs only Python 3.11 or newer, and make.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
UV ?= .venv/uv/bin/uv
HELM = $(or $(SANDBOX_BINARIES),.venv/kubernetes/bin)/helm
CACHE_JOB := operator/inference_operator/controllers/cache
# Twice as many as CI has cores, since end-to-end tests wait for half of their time.
WORKERS ?= 4

.PHONY: help setup demo demo-llm sandbox sandbox-down test test-unit test-upgrade test-upstream upgrade-fixtures bench lint crds lock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-16s %s\n", $$1, $$2}' Makefile

setup: .venv/installed ## Build .venv, and fetch etcd, Kubernetes and Helm into it
	@$(BIN)/python -m tests.sandbox.binaries

demo: setup ## Watch a model answer at one URL from two clouds and outlive one, with no cloud account
	@$(BIN)/python -m tests.sandbox.demo

demo-llm: setup ## Stream a real model's answer through the gateway, on this CPU; installs about 2 GB
	@$(BIN)/python -m tests.sandbox.demo.llm_setup
	@$(BIN)/python -m tests.sandbox.demo.llm

sandbox: setup ## Leave a sandbox up to play with
	@$(BIN)/python -m tests.sandbox up

sandbox-down: .venv/installed ## Stop that sandbox
	@$(BIN)/python -m tests.sandbox down

test: setup ## Run every test
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder -q

test-unit: .venv/installed ## Run the quick tests, which start no process
	$(BIN)/pytest tests/unit --numprocesses 2 --dist worksteal -q

test-upgrade: setup ## Upgrade a fleet under traffic, from the first release or the commit in UPGRADE_FROM
	$(BIN)/pytest tests/upgrade/live.py -q -rP --show-capture=stdout

upgrade-fixtures: setup ## Record again what the first release stores, for the upgrade test in `make test`
	$(BIN)/python -m tests.upgrade.recording

test-upstream: setup ## Test on the real charts in CHART_DIR and the real controllers in UPSTREAM_BINARIES
	@$(BIN)/python -m tests.sandbox.upstream
	UPSTREAM_CHARTS=1 $(BIN)/pytest -m upstream -q -rs

bench: setup ## Measure the operator's speed and memory
	$(BIN)/python -m tests.bench

lint: setup ## Check style, types, imports, the generated CRDs and the chart
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m inference_operator.api.crds --check
	$(HELM) lint --strict charts/inference-operator

crds: .venv/installed ## Generate the CRDs from the models
	$(BIN)/python -m inference_operator.api.crds

lock: $(UV) ## Pin the operator's packages and the cache Job's again
	$(UV) pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--custom-compile-command 'make lock' --quiet --output-file requirements.lock
	$(UV) pip compile $(CACHE_JOB)/requirements.in --universal --python-version 3.10 --generate-hashes --no-annotate \
		--custom-compile-command 'make lock' --quiet --output-file $(CACHE_JOB)/requirements.txt
	$(UV) pip compile $(CACHE_JOB)/requirements-s3.in --universal --python-version 3.10 --generate-hashes --no-annotate \
		--custom-compile-command 'make lock' --quiet --output-file $(CACHE_JOB)/requirements-s3.txt

.venv/installed: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Python packages into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement requirements.lock
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	@touch $@

.venv/uv/bin/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --target .venv/uv uv

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or newer is needed. Install it, or name it: make PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv
