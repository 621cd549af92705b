PYTHON ?= python3
BIN := .venv/bin
WORKERS := --numprocesses=3 --dist=loadfile

.PHONY: demo test floors lint kafka bench chaos soak

demo: .venv/has-rearm
	$(BIN)/rearm demo

# With bounds checks, a kernel that indexes past an array raises IndexError instead of reading on.
# The engine is compiled first, or else each worker would compile it.
test: .venv/has-tools
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m tests.support.warm_up
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(WORKERS)

floors:
	.ci/check-floors $(PYTHON) $(WORKERS)

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/has-rearm
	$(BIN)/python -m deploy.local_kafka

bench: .venv/has-peers
	$(BIN)/python -m benchmarks

chaos soak: .venv/has-tools
	$(BIN)/python -m benchmarks.$@

.venv/has-rearm: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-tools: .venv/has-rearm
	$(BIN)/pip install --quiet --editable '.[fast,registry,dev]'
	touch $@

# focus-cpt builds from source, with a C++ compiler and libqhull-dev. Without it, its rows are left out.
.venv/has-peers: .venv/has-tools
	-$(BIN)/pip install --quiet focus-cpt
	touch $@
