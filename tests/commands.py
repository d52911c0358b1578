"""Running the real command line, and reading what it writes."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cli import main

REPOSITORY = Path(__file__).parents[1]


def run(*arguments):
    main([str(argument) for argument in arguments])


def refusal(*arguments):
    """The message with which the command stops."""
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    assert stop.value.code.startswith("error: ")
    assert "\n" not in stop.value.code
    return stop.value.code


def run_in_new_process(*arguments, returncode=0):
    finished = subprocess.run(
        [sys.executable, REPOSITORY / "cli.py", *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=300,
        start_new_session=True,  # A test may signal its whole group.
    )
    assert finished.returncode == returncode, finished.stderr
    return finished


def probe(name, /, **arguments):
    callback = {"class_path": f"tests.probes.{name}", "init_args": arguments}
    return "--trainer.callbacks", json.dumps([callback])


def status(*arguments):
    """The exit status of a command that does not end well."""
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    return stop.value.code


def report(folder):
    return json.loads(Path(folder, "results.json").read_text())


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def events(folder):
    return EventAccumulator(str(folder)).Reload()
