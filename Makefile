PYTHON ?= python3
BIN := .venv/bin
NODE_BIN := node_modules/.bin
# It needs TypeScript 5 as a library, so it is installed apart from the compiler in package.json.
OPENAPI_TYPESCRIPT := npx --yes --ignore-scripts --package openapi-typescript@7.13.0 --package typescript@5.9.3 openapi-typescript
# The tests fill every core already, so threads for linear algebra would only get in their way.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -q

.PHONY: run test test-all lint lint-javascript client settings-types bench bench-clients bench-calls bench-background soak

run: .venv/installed
	$(BIN)/polyarm serve

# Without npm, the tests of JavaScript skip.
test: .venv/installed-test $(if $(shell command -v npm),node_modules/installed)
	$(PYTEST) -m "not thorough"

test-all: test
	$(PYTEST) -m thorough

lint: .venv/installed-lint lint-javascript
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && export POLYARM_DATABASE_URL="sqlite:///$$folder/check.db" \
		&& $(BIN)/polyarm migrate && $(BIN)/alembic check

lint-javascript: .venv/installed-lint node_modules/installed
	$(NODE_BIN)/biome ci --error-on-warnings
	$(BIN)/python tests/javascript/print_openapi.py > node_modules/openapi.json
	$(OPENAPI_TYPESCRIPT) node_modules/openapi.json --default-non-nullable=false -o tests/javascript/openapi.d.ts
	$(NODE_BIN)/tsc
	$(NODE_BIN)/tsc --project tsconfig.dashboard.json

# The module that the service serves. It is committed, so that installing the service needs no Node.
client: node_modules/installed
	npm run --silent bundle -- --outfile=service/polyarm/polyarm.js

# The reply's and the Python client's types for the settings. They are committed, for mypy and editors to read.
settings-types: .venv/installed
	$(BIN)/python clients/python/generate_settings_types.py

# These need wrk and PostgreSQL. Pass options as in: make bench ARGS="--rows default --rounds 3"
bench: .venv/installed-test
	$(BIN)/python -m benchmarks.load.throughput $(ARGS)

bench-background: .venv/installed-test
	$(BIN)/python -m benchmarks.load.background $(ARGS)

bench-clients: .venv/installed-test
	$(BIN)/python -m benchmarks.load.clients $(ARGS)

bench-calls: .venv/installed-test
	$(BIN)/python -m benchmarks.load.calls $(ARGS)

soak: .venv/installed-test
	$(BIN)/python -m benchmarks.load.soak $(ARGS)

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
