"""What every module shares: its data, its settings, and gathering rows from all the processes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning import LightningModule
from torch import nn

from spillover.data.datasets import Batch
from spillover.data.image_set import ImageSet
from spillover.data.loaders import as_batch
from spillover.draws import require_seed
from spillover.errors import require
from spillover.evaluation.records import Rows
from spillover.evaluation.shelf import Shelf
from spillover.models.loading import label
from spillover.runs.roles import Supplier

Spec = dict | str
"""A name or a mapping. Bare, since jsonargparse builds any class_path in a typed one. From Python,
a model may also be a module, and a victim a function."""


class ScoringModule(LightningModule):
    """Models load in `setup`, so that a mistake in the settings or the data costs no download.

    They are not submodules: DDP, checkpoints and `train()` have nothing to do with them.

    Args:
        settings: The subclass's arguments, for loggers.
        seed: With an image's pixels, this decides all of its random draws.
    """

    def __init__(self, settings: Mapping[str, object], seed: int) -> None:
        super().__init__()
        require_seed(seed)
        given = {k: _plain(v) for k, v in settings.items() if k not in ("self", "__class__")}
        self.save_hyperparameters(given)
        self.seed = seed
        self.shelf = Shelf()
        self._earlier: Sequence[Rows] = ()
        self._rows: list[Rows] = []
        self._gathered: Rows | None = None
        self._images_taken = 0

    def use(self, shelf: Shelf) -> None:
        """Share loaded models with other runs, and keep services' answers where the shelf does."""
        self.shelf = shelf

    def continue_from(self, rows: Sequence[Rows]) -> None:
        """An interrupted run's, which join those of the next loop."""
        self._earlier = rows

    def gathered(self) -> Rows:
        """Every process's rows, once a loop has ended."""
        require(self._gathered is not None, "No images were scored.")
        assert self._gathered is not None
        return self._gathered

    def setup(self, stage: str) -> None:
        precision = self.trainer.precision
        require(
            precision in ("32-true", "bf16-mixed"),
            f"precision must be 32-true or bf16-mixed, not {precision}.",
        )

    @property
    def bf16(self) -> bool:
        return self.trainer.precision == "bf16-mixed"

    @property
    def root_device(self) -> torch.device:
        """Known in `setup`, before the module has moved there."""
        return self.trainer.strategy.root_device

    def supplier(self) -> Supplier | None:
        """None where the batches come from the caller's own loaders."""
        data = getattr(self.trainer, "datamodule", None)
        return data if isinstance(data, Supplier) else None

    def images(self) -> ImageSet | None:
        supplier = self.supplier()
        return supplier.evaluation() if supplier else None

    def as_batch(self, item: object, dataloader_idx: int = 0) -> Batch:
        """A caller's own items are numbered as Lightning's distributed sampler deals them."""
        require(dataloader_idx == 0, "Pass one loader at a time.")
        if isinstance(item, Batch):
            return item
        processes = self.trainer.world_size
        batch = as_batch(item, self._images_taken * processes + self.global_rank, processes)
        self._images_taken += len(batch.image)
        return batch.to(self.device)

    def keep(self, rows: Rows) -> None:
        self._rows.append(rows)

    def gather(self, loader: Any) -> None:
        shards = [self._rows] * self.trainer.world_size
        if len(shards) > 1:
            torch.distributed.all_gather_object(shards, self._rows)
        parts = [*self._earlier, *(rows for shard in shards for rows in shard)]
        self._gathered = rows = type(parts[0]).join(parts) if parts else None
        if rows and len(shards) > 1 and not self.supplier():  # Without the sampler's padding.
            self._gathered = rows.select(rows.image < len(loader.dataset))
        self._earlier = ()

    def on_test_start(self) -> None:
        self._rows, self._images_taken = [], 0

    on_validation_start = on_predict_start = on_test_start

    def log_scalars(self, scalars: dict[str, float]) -> None:
        """Log against optimiser updates, where `self.log` would count batches."""
        for logger in self.loggers:
            logger.log_metrics(scalars, self.global_step)


def _plain(value: object) -> object:
    """What any logger can store."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return (
        label(value) if isinstance(value, nn.Module) or hasattr(value, "__name__") else str(value)
    )
