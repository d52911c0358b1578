"""From folders and label files to batches of 8-bit images."""

from datamodules.module import ImageDataModule
from spillover.data.datasets import Batch, TrainingBatch

__all__ = ["Batch", "ImageDataModule", "TrainingBatch"]
