"""A progress bar that counts what the user set, and says early how long a run will take."""

import time
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar

from spillover.runs.roles import Trainee, in_role

_WORTH_SAYING = 30  # seconds


class ProgressBar(TQDMProgressBar):
    """Training's bar spans the whole run in optimiser updates, where Lightning's spans an epoch's
    batches."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        super().on_train_start()
        bar = self.train_progress_bar
        bar.unit, bar.total = "update", in_role(pl_module, Trainee).planned_updates()
        bar.initial = bar.n = bar.last_print_n = trainer.global_step

    def on_train_epoch_start(self, trainer: Trainer, *_: Any) -> None:
        """One bar serves every epoch."""

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        bar = self.train_progress_bar
        bar.set_postfix(self.get_metrics(trainer, pl_module), refresh=False)
        bar.update(trainer.global_step - bar.n)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_test_start(trainer, pl_module)
        self._started = time.perf_counter()

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        super().on_test_batch_end(trainer, pl_module, outputs, batch, batch_idx, dataloader_idx)
        left = (time.perf_counter() - self._started) * (trainer.num_test_batches[0] - 1)
        if batch_idx == 0 and _WORTH_SAYING < left < float("inf"):
            pl_module.print(f"At this pace, about {max(1, round(left / 60))} minute(s) remain.")
