"""Writing `predict`'s images."""

from lightning import LightningModule, Trainer

from spillover.data.datasets import Batch
from spillover.errors import printable
from spillover.evaluation.records import Attempts
from spillover.evaluation.sources import Examples
from spillover.runs.images import AdversarialFolder
from spillover.runs.roles import Benchmarker, in_role

from .folder import FolderCallback


class ImageWriter(FolderCallback):
    """Writes PNG files as they are made, and then `labels.csv` and `attack.json`."""

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._module = in_role(pl_module, Benchmarker)
        self._files: AdversarialFolder | None = None

    def on_examples(self, batch: Batch, goal: int, examples: Examples) -> None:
        self._files = self._files or AdversarialFolder(self.folder, self._module.benchmark())
        self._files.write_images(batch, goal, examples)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        attempts = self._module.gathered()
        assert self._files and isinstance(attempts, Attempts)
        if trainer.is_global_zero:
            count, notes = (
                self._files.finish(attempts),
                self._module.benchmark().data(len(attempts.image)).notes(),
            )
            print(
                f"\nWrote {count} images to {printable(str(self.folder / 'images'))}.",
                *notes,
                sep="\n",
            )
