"""Keeping each finished batch on disk."""

from typing import Any

from lightning import LightningModule, Trainer

from spillover.runs.journal import Journal

from .folder import FolderCallback


class JournalKeeper(FolderCallback):
    """List it after the writer, since it discards the journal once that has written everything."""

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        Journal(self.folder).keep(outputs["rows"])

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        Journal(self.folder).keep(outputs.rows)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            Journal(self.folder).discard()

    on_predict_end = on_test_end
