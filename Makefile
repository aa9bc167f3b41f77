BIN := .venv/bin
EDITOR_DIR := services/gateway/editor
BUNDLE := services/gateway/relay/gateway/bundle/index.html
# uv is much quicker, where it is installed.
INSTALL := $(if $(shell command -v uv),uv pip install -q -p .venv,$(BIN)/python -m pip install -q) -c requirements.lock
PYTHON ?= python3
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help run demo test lint bench chaos generate

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1:/p' Makefile | awk -F: '{printf "%-10s%s\n", $$1, $$2}'

run: .venv/installed $(BUNDLE) ## Start a node that archives what lands in a folder
	@mkdir -p .relay/in .relay/archive .relay/workflows
	@here=$$(pwd | sed 's/[&|]/\\&/g'); \
	{ sed "s|/media/|$$here/.relay/|" examples/archive.yaml; echo "enabled: true"; } > .relay/workflows/archive.yaml
	@echo "Drop a file into $$(pwd)/.relay/in, and its verified copy appears in .relay/archive."
	@exec $(BIN)/relay up --workflows .relay/workflows $(ARGS)

demo: .venv/installed $(BUNDLE) ## Start a node with simulated CatDV and Iconik servers
	@exec $(BIN)/python -m scripts.demo $(ARGS)

test: .venv/installed-dev $(BUNDLE) ## Run the tests
	$(BIN)/pytest -q -n 3 --dist worksteal $(ARGS)

lint: .venv/installed-dev $(BUNDLE) ## Check style, types, layers and the protos
	scripts/lint

bench: .venv/installed-dev $(BUNDLE) ## Measure speed and memory; ARGS names the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/installed-dev ## Kill, freeze and roll a cluster under load
	$(BIN)/python -m tests.cluster.chaos $(ARGS)

generate: .venv/installed-dev ## Rewrite the Python API and the step reference
	scripts/generate-api
	$(BIN)/python -m relay.shared.workflow.reference > docs/steps.md

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Relay needs Python 3.11 or later: make PYTHON=python3.11")'
	@# Where Debian's python3-venv is missing, venv fails and leaves a Python with no pip.
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing Relay into .venv"
	@$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing Relay and its test tools into .venv"
	@$(INSTALL) -e '.[dev]'
	@touch .venv/installed $@

$(BUNDLE): $(shell find $(EDITOR_DIR)/src proto -type f) $(EDITOR_DIR)/package-lock.json
	@if command -v npm >/dev/null; then \
		echo "Building the editor"; \
		(cd $(EDITOR_DIR) && npm ci --silent --ignore-scripts --no-audit --no-fund && npm run --silent build -- --logLevel error) \
		|| echo "The editor was not built. It needs Node.js 20.19 or later; all else works without it."; \
	else echo "Node.js was not found, so the editor is not built. All else works without it."; fi
