"""A pretrained diffusion model, seen as the paper's velocity function.

The flow's state is the noisy latent over √ᾱ, x = x₀ + σ·noise, and its time is σ = √((1-ᾱ)/ᾱ).
In those coordinates the velocity dx/dσ is the predicted noise, and the Euler steps of the paper's
algorithms are exactly DDIM's.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from spillover.errors import require
from spillover.models.fingerprint import fingerprint


class Backbone(nn.Module, ABC):
    """Times t run from 0, the clean latent, to the number of the diffusion's timesteps."""

    lora_modules: ClassVar[str]
    """A pattern for the names of the UNet's modules that the adapter changes."""

    sigmas: Tensor

    def __init__(self, unet: Any, scheduler: Any, text: Tensor, rank: int) -> None:
        """`text` holds the embedding of the empty prompt, then those of the target classes."""
        super().__init__()
        self.prediction_type = scheduler.config.prediction_type
        require(
            self.prediction_type in ("epsilon", "v_prediction"),
            f"The backbone must predict noise or velocity, not {self.prediction_type!r}.",
        )
        alphas = torch.cat([torch.ones(1), scheduler.alphas_cumprod])
        self.register_buffer("sigmas", ((1 - alphas) / alphas).sqrt())
        # Not a buffer, which DDP would broadcast at every batch.
        self.text = nn.Parameter(text, requires_grad=False)
        self.fingerprint = fingerprint(unet)
        self.unet = unet.requires_grad_(False)
        # alpha = rank is the scale that diffusers assumes when it loads an adapter.
        lora = LoraConfig(
            r=rank, lora_alpha=rank, init_lora_weights="gaussian", target_modules=self.lora_modules
        )
        inject_adapter_in_model(lora, self.unet)

    @abstractmethod
    def encode(self, images: Tensor) -> Tensor:
        """float32 latents of RGB in [0, 1]."""

    @abstractmethod
    def decode(self, latents: Tensor, clean: Tensor) -> Tensor:
        """Unclipped float32 images shaped like `clean`, from which the flow started."""

    @abstractmethod
    def denoise(self, noisy: Tensor, timestep: Tensor, text: Tensor) -> Tensor:
        """The UNet's raw output."""

    def enable_gradient_checkpointing(self) -> None:
        self.unet.enable_gradient_checkpointing()

    def grid(self, tau: float, steps: int) -> list[int]:
        """The N + 1 evenly spaced times from 0 to τ, which both directions share."""
        end = round(tau * (len(self.sigmas) - 1))
        require(1 <= steps <= end, f"With tau={tau}, steps must be from 1 to {end}, not {steps}.")
        return [round(end * k / steps) for k in range(steps + 1)]

    def sigma(self, t: Tensor | int) -> Tensor:
        return self.sigmas[t].view(-1, 1, 1, 1)

    def velocity(
        self, x: Tensor, t: Tensor | int, condition: Tensor | None, towards: int | None = None
    ) -> Tensor:
        """v(x, t, c), where `condition` numbers each row's target and None is the empty prompt.

        DDIM inversion shows the network the time it steps `towards`: that is the time the reverse
        step will show it, so the two nearly cancel.
        """
        sigma = self.sigma(t)
        alpha = (1 + sigma**2).rsqrt()  # √ᾱ
        text = (
            self.text[:1].expand(len(x), -1, -1) if condition is None else self.text[condition + 1]
        )
        time = torch.as_tensor(t if towards is None else towards).to(x.device, non_blocking=True)
        output = self.denoise(alpha * x, time - 1, text).float()
        return output if self.prediction_type == "epsilon" else alpha * (output + sigma * alpha * x)

    @contextmanager
    def pretrained(self) -> Iterator[None]:
        """The weights φ, without the adapter and without gradients."""
        layers = [module for module in self.unet.modules() if isinstance(module, LoraLayer)]
        try:
            for layer in layers:
                layer.enable_adapters(False)
            with torch.no_grad():
                yield
        finally:
            for layer in layers:
                layer.enable_adapters(True)

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        """θ, under the names that diffusers gives LoRA weights."""
        return {
            name.replace(".default.", "."): parameter
            for name, parameter in self.named_parameters()
            if parameter.requires_grad
        }
