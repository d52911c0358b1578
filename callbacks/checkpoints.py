"""Saving the checkpoint, and the trained weights alone."""

from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint

from callbacks.run_folder import run_folder
from spillover.errors import require
from spillover.files import replacing


class Checkpoints(Checkpoint):
    """Saves after every `every` optimiser updates, at the end of that batch, and when done.

    `ModelCheckpoint` skips any interval that a batch's N updates step over, and the final state.
    """

    LAST = Path("checkpoints", "last.ckpt")

    def __init__(self, every: int) -> None:
        require(every >= 1, f"checkpoint_every must be 1 or more, not {every}.")
        self.every = every
        self.saved_at = 0

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.saved_at = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if trainer.global_step // self.every > self.saved_at // self.every:
            self._save(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.global_step > self.saved_at:
            self._save(trainer, pl_module)
        pl_module.print(f"Checkpoint and weights: {run_folder(trainer)}")

    def _save(self, trainer: Trainer, module: Any) -> None:
        folder, self.saved_at = run_folder(trainer), trainer.global_step
        if trainer.is_global_zero:
            with replacing(folder / self.LAST) as scratch:
                trainer.save_checkpoint(scratch)
            module.trained_weights().write(folder / module.recipe.file_name)
        else:  # Writes nothing, but every process must take part.
            trainer.save_checkpoint(folder / self.LAST)
