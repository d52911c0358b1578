"""Choosing the backbone for a pipeline. diffusers, peft and open_clip are imported from here on."""

from typing import TYPE_CHECKING

from spillover.errors import InputError, explain_failure
from spillover.flow.recipe import Recipe

if TYPE_CHECKING:
    from spillover.flow.backbone import Backbone


def load_backbone(recipe: Recipe) -> "Backbone":
    from diffusers import DiffusionPipeline

    with explain_failure(f"Cannot load the backbone {recipe.backbone!r}"):
        kind = DiffusionPipeline.load_config(recipe.backbone)["_class_name"]
        if kind == "StableDiffusionPipeline":
            from spillover.flow.stable_diffusion import StableDiffusion

            return StableDiffusion(recipe)
        if kind == "DDPMPipeline":
            from spillover.flow.miniature import Miniature

            return Miniature(recipe)
    raise InputError(
        f"The backbone {recipe.backbone!r} is a {kind}; "
        f"Dual-Flow runs on a StableDiffusionPipeline or a DDPMPipeline."
    )
