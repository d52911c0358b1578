"""Training's throughput, and the images that it could not read."""

import time
from pathlib import Path
from typing import Any

import torch.distributed
from lightning import LightningModule, Trainer

from spillover.data.datasets import TrainingBatch
from spillover.errors import printable
from spillover.files import write_text
from spillover.runs.roles import Supplier, Trainee, in_role

from .folder import FolderCallback


class TrainingMonitor(FolderCallback):
    """Says what is trained on, logs images a second, and lists unreadable images in
    `unreadable.txt`."""

    def __init__(self, folder: str | Path | None = None) -> None:
        super().__init__(folder)
        self.unreadable: list[str] = []
        self.clock = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module, data = (
            in_role(pl_module, Trainee),
            in_role(getattr(trainer, "datamodule", None), Supplier),
        )
        self.images = data.images_in_a_batch()
        pl_module.print(
            f"Training on {len(data.training()):,} images and validating on "
            f"{len(data.evaluation())}. "
            f"A batch is {self.images} images over {trainer.world_size} process(es), "
            f"and takes {module.updates_per_batch()} optimiser update(s)."
        )
        self._report(trainer, pl_module, [*self.unreadable, *data.unreadable()])
        self.clock = time.perf_counter()

    def on_train_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: TrainingBatch,
        batch_idx: int,
    ) -> None:
        shards = [list(batch.unreadable)] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(shards, shards[0])
        if problems := [problem for shard in shards for problem in shard if problem]:
            self._report(trainer, pl_module, problems)
        started, self.clock = self.clock, time.perf_counter()
        figures = {
            "train/images_per_second": self.images / (self.clock - started),
            "train/unreadable_images": len(self.unreadable),
        }
        for logger in trainer.loggers:
            logger.log_metrics(figures, trainer.global_step)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.clock = time.perf_counter()

    def _report(self, trainer: Trainer, module: LightningModule, problems: list[str]) -> None:
        for problem in map(printable, problems):
            if problem not in self.unreadable:
                self.unreadable.append(problem)
                module.print(f"Skipped unreadable image {len(self.unreadable)}, {problem}")
        if problems and trainer.is_global_zero:
            write_text(self.folder / "unreadable.txt", "\n".join(self.unreadable) + "\n")

    def state_dict(self) -> dict[str, Any]:
        return {"unreadable": self.unreadable}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.unreadable = state_dict["unreadable"]
