"""The baseline: Dual-Flow's Algorithms 1 and 2 as one would write them with diffusers and peft."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import StableDiffusionPipeline
from peft import LoraConfig
from torch import Tensor, nn

from spillover.flow import Recipe
from spillover.models.classifier import resize


class PlainFlow:
    """As in diffusers' LoRA examples: frozen weights in `dtype`, and autocast for training."""

    def __init__(self, recipe: Recipe, device: torch.device, dtype: torch.dtype) -> None:
        pipeline = StableDiffusionPipeline.from_pretrained(recipe.backbone, dtype=dtype).to(device)
        self.unet, self.vae = (
            pipeline.unet.requires_grad_(False),
            pipeline.vae.requires_grad_(False),
        )
        projections = ["to_q", "to_k", "to_v", "to_out.0"]
        self.unet.add_adapter(
            LoraConfig(r=recipe.rank, lora_alpha=recipe.rank, target_modules=projections)
        )
        prompts = ["", *(f"a photo of a {name}" for name in recipe.targets.values())]
        with torch.no_grad():
            self.text = pipeline.encode_prompt(prompts, device, 1, False)[0]
        self.alphas = [1.0, *pipeline.scheduler.alphas_cumprod.tolist()]
        self.grid = [round(1000 * recipe.tau * k / recipe.steps) for k in range(recipe.steps + 1)]
        self.recipe, self.device, self.dtype = recipe, device, dtype

    def optimizer(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.unet.parameters() if parameter.requires_grad]
        for parameter in trained:
            parameter.data = parameter.data.float()
        return torch.optim.AdamW(trained, 2.5e-5)

    def train_batch(self, clean: Tensor, surrogate: nn.Module, optimizer: Any) -> None:
        condition = torch.randint(len(self.recipe.targets), (len(clean),), device=self.device)
        targets = torch.tensor(list(self.recipe.targets), device=self.device)[condition]
        autocast = torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)
        with autocast:
            z = self.invert(clean)
        for t, earlier in pairwise(reversed(self.grid)):
            with autocast:
                z, estimate = self.step(z.detach(), t, earlier, self.text[condition + 1])
                loss = F.cross_entropy(surrogate(self.decode(estimate, clean)), targets)
            loss.backward()
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 5.0)
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def generate(self, clean: Tensor, condition: int) -> Tensor:
        z, text = self.invert(clean), self.text[condition + 1].expand(len(clean), -1, -1)
        for t, earlier in pairwise(reversed(self.grid)):
            z, _ = self.step(z, t, earlier, text)
        return self.decode(z, clean)

    @torch.no_grad()
    def invert(self, clean: Tensor) -> Tensor:
        images = 2 * resize(clean, [self.recipe.resolution or 0] * 2).to(self.dtype) - 1
        z = self.vae.encode(images).latent_dist.mode() * self.vae.config.scaling_factor
        self.unet.disable_adapters()
        for t, later in pairwise(self.grid):
            z, _ = self.step(z, t, later, self.text[0].expand(len(z), -1, -1))
        self.unet.enable_adapters()
        return z

    def step(self, z: Tensor, t: int, to: int, text: Tensor) -> tuple[Tensor, Tensor]:
        """DDIM, in either direction: the next latent, and the estimate of the clean one."""
        noise, now, then = (
            self.unet(z, max(t, to) - 1, text).sample,
            self.alphas[t],
            self.alphas[to],
        )
        estimate = (z - (1 - now) ** 0.5 * noise) / now**0.5
        return then**0.5 * estimate + (1 - then) ** 0.5 * noise, estimate

    def decode(self, z: Tensor, clean: Tensor) -> Tensor:
        images = (self.vae.decode(z / self.vae.config.scaling_factor).sample.float() + 1) / 2
        radius = self.recipe.epsilon / 255
        return resize(images, clean.shape[-2:]).clamp(clean - radius, clean + radius).clamp(0, 1)
