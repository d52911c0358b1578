"""The Lightning modules behind `fit`, `test`, `predict` and `audit`."""

from .audit import AuditModule
from .base import ScoringModule
from .benchmark import BenchmarkModule
from .dualflow import DualFlowModule
from .generator import GeneratorModule
from .mumodig import MuMoDIGAttackModule

__all__ = [
    "AuditModule",
    "BenchmarkModule",
    "DualFlowModule",
    "GeneratorModule",
    "MuMoDIGAttackModule",
    "ScoringModule",
]
