"""The Lightning modules behind `fit`, `test` and `predict`."""

from lightning_modules.benchmark import BenchmarkModule, Examples
from lightning_modules.dualflow import DualFlowModule
from lightning_modules.generator import GeneratorModule
from lightning_modules.mumodig import MuMoDIGAttackModule

__all__ = [
    "BenchmarkModule",
    "DualFlowModule",
    "Examples",
    "GeneratorModule",
    "MuMoDIGAttackModule",
]
