"""What `test` writes: `results.json`, `results.csv` and `records.csv`."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import distributions
from itertools import product
from typing import Any

from lightning import Callback, Trainer

import spillover
from callbacks.run_folder import run_folder, write_csv
from callbacks.table import print_results
from datamodules.module import run_seed
from spillover.files import replacing
from spillover.metrics import NO_CLASS, black_box_mean

FORMAT = 1
_LIBRARIES = ("torch", "torchvision", "lightning", "timm", "diffusers", "peft", "pillow")
_SUSPICIOUS_ACCURACY = 20  # percent
_RECORD_COLUMNS = (
    *("filename", "label", "target", "input", "victim", "defense"),
    *("clean_prediction", "prediction", "success", "linf"),
)


class ResultsWriter(Callback):
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def on_test_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.started = time.perf_counter()

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        folder, results = run_folder(trainer), pl_module.results
        rows = [asdict(result) for result in results]
        notes = [*pl_module.data.notes(), *pl_module.notes, *_warnings(pl_module)]
        report = {
            "format": FORMAT,
            "results": rows,
            "black_box_mean": black_box_mean(results),
            "max_linf": max(row.max_linf for row in results if row.input == "adversarial"),
            **asdict(pl_module.origin),
            "data": pl_module.data.describe(),
            "notes": notes,
            "seconds": time.perf_counter() - self.started,
            "seed": run_seed(),
            "settings": self.settings,
            "versions": {"spillover": spillover.__version__}
            | {name: found.version for name in _LIBRARIES for found in distributions(name=name)},
        }
        flat = [_split_interval(row) for row in rows]
        write_csv(folder / "results.csv", list(flat[0]), (row.values() for row in flat))
        write_csv(folder / "records.csv", _RECORD_COLUMNS, _record_rows(pl_module))
        with replacing(folder / "results.json") as scratch:
            scratch.write_text(json.dumps(report, indent=1))
        print_results(results, pl_module.origin, [*notes, f"Results: {folder}"])


def _split_interval(row: dict[str, Any]) -> dict[str, Any]:
    low, high = row["asr_ci95"]
    rest = {key: value for key, value in row.items() if key != "asr_ci95"}
    return rest | {"asr_ci95_low": low, "asr_ci95_high": high}


def _record_rows(module: Any) -> Iterator[tuple[object, ...]]:
    records, names = module.records, module.data.evaluation.names
    for columns in zip(*records, records.success.int(), strict=True):
        image, label, targets, linf, clean, predicted, success = (c.tolist() for c in columns)
        for (g, target), (i, shown), (v, victim) in product(
            enumerate(targets), enumerate(module.inputs), enumerate(module.victim_rows)
        ):
            goal = None if target == NO_CLASS else target
            outcome = (clean[v], predicted[g][i][v], success[g][i][v], linf[g][i])
            yield (names[image], label, goal, shown, victim.name, victim.defense, *outcome)


def _warnings(module: Any) -> Iterator[str]:
    records, epsilon = module.records, module.origin.epsilon
    over = int((records.linf[:, :, 0] > epsilon).sum())
    if over:
        yield (
            f"{over} of {records.target.numel()} files exceed the budget of {epsilon} levels. "
            f"They were scored as they are."
        )
    doubtful = {
        row.victim
        for row in module.results
        if not row.defense and row.clean_accuracy < _SUSPICIOUS_ACCURACY
    }
    if doubtful:
        offsets = records.label[:, None] - records.clean_prediction
        cause = "The labels may not be numbered like the model's classes."
        for offset in (1, -1):
            if (offsets == offset).float().mean() * 100 > _SUSPICIOUS_ACCURACY:
                cause = "The labels look off by one: classes are numbered from 0."
        yield (
            f"Clean accuracy is under {_SUSPICIOUS_ACCURACY}% for {', '.join(sorted(doubtful))}, "
            f"so success says little. {cause}"
        )
