"""The LoRA weights θ in the UNet: apart for training, absent or merged otherwise."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import nn

from spillover.precision import strict_float32

Layers = Mapping[str, nn.Module]
"""Stand-ins for the adapted layers, by their names in the UNet."""


class Adapter:
    """Layers are swapped, never changed: peft's own merging does not undo to the same bits."""

    def __init__(self, unet: nn.Module, modules: str, rank: int) -> None:
        # alpha = rank is the scale that diffusers assumes when it loads an adapter.
        lora = LoraConfig(
            r=rank, lora_alpha=rank, init_lora_weights="gaussian", target_modules=modules
        )
        self.unet = inject_adapter_in_model(lora, unet)
        self.layers: dict[str, Any] = {
            name: module for name, module in unet.named_modules() if isinstance(module, LoraLayer)
        }
        for layer in self.layers.values():
            layer.cast_input_dtype_enabled = False  # Autocast would only cast it back.

    def absent(self) -> Layers:
        """The pretrained weights φ."""
        return {name: layer.base_layer for name, layer in self.layers.items()}

    @torch.no_grad()
    def merged(self) -> Layers:
        """φ with the present θ added in: one product for each layer instead of three."""
        merged: dict[str, Any] = {}
        for name, layer in self.layers.items():
            merged[name] = copy.deepcopy(layer.base_layer)
            with strict_float32(layer.weight.device):
                merged[name].weight += layer.get_delta_weight("default")
        return merged

    @contextmanager
    def replaced_by(self, layers: Layers) -> Iterator[None]:
        try:
            self._install(layers)
            yield
        finally:
            self._install(self.layers)

    def _install(self, layers: Layers) -> None:
        for name, layer in layers.items():
            self.unet.set_submodule(name, layer)
