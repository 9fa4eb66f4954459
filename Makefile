PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Without bytecode, each process that a test starts would compile uqdet again.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: repro test test-quick lint gpu-check

repro: .venv/installed
	.venv/bin/uqdet recover
	.venv/bin/dvc repro

test: .venv/installed
	$(PYTEST)

test-quick: .venv/installed
	$(PYTEST) -m "not slow"

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

gpu-check: .venv/installed
	.venv/bin/python benchmarks/gpu_check.py

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --constraint constraints.txt --editable ".[dev,hf]"
	touch $@
