PYTHON ?= python3
BIN := .venv/bin
ENVIRONMENT := .venv/.installed

.PHONY: demo test lint environment

demo: $(ENVIRONMENT)
	$(BIN)/python cli.py test

test: $(ENVIRONMENT)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: $(ENVIRONMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

environment: $(ENVIRONMENT)

$(ENVIRONMENT): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
