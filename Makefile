# The system's Python where there is one: jobs in the lab run as users who must be able to read it.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint lab soak bench check-gpu test-matrix spank deb rpm lock test-packages

demo: $(READY)
	@$(BIN)/gpueff demo
	@printf '\nIn this clone, `. $(BIN)/activate` puts gpueff on your PATH.\n'

# The lab's tests mostly wait, so there are more workers than cores.
WORKERS ?= 8
test: $(READY) test-packages
	$(BIN)/pytest --numprocesses=$(WORKERS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lab soak bench: $(READY) test-packages
	$(BIN)/python -m tests.rigs.$@

test-matrix: $(READY) test-packages
	$(BIN)/python -m tests.rigs.matrix

# It finds or installs what it needs itself, so that it also runs on an offline GPU machine.
check-gpu:
	python3 -m tests.rigs.check_gpu

spank deb rpm: $(READY)
	packaging/$@/build

lock:
	uv pip compile --quiet --universal --python-version 3.10 --no-annotate \
		--extra plots --extra metrics --group dev --custom-compile-command "make lock" \
		pyproject.toml --output-file requirements-dev.txt

# Outside CI, tests that need a missing package skip. Ubuntu has no deb of chromium, so it goes apart.
test-packages:
	packaging/apt-install $$(cat tests/system-packages.txt) || [ -z "$$CI" ]
	packaging/apt-install chromium || [ -z "$$CI" ]

$(READY): requirements-dev.txt pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || packaging/apt-install python3-venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
