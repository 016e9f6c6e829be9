PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := runs/demo

.PHONY: install demo test test-fast lint lock bench

install: $(VENV)/.installed

$(VENV)/.installed: requirements.lock setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps -r requirements.lock allennlp==2.10.1 -e .
	touch $@

# $(call train,NAME) trains fixtures/NAME.jsonnet, and shows its log only if it fails.
train = $(BIN)/allennlp train fixtures/$(1).jsonnet -s $(DEMO)/$(1) --force --include-package xparse \
	> $(DEMO)/$(1).log 2>&1 || { cat $(DEMO)/$(1).log; exit 1; }
# $(call show,NAME,DEV_FILE,OPTIONS) parses the dev file, then prints one parse and the scores.
show = $(BIN)/xparse parse $(2) --model $(DEMO)/$(1)/model.tar.gz --output $(DEMO)/$(1).conll && \
	awk -v RS= 'NR == 2 { print $$0 "\n" }' $(DEMO)/$(1).conll && \
	$(BIN)/xparse score $(2) $(DEMO)/$(1).conll $(3)

demo: install
	@mkdir -p $(DEMO)
	@printf '\n== Raw text, with the built-in model\n'
	@echo '学生们在图书馆阅读小说。' | $(BIN)/xparse parse --text
	@printf '\n== Trees: the stack-pointer parser\n'
	@$(call train,trees)
	@$(call show,trees,fixtures/trees.dev.conllu)
	@printf '\n== That parser, transferred to recipes\n'
	@SOURCE_ARCHIVE=$(DEMO)/trees/model.tar.gz $(call train,recipes)
	@$(call show,recipes,fixtures/recipes.dev.conllu)
	@printf '\n== Graphs: the cascade biaffine parser\n'
	@$(call train,graphs)
	@$(call show,graphs,fixtures/graphs.dev.conll,--graphs)

# A file's tests stay in one worker, so that its fixtures are built once.
test: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

test-fast: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv. Keeps the versions that are locked; delete the file first to take the newest.
lock:
	uv pip compile setup.cfg --extra train --extra plot --extra dev --extra ray --extra serve \
		--universal --python-version 3.14 --no-annotate --custom-compile-command 'make lock' --output-file requirements.lock

bench: install
	$(BIN)/python -m benchmarks.speed $(DATA) $(OPTIONS)
