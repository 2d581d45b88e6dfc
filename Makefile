PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock

.PHONY: install demo test quick lint docs bench chaos containers soak fuzz schemas lock

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sleepstream needs Python 3.11 or later: run make PYTHON=python3.12")'
	@echo "Installing into .venv (a few minutes, once)..."
	@test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock uv; }
	@# The CPU build of PyTorch is a tenth of the size, but comes from an index that not every network reaches.
	@UV_HTTP_RETRIES=0 $(INSTALL) --torch-backend cpu torch 2>/dev/null || true
	@$(INSTALL) --compile-bytecode --editable '.[all]' --group dev
	@$(BIN)/python -m compileall -q libs services
	@touch $@

demo: install
	@exec $(BIN)/sleepstream demo $(ARGS)

# One more process than CI has cores, since many tests wait for a broker or a deadline.
test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

quick: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not (kafka or postgres or browser or programs or data or slow)" $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	$(BIN)/mkdocs build
	@echo "Open build/site/index.html"

bench: install
	@$(INSTALL) --group bench
	$(BIN)/python -m benchmarks $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

containers: install
	$(BIN)/python -m tests.containers

soak: install
	$(BIN)/python -m benchmarks.soak $(ARGS)

fuzz: install
	@$(INSTALL) --group fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

schemas: install
	$(BIN)/python -m scripts.write_schemas

lock:
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --extra all --group dev --group bench \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock
