"""What `test` writes, and reading it again: `results.json`, `results.csv` and `records.csv`."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import spillover
from spillover.data.datasets import NO_CLASS
from spillover.errors import InputError, explain_failure, require
from spillover.evaluation.rates import Result
from spillover.evaluation.report import Report
from spillover.evaluation.task import FIRST_FOREIGN
from spillover.files import as_cell, write_csv, write_json, write_text
from spillover.models.identity import Identity
from spillover.reports.page import results_page

FORMAT = 1
FILE_NAME = "results.json"
_LIBRARIES = ("torch", "torchvision", "lightning", "timm", "diffusers", "peft", "pillow")
_RECORD_COLUMNS = (
    *("filename", "label", "target", "input", "victim", "defense"),
    *("clean_prediction", "prediction", "success", "linf", "psnr", "ssim", "pixels"),
    *("label_name", "target_name", "clean_prediction_name", "prediction_name"),
)


def provenance(settings: Mapping[str, Any], seed: int, seconds: float) -> dict[str, Any]:
    libraries = {name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    versions = {"spillover": spillover.__version__} | libraries
    return {"seconds": seconds, "seed": seed, "settings": dict(settings), "versions": versions}


def write_results(folder: Path, report: Report, made: Mapping[str, Any]) -> None:
    """`made` is the run's `provenance`."""
    rows = [asdict(result) for result in report.results]
    flat = [_split_interval(row) for row in rows]
    write_csv(folder / "results.csv", list(flat[0]), (row.values() for row in flat))
    write_csv(folder / "records.csv", _RECORD_COLUMNS, _record_rows(report))
    write_text(folder / "report.html", results_page(report, made))
    fields = {
        "format": FORMAT,
        "results": rows,
        "black_box_mean": report.black_box_mean,
        "max_linf": report.max_linf,
        "psnr": report.psnr,
        "ssim": report.ssim,
        "gradients": report.gradients,
        "attack_seconds": report.attack_seconds,
        **asdict(report.origin),
        "data": asdict(report.data),
        "notes": report.notes,
        **made,
        "identities": {name: asdict(identity) for name, identity in report.identities.items()},
        "defense_identities": report.defenses,
    }
    write_json(folder / FILE_NAME, fields)  # Last: it marks the run as finished.


def _split_interval(row: dict[str, Any]) -> dict[str, Any]:
    low, high = row["asr_ci95"]
    rest = {key: value for key, value in row.items() if key != "asr_ci95"}
    return rest | {"asr_ci95_low": low, "asr_ci95_high": high}


def _record_rows(report: Report) -> Iterator[tuple[object, ...]]:
    columns = report.records.columns() | {"success": report.success.int()}
    for row in range(len(report.records.image)):
        one: dict[str, Any] = {name: column[row].tolist() for name, column in columns.items()}
        for (g, target), (i, shown), (v, seat) in product(
            enumerate(one["target"]), enumerate(report.inputs), enumerate(report.seats)
        ):
            classes = (one["label"], target, one["clean_prediction"][v], one["prediction"][g][i][v])
            label, goal, before, after = (c if 0 <= c < FIRST_FOREIGN else None for c in classes)
            yield (
                *(report.file_name(one["image"]), label, goal, shown, seat.victim, seat.defense),
                *(before, after, one["success"][g][i][v], one["linf"][g][i]),
                *(
                    round(one["psnr"][g], 2),
                    round(one["ssim"][g], 4),
                    f"h{one['pixels'] % 2**64:016x}",
                ),
                *(None if c == NO_CLASS else report.class_name(c) for c in classes),
            )


class Trial(NamedTuple):
    pixels: str
    label: str
    target: str


@dataclass(frozen=True)
class Outcome:
    """One victim's, behind one defence and on one input."""

    result: Result
    identity: Identity | None
    """Format 1 did not store it, nor `defense_identity`."""
    defense_identity: str | None
    trials: list[Trial]
    successes: list[bool]
    clean_predictions: dict[str, str]
    """By the image's pixels."""


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    attack: dict[str, Any]
    epsilon: int
    targets: list[int] | str | None
    data: dict[str, Any]
    gradients: float | None
    attack_seconds: float | None
    notes: list[str]
    outcomes: list[Outcome]

    @classmethod
    def read(cls, folder: Path) -> Self:
        with explain_failure(f"{folder} is not the folder of a finished test run"):
            stored = json.loads((folder / FILE_NAME).read_bytes())
            require(
                stored["format"] == FORMAT, f"{folder} has results of format {stored['format']}."
            )
            records: dict[tuple[object, ...], list[dict[str, str]]] = defaultdict(list)
            with (folder / "records.csv").open(newline="", encoding="utf-8") as file:
                for record in csv.DictReader(file):
                    records[record["victim"], record["defense"], record["input"]].append(record)
            overall = [Result(**row) for row in stored["results"] if row["target"] is None]
            outcomes = [
                _outcome(
                    folder,
                    stored,
                    row,
                    records[as_cell(row.victim), as_cell(row.defense or ""), row.input],
                )
                for row in overall
            ]
            fields = {
                name: stored[name] for name in ("attack", "epsilon", "targets", "data", "notes")
            }
            costs = {name: stored.get(name) for name in ("gradients", "attack_seconds")}
            return cls(folder=folder, outcomes=outcomes, **fields, **costs)


def _outcome(
    folder: Path, stored: dict[str, Any], row: Result, records: list[dict[str, str]]
) -> Outcome:
    goals = len(stored["targets"]) if isinstance(stored["targets"], list) else 1
    require(
        len(records) == row.n * goals and len(records[-1]["pixels"] or "") == 17,
        f"{folder / 'records.csv'} is cut short. Repeat its test command to write it again.",
    )
    identity = stored.get("identities", {}).get(row.victim)
    return Outcome(
        result=row,
        identity=identity and Identity.from_json(identity),
        defense_identity=stored.get("defense_identities", {}).get(row.defense),
        trials=[Trial(one["pixels"], one["label"], one["target"]) for one in records],
        successes=[one["success"] == "1" for one in records],
        clean_predictions={one["pixels"]: one["clean_prediction"] for one in records},
    )


def holds_all_results(folder: Path, count: int) -> bool:
    try:
        return StoredRun.read(folder).data["n"] == count and (folder / "report.html").is_file()
    except InputError:
        return False
