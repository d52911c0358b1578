"""What `test` writes: `results.json`, `results.csv`, `records.csv` and `report.html`."""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import distributions
from itertools import product
from typing import Any

from lightning import Callback, Trainer

import spillover
from callbacks.run_folder import run_folder, write_csv
from datamodules.module import run_seed
from spillover.evaluation.metrics import NO_CLASS, Records, black_box_mean
from spillover.files import replacing
from spillover.reports.page import Gallery, write_report
from spillover.reports.terminal import print_results

FORMAT = 1
FILE_NAME = "results.json"
_LIBRARIES = ("torch", "torchvision", "lightning", "timm", "diffusers", "peft", "pillow")
_SUSPICIOUS_ACCURACY = 20  # percent
_RECORD_COLUMNS = (
    *("filename", "label", "target", "input", "victim", "defense"),
    *("clean_prediction", "prediction", "success", "linf", "psnr", "ssim", "pixels"),
)


class ResultsWriter(Callback):
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def on_test_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.started, self.gallery = time.perf_counter(), Gallery()

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, *_: Any, **__: Any
    ) -> None:
        if outputs:
            self.gallery.add(batch, outputs["examples"], pl_module.SHOWN_IMAGES)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        folder, results = run_folder(trainer), pl_module.results
        rows = [asdict(result) for result in results]
        notes = [*pl_module.data.notes(), *pl_module.notes, *_warnings(pl_module)]
        psnr = pl_module.records.psnr.mean().item()
        report = {
            "format": FORMAT,
            "results": rows,
            "black_box_mean": black_box_mean(results),
            "max_linf": max(row.max_linf for row in results if row.input == "adversarial"),
            "psnr": psnr if math.isfinite(psnr) else None,
            "ssim": pl_module.records.ssim.mean().item(),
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
        write_report(folder / "report.html", report, pl_module, self.gallery)
        with replacing(folder / FILE_NAME) as scratch:  # Last: it marks the run as finished.
            scratch.write_text(json.dumps(report, indent=1))
        pl_module.journal.discard()
        print_results(results, pl_module.origin, [*notes, f"Report: {folder / 'report.html'}"])


def _split_interval(row: dict[str, Any]) -> dict[str, Any]:
    low, high = row["asr_ci95"]
    rest = {key: value for key, value in row.items() if key != "asr_ci95"}
    return rest | {"asr_ci95_low": low, "asr_ci95_high": high}


def _record_rows(module: Any) -> Iterator[tuple[object, ...]]:
    records, names = module.records, module.data.evaluation.names
    for *columns, successes in zip(*records, records.success.int(), strict=True):
        one: Any = Records(*(column.tolist() for column in columns))
        success, pixels = successes.tolist(), f"h{one.pixels % 2**64:016x}"
        for (g, target), (i, shown), (v, victim) in product(
            enumerate(one.target), enumerate(module.inputs), enumerate(module.panel.rows)
        ):
            yield (
                *(names[one.image], one.label, None if target == NO_CLASS else target, shown),
                *(victim.name, victim.defense, one.clean_prediction[v], one.prediction[g][i][v]),
                *(
                    success[g][i][v],
                    one.linf[g][i],
                    round(one.psnr[g], 2),
                    round(one.ssim[g], 4),
                    pixels,
                ),
            )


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
