"""The folder that a callback writes into."""

from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from spillover.runs.folder import mark


class FolderCallback(Callback):
    """
    Args:
        folder: By default the Trainer's `log_dir`.
    """

    folder: Path

    def __init__(self, folder: str | Path | None = None) -> None:
        self.given_folder = folder

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # Left to name a new folder, each process would name another.
        chosen = self.given_folder or trainer.log_dir or trainer.default_root_dir
        self.folder = Path(trainer.strategy.broadcast(chosen))
        if trainer.is_global_zero and self.folder.resolve() != Path.cwd():
            mark(self.folder, "run")
