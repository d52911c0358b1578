"""Example images in TensorBoard."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torchvision.utils import make_grid

_IMAGES = 4


class Pictures(Callback):
    """Dual-Flow's Figure 2 for the first batch: a row an image, three columns a target.

    After the clean image come the unclipped sample, the clipped one and the perturbation.
    """

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if batch_idx or not (outputs and outputs["examples"] and trainer.is_global_zero):
            return
        kinds = ("unclipped", "adversarial", "perturbation")
        columns = [examples.show(kind) for examples in outputs["examples"] for kind in kinds]
        rows = torch.stack([outputs["examples"][0].clean, *columns], 1)[:_IMAGES]
        grid = make_grid(rows.flatten(0, 1).cpu(), nrow=rows.shape[1])
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                tag = "examples/clean_unclipped_clipped_perturbation"
                logger.experiment.add_image(tag, grid, trainer.global_step)

    on_validation_batch_end = on_test_batch_end
