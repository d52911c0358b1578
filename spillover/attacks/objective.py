"""What an attack climbs: a loss on the surrogate, for one group of images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from spillover.attacks.losses import Loss
from spillover.draws import Draws
from spillover.errors import explain_failure, require
from spillover.models import Classifier
from spillover.precision import autocast

T = TypeVar("T")


@dataclass
class Objective:
    """Wherever a method takes `inputs`, they are whole copies of the group, end to end."""

    surrogate: Classifier
    loss: Loss
    clean: Tensor
    classes: Tensor
    targeted: bool
    draws: Draws
    """The images' own streams, for what is drawn once rather than at every step."""
    bf16: bool
    chunk_size: int
    _kept: dict[object, Any] = field(default_factory=dict)

    def logits(self, inputs: Tensor) -> Tensor:
        with autocast(inputs.device, self.bf16):
            return self.surrogate(inputs)

    def features(self, inputs: Tensor, layer: str) -> tuple[Tensor, Tensor]:
        """The output of the surrogate's module `layer`, and the logits."""
        with explain_failure(f"{self.surrogate.name} has no layer {layer!r}"):
            module = self.surrogate.network.get_submodule(layer)
        outputs = []

        def keep(module: object, inputs: object, output: Tensor) -> Tensor:
            outputs.append(output)
            return output.clone()  # The next layer may work in place.

        with module.register_forward_hook(keep), autocast(inputs.device, self.bf16):
            logits = self.surrogate.forward(inputs)  # A compiled call would not see the hook.
        require(len(outputs) == 1, f"The layer {layer!r} runs {len(outputs)} times, not once.")
        return outputs[0], logits

    def value(self, logits: Tensor) -> Tensor:
        """Each row's loss, signed so that more is better for the attack."""
        loss = self.loss(logits, self.per_row(self.classes, logits))
        return -loss if self.targeted else loss

    def gradient(self, inputs: Tensor, leaves: Tensor) -> Tensor:
        """∂L(f(inputs))/∂leaves. Rows are summed, so none depends on how many there are."""
        return torch.autograd.grad(self.value(self.logits(inputs)).sum(), leaves)[0]

    def per_row(self, per_image: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([per_image] * (len(rows) // len(per_image)))

    def chunks(self, terms: int) -> tuple[Tensor, ...]:
        """The numbers of `terms` copies of the group, split to fit in the surrogate at once."""
        return torch.arange(terms).split(max(1, self.chunk_size // len(self.clean)))

    def once(self, compute: Callable[["Objective"], T]) -> T:
        """`compute(self)`, kept for the later steps."""
        key = (compute.__qualname__, id(getattr(compute, "__self__", compute)))
        if key not in self._kept:
            self._kept[key] = compute(self)
        return self._kept[key]
