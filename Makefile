PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: install demo test lint lint-python lint-page constraints

install: .venv/installed

demo: .venv/installed
	$(BIN)/fewlabel demo

# The tests' models are tiny, and run faster on one thread each.
test: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: lint-python lint-page

lint-python: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The page is checked against the requests and replies that the server declares.
lint-page: .venv/dev-installed node_modules/.package-lock.json
	mkdir -p .tsc_cache
	$(BIN)/python -c 'import json; from fewlabel_service.api.app import create_app; \
	  print(json.dumps(create_app().openapi()))' > .tsc_cache/openapi.json
	npm run --silent check

# Pin what is installed now as the tested versions.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[train]"
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[train,audio,teach,postgres,ray,dev]"
	touch $@ .venv/installed

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
