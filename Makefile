PYTHON ?= python3
BIN := .venv/bin
LINUX := $(filter Linux,$(shell uname))
# The pinned versions are those tested on Linux. Other systems lack builds of some.
INSTALL := $(BIN)/python -m pip install --quiet $(if $(LINUX),--constraint constraints.txt)

# pip no longer runs once the folder has moved, or its Python has gone.
BROKEN := $(shell $(BIN)/pip --version >/dev/null 2>&1 || echo rebuild)
# The usual torch for Linux brings CUDA with it, which is of no use without an NVIDIA card.
CPU_ONLY := $(if $(shell command -v nvidia-smi),,$(LINUX))
CPU_TORCH ?= https://download.pytorch.org/whl/cpu
# The tests start hundreds of processes, and each would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow lint lint-python lint-page constraints rebuild

install: .venv/installed

demo: .venv/installed
	$(BIN)/fewlabel demo

# The tests' models are tiny, and run faster on one thread each.
test: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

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

.venv/made: $(BROKEN)
	$(PYTHON) -m venv --clear .venv
	$(if $(CPU_ONLY),$(INSTALL) --no-deps --retries 0 --timeout 15 --index-url $(CPU_TORCH) torch || \
	  echo "The small torch could not be fetched. The usual one will be: about 3 GB with CUDA.")
	touch $@

.venv/installed: pyproject.toml constraints.txt .venv/made
	$(INSTALL) --editable ".[train]"
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt .venv/made
	$(INSTALL) --no-compile --editable ".[train,audio,teach,postgres,ray,dev]"
	touch $@ .venv/installed

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
