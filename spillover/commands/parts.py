"""The Lightning classes and presets, which the entry point hands to the commands."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import Callback, LightningDataModule, LightningModule

Settings = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Parts:
    presets: Path
    base_module: type[LightningModule]
    attack_module: type[LightningModule]
    trained_modules: tuple[type[LightningModule], ...]
    audit_module: type[LightningModule]
    data_module: type[LightningDataModule]
    results_writer: Callable[[Path, Settings], Callback]
    audit_writer: Callable[[Path, Settings, str], Callback]
    image_writer: Callable[[Path], Callback]
    journal_keeper: Callable[[Path], Callback]
    checkpoints: Callable[[Path, int, Settings], Callback]
    monitor: Callable[[Path], Callback]
    pictures: Callable[[], Callback]
    progress_bar: Callable[[], Callback]
    safe_stop: Callable[[], Callback]

    def importable(self, class_path: str) -> str:
        """Configs call our modules `lightning_modules.X` or `X`, whatever else has those names."""
        for module in (self.attack_module, *self.trained_modules):
            if class_path in (module.__name__, f"lightning_modules.{module.__name__}"):
                return f"spillover.lightning_modules.{module.__name__}"
        return class_path

    def stored(self, class_path: str) -> str:
        return class_path.replace("spillover.lightning_modules.", "lightning_modules.", 1)
