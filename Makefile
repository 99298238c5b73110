# Each target sets up what it needs in .venv. Only Python 3.10+ and a C compiler are assumed.
PYTHON ?= python3
BENCH ?= ratios
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
COMPILED := $(wildcard mklcore/*.pyx mklcore/*.px[di] mklcore/*.h) setup.py pyproject.toml

FIGURES := multi_omics tune_and_certify novelty bayesian_table skewed_prices bayesian_views variance_components \
	breeding many_targets pathways forecast text_and_table binding_sites molecules subtypes
SANITIZED := $(addprefix tests/,core banks/test_banks.py banks/test_memory.py common inputs kernels \
	searches/test_continuous.py searches/test_hierarchical.py solvers/test_solvers.py \
	tasks/test_crammer_singer.py gp approximate/test_parts.py smooth/test_losses.py)

.PHONY: demo test test-all test-omics test-oldest lint docs figures sanitize bench asv check-dist check-aarch64 clean

demo: $(VENV)/built
	$(BIN)/python examples/demo.py

# The test processes fill the cores, so BLAS threads would only spin.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test: $(VENV)/with-test
	$(PYTEST) -m "not slow"

test-all: $(VENV)/with-test
	$(PYTEST)

# It imports the compiled checkout, and so needs no build of its own.
test-omics: $(VENV)/built
	$(BIN)/python -m venv $(VENV)/omics
	{ $(BIN)/python .ci/requirements.py; $(BIN)/python .ci/requirements.py test-omics; } > $(VENV)/omics.txt
	$(VENV)/omics/bin/python -m pip install --quiet --requirement $(VENV)/omics.txt
	PYTHONPATH=python $(VENV)/omics/bin/python -m pytest tests/views tests/smooth/test_cox.py

test-oldest:
	PYTHON=$(PYTHON) sh .ci/test-oldest

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint mklcore/*.pyx mklcore/*.px[di]
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The API's pages and the cache are made afresh, so that no stale page hides a warning. The gallery
# runs an example again only if it has changed.
docs: $(VENV)/with-docs
	rm -rf docs/api build/html
	$(BIN)/sphinx-build --quiet --fail-on-warning --keep-going docs build/html
	@echo "Open build/html/index.html"

figures: $(VENV)/with-docs
	for example in $(FIGURES); do $(BIN)/python examples/$$example.py docs/$$example.png; done

sanitize: $(VENV)/with-test
	sh .ci/sanitize $(abspath $(BIN)/python) $(or $(ARGS),$(SANITIZED))

bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks.$(BENCH) $(ARGS)

asv: $(VENV)/with-bench
	$(BIN)/asv machine --yes >/dev/null
	$(BIN)/asv run --environment existing:$(abspath $(BIN)/python) --show-stderr $(ARGS)

check-dist:
	PYTHON=$(PYTHON) sh .ci/check-dist

check-aarch64:
	sh .ci/check-aarch64

clean:
	rm -rf $(VENV) .asv build dist docs/api docs/gallery *.egg-info mklcore/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(COMPILED) | $(BIN)/python
	@echo "Installing dependencies and compiling mklcore; this takes a minute or two."
	$(PIP) --editable .
	@touch $@

# The extra's requirements are read from pyproject.toml, because `pip install .[extra]` would
# compile everything again.
$(VENV)/with-%: $(VENV)/built
	$(BIN)/python .ci/requirements.py $* > $@.txt
	$(PIP) --requirement $@.txt
	@touch $@
