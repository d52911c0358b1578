"""Writing and printing what `test` and `audit` found."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer

from spillover.errors import printable
from spillover.runs.audits import write_audit
from spillover.runs.results import provenance, write_results
from spillover.runs.roles import Auditing, Benchmarker, in_role

from .folder import FolderCallback


class ResultsWriter(FolderCallback):
    """Writes `results.json`, `results.csv`, `records.csv` and `report.html`, and prints the table.

    Args:
        folder: By default the Trainer's `log_dir`.
        settings: What the files give as the run's settings; by default the module's.
    """

    def __init__(
        self, folder: str | Path | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(folder)
        self.settings = settings

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = time.perf_counter()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            settings = self.settings or {
                "model": {
                    "class_path": type(pl_module).__name__,
                    "init_args": dict(pl_module.hparams),
                }
            }
            made = provenance(
                settings, pl_module.hparams["seed"], time.perf_counter() - self.started
            )
            print(
                f"\n{self.write(pl_module, made)!r}\nReport: "
                f"{printable(str(self.folder / 'report.html'))}"
            )

    def write(self, pl_module: LightningModule, made: Mapping[str, Any]) -> object:
        """Returns what was written."""
        report = in_role(pl_module, Benchmarker).report()
        write_results(self.folder, report, made)
        return report


class AuditWriter(ResultsWriter):
    """Writes `audit.json`, `records.csv` and `report.html`, which gives the `command` that
    repeats it."""

    def __init__(
        self,
        folder: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        command: str | None = None,
    ) -> None:
        super().__init__(folder, settings)
        self.command = command

    def write(self, pl_module: LightningModule, made: Mapping[str, Any]) -> object:
        audit = in_role(pl_module, Auditing).audit()
        write_audit(self.folder, audit, made, self.command)
        return audit
