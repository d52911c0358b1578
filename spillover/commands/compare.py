"""`compare`: several runs side by side, on the images that they share."""

import csv
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from callbacks.results import FILE_NAME, FORMAT
from callbacks.run_folder import as_cell, new_folder
from spillover.commands.parsing import Parser
from spillover.errors import explain_failure, require
from spillover.evaluation.paired import sign_flip_p_value
from spillover.reports.comparison import Comparison, write_comparison

Trial = tuple[str, str, str]
"""An image's pixels, its label and the target."""
Column = tuple[str, str]
"""A victim's weights and the defence."""


@dataclass
class Run:
    folder: Path
    epsilon: int
    notes: list[str]
    white_box: set[Column]
    success: dict[Column, dict[Trial, bool]]

    @classmethod
    def read(cls, folder: Path) -> "Run":
        with explain_failure(f"{folder} is not the folder of a finished test run"):
            report = json.loads((folder / FILE_NAME).read_bytes())
            require(
                report["format"] == FORMAT, f"{folder} has results of format {report['format']}."
            )
            columns = {
                (as_cell(row["victim"]), as_cell(row["defense"] or "")): (
                    row["weights"],
                    row["defense"] or "",
                )
                for row in report["results"]
            }
            white_box = {
                (r["weights"], r["defense"] or "") for r in report["results"] if r["white_box"]
            }
            success: dict[Column, dict[Trial, bool]] = defaultdict(dict)
            with (folder / "records.csv").open(newline="", encoding="utf-8") as file:
                for row in csv.DictReader(file):
                    if row["input"] == "adversarial":
                        trial = (row["pixels"], row["label"], row["target"])
                        success[columns[row["victim"], row["defense"]]][trial] = (
                            row["success"] == "1"
                        )
            return cls(folder, report["epsilon"], report["notes"], white_box, success)


def compare(arguments: Sequence[str]) -> None:
    parser = Parser(prog="spillover compare", description=__doc__)
    parser.add_argument(
        "runs", nargs="+", help="Folders written by test. The first is the baseline."
    )
    parser.add_argument("--output", type=str | None, help="By default a new folder under runs/.")
    given = parser.parse_args(arguments)
    require(len(given.runs) >= 2, "compare needs two or more run folders.")
    runs = [Run.read(Path(folder)) for folder in given.runs]

    columns = [column for column in runs[0].success if all(column in run.success for run in runs)]
    require(columns, "The runs have no victim in common.")
    trials = sorted(set.intersection(*(set(run.success[columns[0]]) for run in runs)))
    require(trials, "The runs share no image at the same size with the same label and target.")

    groups = {}
    black_box = [column for column in columns if not any(column in run.white_box for run in runs)]
    for column in columns:
        weights, defense = column
        groups[
            weights + " *" * (column not in black_box) + f" behind {defense}" * bool(defense)
        ] = [column]
    if undefended := [column for column in black_box if not column[1]]:
        groups["Black-box mean"] = undefended
    rows = [row for name, group in groups.items() for row in _compare(runs, name, group, trials)]
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    if len(budgets := [run.epsilon for run in runs]) != budgets.count(budgets[0]):
        notes.append(f"The runs' budgets differ: {budgets}.")
    write_comparison(new_folder(given.output, "compare"), rows, notes)


def _compare(
    runs: list[Run], name: str, group: list[Column], trials: list[Trial]
) -> list[Comparison]:
    """An image's trials are not independent, so the test counts images."""
    tallies = []
    for run in runs:
        by_image: dict[str, int] = defaultdict(int)
        for trial in trials:
            by_image[trial[0]] += sum(run.success[column][trial] for column in group)
        tallies.append(list(by_image.values()))
    rows, percent = [], 100 / (len(trials) * len(group))
    for run, tally in zip(runs, tallies, strict=True):
        gains = [ours - theirs for ours, theirs in zip(tally, tallies[0], strict=True)]
        gain, p = (
            (None, None) if run is runs[0] else (percent * sum(gains), sign_flip_p_value(gains))
        )
        rows.append(Comparison(name, str(run.folder), len(tally), percent * sum(tally), gain, p))
    return rows
