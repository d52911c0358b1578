"""Training's throughput, and the images that it could not read."""

import time
from typing import Any

import torch.distributed
from lightning import Callback, Trainer

from callbacks.run_folder import run_folder
from datamodules import TrainingBatch
from spillover.files import replacing


class TrainingMonitor(Callback):
    def __init__(self) -> None:
        self.unreadable: list[str] = []
        self.clock = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        data = pl_module.data
        pl_module.print(
            f"Training on {len(data.training):,} images and validating on {len(data.evaluation)}. "
            f"A batch is {data.batch_size} images in each of {trainer.world_size} process(es), "
            f"and takes {pl_module.updates_per_batch} step(s), or optimiser updates."
        )
        self._report(trainer, pl_module, [*self.unreadable, *data.unreadable])
        self.clock = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: TrainingBatch, batch_idx: int
    ) -> None:
        shards = [list(batch.unreadable)] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(shards, shards[0])
        if problems := [problem for shard in shards for problem in shard if problem]:
            self._report(trainer, pl_module, problems)
        started, self.clock = self.clock, time.perf_counter()
        images = len(batch.clean) * trainer.world_size
        pl_module.log_scalars(
            {
                "train/images_per_second": images / (self.clock - started),
                "train/unreadable_images": len(self.unreadable),
            }
        )

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.clock = time.perf_counter()

    def _report(self, trainer: Trainer, module: Any, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self.unreadable:
                self.unreadable.append(problem)
                module.print(f"Skipped unreadable image {len(self.unreadable)}, {problem}")
        if problems and trainer.is_global_zero:
            with replacing(run_folder(trainer) / "unreadable.txt") as scratch:
                scratch.write_text("\n".join(self.unreadable) + "\n", "utf-8", "backslashreplace")

    def state_dict(self) -> dict[str, Any]:
        return {"unreadable": self.unreadable}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.unreadable = state_dict["unreadable"]
