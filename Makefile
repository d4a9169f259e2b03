PYTHON ?= python3
BIN := .venv/bin
DATA ?= $(or $(DIVCAP_DATA),../shared/data)
# Flickr8k's pictures, as ID.jpg. The built-in model had them at 224 by 224 pixels.
FLICKR8K ?= $(DATA)/flickr8k
STILLS := --captions $(DATA)/msrvtt-stills/captions.jsonl --features runs/stills.store
TRANSFER := --transfer-videos $(DATA)/clips/msvd --transfer-captions $(DATA)/clips/msvd/captions.jsonl
LEVERS := $(BIN)/divcap experiment $(STILLS) $(TRANSFER) --split val --no-meteor -o runs/levers
RESULTS := $(BIN)/divcap experiment $(STILLS) --no-meteor -o runs/results

.PHONY: demo test lint lock lowest adapter fast-model levers stills-results

demo: .venv/.installed
	$(BIN)/divcap caption samples/hikers.mp4

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# On Linux, PyPI's torch brings 5 GB of CUDA libraries. If the CPU build cannot be had, pip takes that one.
$(BIN)/python:
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null; then \
		$(BIN)/pip install -q --no-deps --retries 0 --timeout 10 -c requirements.lock torch \
			--index-url https://download.pytorch.org/whl/cpu || echo "taking torch from PyPI"; \
	fi

# The lock is used as constraints, so the demo installs only what captioning needs.
.venv/.installed: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install -q -c requirements.lock -e .
	touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install -q -c requirements.lock -e '.[dev]'
	touch $@ .venv/.installed

lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu//' > requirements.lock

# The tests on the lowest versions that pyproject.toml allows, in an environment of their own.
lowest:
	$(PYTHON) -m venv .venv/lowest
	$(PYTHON) scripts/lowest_versions.py > .venv/lowest/versions.txt
	.venv/lowest/bin/pip install -q -c .venv/lowest/versions.txt -e '.[dev]'
	OMP_NUM_THREADS=1 .venv/lowest/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile

# The built-in adapter, in two stages: see adapter/README.md.
ADAPT := $(BIN)/divcap train --videos runs/sources
adapter: .venv/.installed-dev
	$(BIN)/python adapter/fetch_sources.py runs/sources
	$(BIN)/python adapter/draw_screens.py runs/sources
	set -e; parent=; for stage in $$(ls adapter/stages); do \
		$(ADAPT) adapter/stages/$$stage/recipe.toml --captions adapter/stages/$$stage $$parent -o runs/adapter/$$stage; \
		parent="--from runs/adapter/$$stage"; \
		if [ $$stage = 4 ]; then \
			$(BIN)/python adapter/average.py runs/adapter/2 runs/adapter/4 -o runs/adapter/mean; \
			parent="--from runs/adapter/mean"; \
		fi; \
	done

# The rest needs the research data: see docs/results.md.
runs/stills.store: | .venv/.installed
	$(BIN)/divcap import $(DATA)/msrvtt-stills/siglip-base-patch16-224.npz -o $@ \
		--encoder google/siglip-base-patch16-224 --videos $(DATA)/msrvtt-stills/videos

runs/text.jsonl: | .venv/.installed
	$(BIN)/python scripts/make_text_corpus.py $(DATA) $@

runs/fast.store: | .venv/.installed
	$(BIN)/python scripts/make_training_data.py $(DATA) $(FLICKR8K) runs/fast-data
	$(BIN)/divcap import runs/fast-data/features.npz -o $@ --encoder google/siglip-base-patch16-224

fast-model: runs/fast.store
	$(BIN)/divcap train fast --captions runs/fast-data/captions.jsonl --features $< \
		--text runs/fast-data/text.jsonl -o runs/fast
	cp runs/fast/*.json runs/fast/*.safetensors src/divcap/built_in/fast/

levers: .venv/.installed-dev runs/stills.store runs/text.jsonl
	$(LEVERS) experiments/stills/levers.toml --text runs/text.jsonl
	$(LEVERS) experiments/stills/search-levers.toml

runs/stills.objects: runs/stills.store
	$(BIN)/divcap extract $(DATA)/msrvtt-stills/videos -o $< --objects facebook/detr-resnet-50 --precision int8
	touch $@

stills-results: .venv/.installed-dev runs/stills.objects
	$(BIN)/python -m benchmarks.papers.methods $(DATA)/msrvtt-stills/captions.jsonl runs/stills.store runs/results
	$(RESULTS) $(patsubst %,experiments/stills/%.toml,org-trl guidance random-queries)
	$(RESULTS) --split val $(patsubst %,experiments/stills/%.toml,collapse graphs renormalising soft-targets)
