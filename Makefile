PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

PEERS := posting==2.11.1 harlequin==2.18.0 toolong==1.5.0 mitmproxy==12.3.2

.PHONY: demo test format docs screenshots bench soak clean

demo: $(VENV)/run.ready
	$(BIN)/raft-console demo

test: $(VENV)/dev.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 4 --dist worksteal

format: $(VENV)/dev.ready
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(VENV)/dev.ready
	$(BIN)/python -m tests.docs.generated

screenshots: $(VENV)/dev.ready $(VENV)/pictures.ready
	$(BIN)/python -m tests.screenshots

# Measures the console as a user has it: installed from the wheel, like its peers.
bench: $(VENV)/peers.ready $(VENV)/released.ready
	$(PYTHON) -m venv $(VENV)/bench
	$(VENV)/bench/bin/python -m pip install --quiet . pyte==0.8.2
	$(VENV)/bench/bin/python -m tests.bench $(ONLY)

soak: $(VENV)/dev.ready
	$(BIN)/python -m tests.soak.console_kills --kills 1000
	$(BIN)/python -m tests.soak.agent_kills --kills 200
	$(BIN)/python -m tests.soak.week --days 7
	$(BIN)/python -m tests.soak.monitor_week --days 7
	$(BIN)/python -m tests.soak.monkey --moves 5000
	$(BIN)/python -m tests.soak.tap_memory --calls 1000000
	$(BIN)/python -m tests.soak.tap_check
	$(BIN)/python -m tests.soak.repeatability --runs 10

clean:
	rm -rf $(VENV) .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/run.ready: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/peers.ready: Makefile | $(VENV)/pyvenv.cfg
	for peer in $(PEERS); do \
		$(PYTHON) -m venv $(VENV)/peers/$${peer%%=*} && $(VENV)/peers/$${peer%%=*}/bin/pip install --quiet $$peer || exit 1; \
	done
	touch $@

# Release 0.1, from this repository's history.
$(VENV)/released.ready: | $(VENV)/pyvenv.cfg
	git archive --output $(VENV)/released.tar.gz --prefix released/ acec435
	$(PYTHON) -m venv $(VENV)/peers/released
	$(VENV)/peers/released/bin/pip install --quiet $(VENV)/released.tar.gz
	touch $@

$(VENV)/%.ready: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
