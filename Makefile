PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
export PATH := $(BIN):$(PATH)

.PHONY: install demo demo-clir test lint bench

install: $(INSTALLED)

# pip 24.1 and later reject the metadata of the omegaconf that fairseq pins.
$(INSTALLED): setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip<24.1' wheel
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo-clir: $(INSTALLED)
	recipes/clir.sh examples/clir/collection runs/demo-clir --query-lang de --doc-lang en \
		--parallel examples/clir/parallel.de examples/clir/parallel.en --loss ramp --loss listwise

test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadscope

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck --external-sources --source-path=SCRIPTDIR recipes/*.sh .ci/run
