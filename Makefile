VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo gpu)
RUNTIME := $(VENV)/.installed-$(or $(GPU),cpu)

.PHONY: run demo test lint kdd99 live

# Start the service. ARGS go to `greywatch serve`, as in: make run ARGS="--port 9000"
run: $(RUNTIME)
	$(BIN)/greywatch serve $(ARGS)

# The whole product on generated traffic. ARGS go to `greywatch demo`.
demo: $(RUNTIME)
	$(BIN)/greywatch demo $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuild a shipped bundle.
kdd99: $(VENV)/.installed-train
	$(BIN)/greywatch data fetch
	$(BIN)/greywatch train data/kdd99/kddcup.data_10_percent.gz --holdout 0 \
		--test data/kdd99/corrected.gz --out models/greywatch_models/kdd99

live: $(VENV)/.installed-train
	$(BIN)/greywatch train --scenes 6000 --holdout 0.05 --min-features 40 --max-features 43 --iterations 20 \
		--steps 20000 --variant-weight 0 --normal-variant-weight 0.3 --caution 1 --out models/greywatch_models/live

$(BIN)/python:
	@$(PYTHON) -V 2>/dev/null | grep -qF ' $(VERSION).' || { \
		echo 'Greywatch needs Python $(VERSION), as ONNX Runtime has no build for a later one.' \
			'Install it, or name it with PYTHON=/path/to/python$(VERSION)' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter cpu,$*),,[$*])'
	touch $@
