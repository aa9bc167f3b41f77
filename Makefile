BIN := .venv/bin
EDITOR_DIR := services/gateway/editor
BUNDLE := services/gateway/relay/gateway/bundle/index.html
# uv is much quicker, where it is installed.
INSTALL := $(if $(shell command -v uv),uv pip install -q -p .venv,$(BIN)/python -m pip install -q) -c requirements.lock
PYTHON ?= python3
TRY := $(CURDIR)/.relay
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help run demo test lint bench chaos generate

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

run: .venv/installed $(BUNDLE) ## Start a node that archives what lands in a folder
	@mkdir -p "$(TRY)/in" "$(TRY)/archive" "$(TRY)/workflows"
	@sed 's|/media/|$(TRY)/|g' examples/archive.yaml > "$(TRY)/workflows/archive.yaml"
	@echo "Drop a file into $(TRY)/in, and its verified copy appears in $(TRY)/archive."
	@$(BIN)/relay up --workflows "$(TRY)/workflows" $(ARGS)

demo: .venv/installed $(BUNDLE) ## Start a node with simulated CatDV and Iconik servers
	@$(BIN)/python -m scripts.demo $(ARGS)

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
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch .venv/installed $@

$(BUNDLE): $(shell find $(EDITOR_DIR)/src proto -type f) $(EDITOR_DIR)/package-lock.json
	@if command -v npm >/dev/null; then \
		echo "Building the editor"; \
		(cd $(EDITOR_DIR) && npm ci --silent --ignore-scripts --no-audit --no-fund && npm run --silent build -- --logLevel error) \
		|| echo "The editor was not built. It needs Node.js 20.19 or later; all else works without it."; \
	else echo "Node.js was not found, so the editor is not built. All else works without it."; fi
