PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-real test-rest test-training install check-install

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(MAKE) -j2 test-rest test-real test-training

# These share no cache, and each mostly keeps to one core. test-rest takes about as long as the
# other two together.
TRAINING_TESTS := tests/training tests/pipeline/test_export.py tests/integration/test_distributed.py

test-real: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -m real -p no:cacheprovider

test-rest: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -m "not real" $(addprefix --ignore=,$(TRAINING_TESTS))

test-training: .venv/installed-dev
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -m "not real" -p no:cacheprovider $(TRAINING_TESTS)

install: .venv/installed-dev

check-install: .venv/installed
	bash .ci/check-install wheel
	bash .ci/check-install git

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
		{ echo "vkmn needs Python 3.14. Install it, or name it: make PYTHON=/path/to/python demo"; exit 2; }
	$(PYTHON) -m venv .venv

# On Linux, PyPI's torch brings gigabytes of CUDA. With no GPU, take the CPU build instead, if
# PyTorch's own index can be reached.
.venv/torch: | $(BIN)/python
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		echo "Installing the CPU build of PyTorch"; \
		$(BIN)/pip install -q --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu torch \
			2>/dev/null || echo "It is out of reach, so the larger build from PyPI is used"; \
	fi
	@touch $@

.venv/installed: pyproject.toml .venv/torch
	$(BIN)/pip install -q -e ".[serve]"
	@touch $@

.venv/installed-dev: pyproject.toml .venv/torch
	$(BIN)/pip install -q -e ".[dev,export,paper,serve]"
	@touch $@ .venv/installed
