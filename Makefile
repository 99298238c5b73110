# Each target sets up what it needs in .venv. Only Python 3.10+ and a C compiler are assumed.
PYTHON ?= python3
BENCH ?= ratios
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
COMPILED := $(wildcard mklcore/*.pyx mklcore/*.pxd mklcore/*.h) setup.py pyproject.toml

.PHONY: demo test lint bench asv check-dist clean

demo: $(VENV)/built
	$(BIN)/python examples/demo.py

test: $(VENV)/with-test
	$(BIN)/pytest

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint mklcore/*.pyx mklcore/*.pxd
	$(BIN)/mypy

bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks.$(BENCH) $(ARGS)

asv: $(VENV)/with-bench
	$(BIN)/asv machine --yes >/dev/null
	$(BIN)/asv run --environment existing:$(abspath $(BIN)/python) --show-stderr $(ARGS)

check-dist:
	PYTHON=$(PYTHON) sh .ci/check-dist

clean:
	rm -rf $(VENV) .asv build dist *.egg-info mklcore/*.so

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
