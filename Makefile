PYTHON ?= python3
# In an activated conda environment, use that one: make BIN="$CONDA_PREFIX/bin" report
BIN ?= .venv/bin
READY := $(if $(filter .venv/bin,$(BIN)),.venv/ready)
# The extra `pretrained` goes here, so that `make test` never sees torch.
ENCODER_LIBRARIES ?= .venv/pretrained
# GNU make 3.81, which macOS ships, has no --output-sync.
OUTPUT_SYNC := $(if $(filter output-sync,$(.FEATURES)),--output-sync)

.PHONY: report test test-encoders lint unit notebooks

# Runs the whole report, then keeps its notebooks and figures in the checkout.
report: $(READY)
	$(BIN)/subjlab report --out report
	$(BIN)/python scripts/keep_report.py report

# Two jobs run at once, so each keeps to one thread.
test: export OMP_NUM_THREADS = 1
test: $(READY)
	$(MAKE) --no-print-directory --jobs 2 $(OUTPUT_SYNC) notebooks lint unit

# Installs torch beside the locked environment, and downloads the real encoders.
test-encoders: $(READY) $(ENCODER_LIBRARIES)
	PYTHONPATH="$(ENCODER_LIBRARIES)" $(BIN)/python -m pytest -m pretrained tests/encoders

$(ENCODER_LIBRARIES):
	$(BIN)/python -m pip install --quiet --no-compile --upgrade --target "$@.partial" ".[pretrained]"
	rm -r "$@.partial/subjlab"
	mv "$@.partial" "$@"

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

unit:
	$(BIN)/python -m pytest --ignore tests/reporting/test_stored_outputs.py

notebooks:
	$(BIN)/python -m pytest tests/reporting/test_stored_outputs.py

.venv/ready: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement requirements.lock
	.venv/bin/python -m pip install --quiet --no-deps --editable .
	touch $@
