PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
export PATH := $(BIN):$(PATH)

.PHONY: install demo demo-pretrained demo-lstm demo-clir test lint bench release-check

install: $(INSTALLED)

# pip installs torch, since it follows the user's own settings for which build to take.
# From 0.14 on, uv rejects the metadata of the omegaconf that fairseq needs.
$(INSTALLED): setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 uv==0.13.17
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev,korean,pretrained,serve]'
	touch $@

# Under the name test.tsv, the sample's judgements measure the result and tune nothing.
demo-clir: $(INSTALLED)
	mkdir -p runs/demo-shop/qrels
	cp examples/clir/collection/corpus.jsonl examples/clir/collection/queries.jsonl runs/demo-shop
	cp examples/clir/collection/qrels.tsv runs/demo-shop/qrels/test.tsv
	recipes/clir.sh runs/demo-shop runs/demo-clir --query-lang de \
		--dictionary examples/clir/products.tsv --dictionary examples/clir/dictionary.tsv

DEMO_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct

demo: $(INSTALLED)
	@if $(BIN)/python examples/dialog/load_model.py $(DEMO_MODEL); then \
	  $(MAKE) demo-pretrained; \
	else \
	  echo 'The pretrained model did not load, so this trains an LSTM from scratch: make demo-lstm'; \
	  $(MAKE) demo-lstm; \
	fi

demo-pretrained: $(INSTALLED)
	$(BIN)/python examples/dialog/bookings.py runs/bookings
	recipes/dialog.sh runs/bookings/train.jsonl runs/demo-pretrained --pretrained $(DEMO_MODEL) \
	  --valid runs/bookings/valid.jsonl --test runs/bookings/test.jsonl \
	  --judge examples/dialog/bookings.py:score
	@echo 'Talk to it: .venv/bin/mlcl dialog chat runs/demo-pretrained/model/checkpoint_best.pt'

demo-lstm: $(INSTALLED)
	$(BIN)/python preprocess/chitchat.py --max-words 25 --out runs/chitchat.tsv
	recipes/dialog.sh runs/chitchat.tsv runs/demo --preset tiny --max-length 30 --valid-size 1000 \
	  --test-size 300 --calibrator-epochs 1 --warm-epochs 0.7 --epochs 0.15 --reverse-epochs 0.25 \
	  --subset 1000 --tune-queries 100

bench: $(INSTALLED)
	HF_HUB_DISABLE_TELEMETRY=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456 \
	  $(BIN)/python benchmarks/run.py $(HALVES)

test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadscope

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/shellcheck --external-sources --source-path=SCRIPTDIR recipes/*.sh .ci/*

release-check:
	PYTHON=$(PYTHON) .ci/release
