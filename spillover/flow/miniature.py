"""A small unconditional DDPM as the backbone, for machines without a GPU.

Such a model has neither an autoencoder nor a way to read text, so both are supplied here.
"""

import math

import open_clip
import torch
import torch.nn.functional as F
from diffusers import DDPMPipeline
from torch import Tensor, nn

from spillover.errors import explain_failure, require
from spillover.flow.backbone import Backbone
from spillover.flow.recipe import Recipe

# Latents span [-1, 1] and the budget only ±0.06, so the decoder scales the flow's change down:
# otherwise the flow's own round-trip error is clipped, and clipped pixels learn nothing.
_CHANGE_SCALE = 0.03
# Lets the hint learn faster than the LoRA weights under the one learning rate.
_HINT_SCALE = 10.0


class Miniature(Backbone):
    lora_modules = r"up_blocks\..*\.(conv1|conv2|to_q|to_k|to_v|to_out\.0)"

    def __init__(self, recipe: Recipe) -> None:
        require(recipe.resolution is None, "A DDPM has no autoencoder; leave resolution unset.")
        require(recipe.text_encoder, "A DDPM needs a text_encoder, as in dualflow-cpu.yaml.")
        pipeline = DDPMPipeline.from_pretrained(recipe.backbone)
        text = _embed(str(recipe.text_encoder), recipe.prompts)
        super().__init__(pipeline.unet, pipeline.scheduler, text, recipe.rank)
        self.unet.to(memory_format=torch.channels_last)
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


@torch.no_grad()
def _embed(encoder: str, prompts: list[str]) -> Tensor:
    """(1 + prompts, 1, width): zero for the empty prompt, then unit directions away from it.

    CLIP's embeddings share a large common part, through which targets would disturb each other.
    """
    name, _, weights = (encoder, "", "") if ":" in encoder else encoder.partition("/")
    require(weights or ":" in name, f"text_encoder is open_clip's MODEL/WEIGHTS, not {encoder!r}.")
    with explain_failure(f"Cannot load the text encoder {encoder!r}"):
        clip = open_clip.create_model(name, weights or None, require_pretrained=True).eval()
        tokens = open_clip.get_tokenizer(name)(["", *prompts])
    embeddings = torch.cat([clip.encode_text(part, normalize=True) for part in tokens.split(32)])
    return F.normalize(embeddings - embeddings[0])[:, None]
