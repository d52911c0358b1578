"""A pretrained diffusion model, seen as the paper's velocity function.

The flow's state is the noisy latent over √ᾱ, x = x₀ + σ·noise, and its time is σ = √((1-ᾱ)/ᾱ).
In those coordinates the velocity dx/dσ is the predicted noise, and the Euler steps of the paper's
algorithms are exactly DDIM's.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from spillover.errors import require
from spillover.flow.adapter import Adapter
from spillover.models.identity import fingerprint
from spillover.models.norms import keep_precision_in_norms

_ROUNDED = (nn.Linear, nn.Conv2d, nn.LayerNorm, nn.GroupNorm)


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
        self.adapter = Adapter(unet, self.lora_modules, rank)
        self.unet.to(memory_format=torch.channels_last)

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

    def store_in_bf16(self) -> None:
        """Round the frozen weights once, as autocast would at every call.

        Those under the adapter stay whole, or merging would round its small changes away.
        """
        keep_precision_in_norms(self)
        adapted = {part for layer in self.adapter.layers.values() for part in layer.modules()}
        for module in self.modules():
            trained = any(parameter.requires_grad for parameter in module.parameters(recurse=False))
            if isinstance(module, _ROUNDED) and not trained and module not in adapted:
                module.bfloat16()

    def compiled_parts(self) -> list[nn.Module]:
        """The networks that run at every update."""
        return [self.unet]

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

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        """θ, under the names that diffusers gives LoRA weights."""
        return {
            name.replace(".default.", "."): parameter
            for name, parameter in self.named_parameters()
            if parameter.requires_grad
        }
