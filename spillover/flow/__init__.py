"""Dual-Flow: a frozen diffusion flow out to time τ, and a LoRA-tuned flow back."""

from spillover.flow.dual_flow import DualFlow
from spillover.flow.recipe import Recipe
from spillover.flow.training import Training

__all__ = ["DualFlow", "Recipe", "Training"]
