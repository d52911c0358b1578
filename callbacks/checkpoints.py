"""Saving the checkpoint, and the trained weights alone."""

from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from spillover.errors import Interrupted, require
from spillover.files import replacing
from spillover.runs.folder import CHECKPOINT
from spillover.runs.roles import Trainee, in_role
from spillover.runs.training_state import STATE_KEY

from .folder import FolderCallback


class Checkpoints(FolderCallback, Checkpoint):
    """Saves after every `every` optimiser updates, at the end of that batch; on a signal;
    and when done.

    `ModelCheckpoint` skips any interval that a batch's N updates step over, and the final state.

    Args:
        folder: By default the Trainer's `log_dir`.
        every: Optimiser updates between saves.
        run: What identifies the run, to be stored in the checkpoint.
    """

    def __init__(
        self, folder: str | Path | None = None, every: int = 600, run: dict[str, Any] | None = None
    ) -> None:
        super().__init__(folder)
        require(every >= 1, f"checkpoint_every must be 1 or more, not {every}.")
        self.every, self.run = every, run or {}
        self.saved_at, self.ended = 0, False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saved_at, self.ended = trainer.global_step, False

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        if trainer.global_step // self.every > self.saved_at // self.every:
            self._save(trainer, pl_module)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        if isinstance(exception, Interrupted) and exception.at_safe_point and trainer.training:
            self._save(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.ended = True
        self._save(trainer, pl_module)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[STATE_KEY] = self.run | {"ended": self.ended}

    def _save(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saved_at = trainer.global_step
        if not trainer.is_global_zero:  # It writes nothing, but every process must take part.
            trainer.save_checkpoint(self.folder / CHECKPOINT)
            return
        # The checkpoint goes last, so that a run which has it has both.
        trained = in_role(pl_module, Trainee).trained_weights()
        trained.write(self.folder / trained.recipe.file_name)
        with replacing(self.folder / CHECKPOINT) as scratch:
            trainer.save_checkpoint(scratch)
