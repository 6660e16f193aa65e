PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
export PATH := $(BIN):$(PATH)

.PHONY: install demo demo-pretrained demo-lstm demo-clir test lint bench release-check

install: $(INSTALLED)

# pip installs torch, since it follows the user's own settings for which build to take.
$(INSTALLED): setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 uv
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
DEMO_JUDGE := intfloat/e5-small-v2
DEMO_ENCODER := sentence-transformers/all-MiniLM-L6-v2

demo: $(INSTALLED)
	@if $(BIN)/python examples/dialog/load_models.py $(DEMO_MODEL) $(DEMO_ENCODER) $(DEMO_JUDGE); then \
	  $(MAKE) demo-pretrained; \
	else \
	  echo 'The pretrained models did not load, so this trains an LSTM from scratch: make demo-lstm'; \
	  $(MAKE) demo-lstm; \
	fi

runs/chats.clean.tsv: | $(INSTALLED)
	$(BIN)/python preprocess/chitchat.py --max-words 25 --max-pairs 900 --per-dialogue 8 \
	  --out runs/chats.tsv
	$(BIN)/mlcl dialog clean runs/chats.tsv --keep 0.55 --out $@ --report runs/chats.clean.html

demo-pretrained: $(INSTALLED) runs/chats.clean.tsv
	recipes/dialog.sh runs/chats.clean.tsv runs/demo-pretrained --pretrained $(DEMO_MODEL) \
	  --judge $(DEMO_JUDGE) --mmi none
	@printf '\nThe calibrated model, on everyday questions:\n'
	@$(BIN)/mlcl dialog respond runs/demo-pretrained/model/checkpoint_best.pt --precision auto \
	  --input examples/dialog/questions.txt >runs/demo-answers.txt
	@sed 's/^/> /' examples/dialog/questions.txt | paste -d '\n' - runs/demo-answers.txt
	@echo 'Talk to it: .venv/bin/mlcl dialog chat runs/demo-pretrained/model/checkpoint_best.pt'

demo-lstm: $(INSTALLED)
	$(BIN)/python preprocess/chitchat.py --max-words 25 --out runs/chitchat.tsv
	recipes/dialog.sh runs/chitchat.tsv runs/demo --preset tiny --max-length 30 --valid-size 1000 \
	  --test-size 300 --calibrator-epochs 1 --warm-epochs 0.7 --epochs 0.15 --reverse-epochs 0.25 \
	  --subset 1000 --tune-queries 100

bench: $(INSTALLED)
	MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456 \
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
