PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench bench-background bench-scaling soak

run: .venv/installed
	$(BIN)/polyarm serve

test: .venv/installed-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -q

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && export POLYARM_DATABASE_URL="sqlite:///$$folder/check.db" \
		&& $(BIN)/polyarm migrate && $(BIN)/alembic check

# These need wrk and PostgreSQL. Pass options as in: make bench ARGS="--rows default --rounds 3"
bench: .venv/installed-test
	$(BIN)/python -m benchmarks.load.throughput $(ARGS)

bench-background: .venv/installed-test
	$(BIN)/python -m benchmarks.load.background $(ARGS)

bench-scaling: .venv/installed-test
	$(BIN)/python -m benchmarks.load.scaling $(ARGS)

soak: .venv/installed-test
	$(BIN)/python -m benchmarks.load.soak $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
