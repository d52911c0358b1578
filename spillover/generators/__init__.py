"""The generator baselines of Dual-Flow's tables, as settings of one network."""

from spillover.generators.generator import Generator
from spillover.generators.recipe import GeneratorRecipe

__all__ = ["Generator", "GeneratorRecipe"]
