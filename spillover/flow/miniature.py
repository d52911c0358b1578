"""A small unconditional DDPM as the backbone, for machines without a GPU.

Such a model has neither an autoencoder nor a way to read text, so both are supplied here.
"""

import math

import torch.nn.functional as F
from diffusers import DDPMPipeline
from torch import Tensor, nn

from spillover.errors import require
from spillover.flow.backbone import Backbone
from spillover.flow.recipe import Recipe
from spillover.models.text import class_prompts, clip_embeddings

# Latents span [-1, 1] and the budget only ±0.06, so the decoder scales the flow's change down:
# otherwise the flow's own round-trip error is clipped, and clipped pixels learn nothing.
_CHANGE_SCALE = 0.03
# Lets the hint learn faster than the LoRA weights under the one learning rate.
_HINT_SCALE = 10.0


class Miniature(Backbone):
    lora_modules = r"up_blocks\..*\.(conv1|conv2|to_q|to_k|to_v|to_out\.0)"

    def __init__(self, recipe: Recipe) -> None:
        require(
            recipe.resolution is None and recipe.autoencoder is None,
            "A DDPM has no autoencoder; leave resolution and autoencoder unset.",
        )
        require(recipe.text_encoder, "A DDPM needs a text_encoder, as in dualflow-cpu.yaml.")
        pipeline = DDPMPipeline.from_pretrained(recipe.backbone)
        prompts = ["", *class_prompts(recipe.targets.values())]
        embeddings = clip_embeddings(str(recipe.text_encoder), prompts)
        # Directions away from the empty prompt, which is then zero: CLIP's embeddings share a
        # large common part, through which targets would disturb each other.
        text = F.normalize(embeddings - embeddings[0])[:, None]
        super().__init__(pipeline.unet, pipeline.scheduler, text, recipe.rank)
        self.side = self.unet.config.sample_size
        self.hint = nn.Linear(text.shape[-1], 3 * self.side**2, bias=False)
        nn.init.zeros_(self.hint.weight)

    def encode(self, images: Tensor) -> Tensor:
        return 2 * F.adaptive_avg_pool2d(images, self.side) - 1

    def decode(self, latents: Tensor, clean: Tensor) -> Tensor:
        """The clean image with the flow's change tiled over it.

        Tiling keeps detail at the image's own resolution; an upsampled change is too smooth to
        carry a targeted attack.
        """
        height, width = clean.shape[-2:]
        change = (latents - self.encode(clean)) * _CHANGE_SCALE
        tiles = change.tile(math.ceil(height / self.side), math.ceil(width / self.side))
        return clean + tiles[..., :height, :width]

    def denoise(self, noisy: Tensor, timestep: Tensor, text: Tensor) -> Tensor:
        return self.unet(noisy + self.picture(text), timestep).sample

    def picture(self, text: Tensor) -> Tensor:
        """The hint: text as a picture for the UNet's input, so that it can say what goes where."""
        return _HINT_SCALE * self.hint(text).view(-1, 3, self.side, self.side)
