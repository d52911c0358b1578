"""From folders and label files to batches of 8-bit images."""

from datamodules.datasets import Batch, TrainingBatch
from datamodules.module import ImageDataModule

__all__ = ["Batch", "ImageDataModule", "TrainingBatch"]
