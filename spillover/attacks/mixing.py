"""Mixing other images' features into the surrogate's: CFM, and FTM on top of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from spillover.attacks.donors import DONORS, donor_images
from spillover.attacks.estimators import Estimator
from spillover.attacks.objective import Objective
from spillover.attacks.views import View
from spillover.draws import Draws
from spillover.errors import require

Bank = dict[nn.Module, Tensor]
"""The donors' outputs at each layer that may be mixed."""


@dataclass
class MixedFeatures(Estimator):
    """The gradient through a view, while some layers blend in a donor image's outputs.

    Args:
        view: The transformation T.
        probability: The chance that a layer mixes, for each image.
        ratio: Each channel takes a share of the donor's that is uniform up to this.
        tuning: FTM's β: each layer also adds a learned tensor, of this share of its output's norm.
    """

    view: View
    probability: float = 0.1
    ratio: float = 0.75
    tuning: float = 0.0

    def __post_init__(self) -> None:
        require(
            0 <= self.probability <= 1 and 0 <= self.ratio <= 1 and self.tuning >= 0,
            "probability and ratio must be from 0 to 1, and tuning 0 or more.",
        )
        self._banks: dict[tuple[int, torch.Size, torch.device], Bank] = {}

    @property
    def terms(self) -> int:
        return 1

    @torch.compiler.set_stance("force_eager")  # A compiled call would not see the hooks.
    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        x, bank = x.detach().requires_grad_(), self._bank(objective)
        chosen = draws.on_host().uniform(len(bank)) < self.probability
        learning: dict[str, tuple[Tensor, Tensor]] = {}

        def mix(number: int, layer: nn.Module, inputs: object, z: Tensor) -> Tensor:
            own, mixes = draws.fork(number), chosen[:, number]
            rows = own.to_device(mixes).view(-1, *[1] * (z.ndim - 1))
            if self.tuning:
                shift = objective.memory.get(
                    f"shift {number}", torch.zeros_like(z).float()
                ).detach()
                if mixes.any():
                    learning[f"shift {number}"] = shift.requires_grad_(), rows
                z = z + (self.tuning * _norm(z) / (_norm(shift) + 1e-7) * shift).to(z.dtype)
            if not mixes.any():
                return z
            donor = bank[layer][own.to_device(own.choice(DONORS))]
            channels = [1] * (z.ndim - 1)
            axis = 0 if isinstance(layer, nn.Conv2d) else -1
            channels[axis] = z.shape[1:][axis]
            return z.lerp(
                donor.to(z.dtype), (self.ratio * own.uniform(*channels) * rows).to(z.dtype)
            )

        with _hooked({layer: partial(mix, number) for number, layer in enumerate(bank)}):
            value = objective.value(objective.logits(self.view(x, draws.fork(-1)))).sum()
        gradient, *steps = torch.autograd.grad(
            value, [x, *(shift for shift, _ in learning.values())]
        )
        for (name, (shift, rows)), step in zip(learning.items(), steps, strict=True):
            objective.memory[name] = shift.detach() - step * rows  # Against the attack.
        return gradient

    @torch.no_grad()
    def _bank(self, objective: Objective) -> Bank:
        """Linear layers, and convolutions whose output is at most a quarter of the image's side."""
        clean, surrogate = objective.clean, objective.surrogate
        key = (id(surrogate), clean.shape[2:], clean.device)
        if key not in self._banks:
            side, bank = (surrogate.size or clean.shape)[-1], {}

            def keep(layer: nn.Module, inputs: object, z: Tensor) -> None:
                small = isinstance(layer, nn.Linear) or 4 * z.shape[-1] <= side + 3
                if small and len(z) == DONORS:  # Not windows that are folded into the batch.
                    bank[layer] = z.clone()

            layers = (m for m in surrogate.modules() if isinstance(m, nn.Conv2d | nn.Linear))
            with _hooked(dict.fromkeys(layers, keep)):
                objective.logits(donor_images((clean.shape[2], clean.shape[3]), clean.device))
            require(bank, f"{surrogate.name} has no convolution or linear layer to mix at.")
            self._banks = {key: bank}
        return self._banks[key]


@contextmanager
def _hooked(hooks: dict[Any, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for layer, hook in hooks.items():
            stack.enter_context(layer.register_forward_hook(hook))
        yield


def _norm(z: Tensor) -> Tensor:
    return torch.linalg.vector_norm(z.detach().float(), dim=list(range(1, z.ndim)), keepdim=True)
