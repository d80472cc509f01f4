PYTHON ?= python3
# cuda12 or cuda13, to run the tests on a card too
CUDA ?= no-gpu
BIN := .venv/bin

.PHONY: demo test test-oldest lint

demo: .venv/product
	mkdir -p build
	$(BIN)/codas-gpu dataset spiral build/spiral.npy
	$(BIN)/codas-gpu cluster build/spiral.npy --output build/labels.csv --plot build/spiral.png

test: .venv/tools
	$(BIN)/python -m pytest -n 2 --dist loadfile

# The tests that need no development tool, on the lowest versions that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv build/oldest
	$(PYTHON) .ci/oldest_versions.py > build/oldest/versions.txt
	build/oldest/bin/python -m pip install --quiet --only-binary :all: \
		--constraint build/oldest/versions.txt \
		--editable '.[dask,report,river]' pandas polars pytest pytest-xdist
	PATH="$(CURDIR)/build/oldest/bin:$$PATH" python -m pytest -n 2 --dist loadfile \
		--ignore tests/engine/test_auto.py --ignore tests/engine/test_choice.py \
		--ignore tests/backends/cuda --ignore tests/test_packaging.py -k 'not emulated'

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test,$(CUDA)]'
	touch $@ .venv/product
