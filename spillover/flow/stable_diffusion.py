"""Stable Diffusion 1.x and 2.x, the paper's backbone."""

from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, AutoencoderTiny, DDIMScheduler, UNet2DConditionModel
from torch import Tensor, nn
from transformers import CLIPTextModel, CLIPTokenizer

from spillover.errors import explain_failure, require
from spillover.flow.backbone import Backbone
from spillover.flow.recipe import Recipe
from spillover.models.classifier import resize
from spillover.models.text import PROMPTS_AT_ONCE, class_prompts


class StableDiffusion(Backbone):
    lora_modules = r".*\.(to_q|to_k|to_v|to_out\.0)"

    def __init__(self, recipe: Recipe) -> None:
        require(
            recipe.text_encoder is None,
            "Stable Diffusion uses its own text encoder; leave text_encoder unset.",
        )
        super().__init__(
            UNet2DConditionModel.from_pretrained(recipe.backbone, **_part(recipe.backbone, "unet")),
            DDIMScheduler.from_pretrained(recipe.backbone, subfolder="scheduler"),
            _embed(recipe.backbone, ["", *class_prompts(recipe.targets.values())]),
            recipe.rank,
        )
        self.vae = _load_autoencoder(recipe).requires_grad_(False)
        require(
            self.vae.config.latent_channels == self.unet.config.in_channels,
            f"The autoencoder's latents have {self.vae.config.latent_channels} channels, "
            f"and the UNet takes {self.unet.config.in_channels}.",
        )
        self.resolution = recipe.resolution

    def encode(self, images: Tensor) -> Tensor:
        # The autoencoder needs sides that are multiples of 8, which 299 is not.
        size = [self.resolution or side + -side % 8 for side in images.shape[-2:]]
        (encoded,) = self.vae.encode(2 * resize(images, size) - 1, return_dict=False)
        latents = encoded if isinstance(encoded, Tensor) else encoded.mode()
        return latents.float() * self.vae.config.scaling_factor

    def decode(self, latents: Tensor, clean: Tensor) -> Tensor:
        images = self.vae.decode(latents / self.vae.config.scaling_factor).sample.float()
        return resize((images + 1) / 2, clean.shape[-2:])

    def denoise(self, noisy: Tensor, timestep: Tensor, text: Tensor) -> Tensor:
        return self.unet(noisy, timestep, text).sample

    def enable_gradient_checkpointing(self) -> None:
        super().enable_gradient_checkpointing()
        self.vae.enable_gradient_checkpointing()

    def compiled_parts(self) -> list[nn.Module]:
        return [self.unet, self.vae.decoder]


def _part(pipeline: str, name: str) -> dict[str, str]:
    """How to load one of a pipeline's networks, of which a folder may hold only the fp16 files."""
    files = [path.name for path in Path(pipeline, name).glob("*.safetensors")]
    only_fp16 = files and all(".fp16" in file for file in files)
    return {"subfolder": name} | ({"variant": "fp16"} if only_fp16 else {})


def _load_autoencoder(recipe: Recipe) -> Any:
    if recipe.autoencoder is None:
        return AutoencoderKL.from_pretrained(recipe.backbone, **_part(recipe.backbone, "vae"))
    with explain_failure(f"Cannot load the autoencoder {recipe.autoencoder!r}"):
        kind = AutoencoderKL.load_config(recipe.autoencoder)["_class_name"]
        kinds = {"AutoencoderKL": AutoencoderKL, "AutoencoderTiny": AutoencoderTiny}
        require(kind in kinds, f"{recipe.autoencoder!r} is a {kind}, not an {' or '.join(kinds)}.")
        return kinds[kind].from_pretrained(recipe.autoencoder)


@torch.no_grad()
def _embed(pipeline: str, prompts: list[str]) -> Tensor:
    """(prompts, 77, width). The encoder runs once and is then dropped."""
    tokenizer = CLIPTokenizer.from_pretrained(pipeline, subfolder="tokenizer")
    encoder = CLIPTextModel.from_pretrained(
        pipeline, **_part(pipeline, "text_encoder"), dtype=torch.float32
    )
    tokens = tokenizer(prompts, padding="max_length", truncation=True, return_tensors="pt")
    parts = tokens.input_ids.split(PROMPTS_AT_ONCE)
    return torch.cat([encoder(part).last_hidden_state for part in parts])
