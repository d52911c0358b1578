"""The Lightning data module behind every `--data.*` flag."""

from .images import ImageDataModule

__all__ = ["ImageDataModule"]
