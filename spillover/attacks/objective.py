"""What an attack climbs: a loss on the surrogate, for one group of images."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from spillover.attacks.losses import Loss
from spillover.budget import Budget
from spillover.draws import Draws
from spillover.errors import explain_failure, require
from spillover.models import Classifier
from spillover.precision import autocast

T = TypeVar("T")


class _Reached(Exception):
    """Ends a forward pass at the layer that was asked for."""


@dataclass(kw_only=True)
class Objective:
    """Wherever a method takes `inputs`, they are whole copies of the group, end to end."""

    surrogate: Classifier
    loss: Loss
    clean: Tensor
    classes: Tensor
    draws: Draws
    """The images' own streams, for what is drawn once rather than at every step."""
    chunk_size: int
    budget: Budget = field(default_factory=lambda: Budget(16))
    targeted: bool = False
    bf16: bool = False
    memory: dict[str, Tensor] = field(default_factory=dict)
    """What the attack's parts carry from step to step, with a row for each image."""
    _kept: dict[object, Any] = field(default_factory=dict)

    def logits(self, inputs: Tensor) -> Tensor:
        with autocast(inputs.device, self.bf16):
            return self.surrogate(inputs)

    def layer(self, name: str) -> nn.Module:
        with explain_failure(f"{self.surrogate.name} has no layer {name!r}"):
            return self.surrogate.network.get_submodule(name)

    @torch.compiler.set_stance("force_eager")  # A compiled call would not see the hook.
    def features(
        self, inputs: Tensor, layer: str, change: Callable[[Tensor], Tensor] = Tensor.clone
    ) -> tuple[Tensor, Tensor]:
        """The output of the surrogate's module `layer`, and the logits that follow its `change`."""
        outputs = []

        def keep(module: object, inputs: object, output: Tensor) -> Tensor:
            outputs.append(output)
            return change(output)  # A new tensor, since the next layer may work in place.

        with self.layer(layer).register_forward_hook(keep):
            logits = self.logits(inputs)
        require(len(outputs) == 1, f"The layer {layer!r} runs {len(outputs)} times, not once.")
        return outputs[0], logits

    def early_features(self, inputs: Tensor, layer: str) -> Tensor:
        """That output alone, without running the layers after it."""
        outputs = []

        def stop(output: Tensor) -> Tensor:
            outputs.append(output)
            raise _Reached

        with suppress(_Reached):
            self.features(inputs, layer, stop)
        return outputs[0]

    def value(self, logits: Tensor) -> Tensor:
        """Each row's loss, signed so that more is better for the attack."""
        loss = self.loss(logits, self.per_row(self.classes, logits))
        return -loss if self.targeted else loss

    def gradient(self, inputs: Tensor, leaves: Tensor) -> Tensor:
        """∂L(f(inputs))/∂leaves. Rows are summed, so none depends on how many there are."""
        return torch.autograd.grad(self.value(self.logits(inputs)).sum(), leaves)[0]

    def per_row(self, per_image: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([per_image] * (len(rows) // len(per_image)))

    def radius(self, rows: Tensor) -> Tensor:
        """Each row's ε as a share of white, of shape (rows, 1, 1, 1)."""
        return self.per_row(
            self.clean.new_ones(len(self.clean), 1, 1, 1) * self.budget.radius, rows
        )

    def clip(self, x: Tensor) -> Tensor:
        return self.budget.clip(x, self.clean)

    def chunks(self, terms: int) -> tuple[Tensor, ...]:
        """The numbers of `terms` copies of the group, split to fit in the surrogate at once."""
        return torch.arange(terms).split(max(1, self.chunk_size // len(self.clean)))

    def once(self, compute: Callable[["Objective"], T]) -> T:
        """`compute(self)`, kept for the later steps."""
        key = (compute.__qualname__, id(getattr(compute, "__self__", compute)))
        if key not in self._kept:
            self._kept[key] = compute(self)
        return self._kept[key]

    def __getitem__(self, rows: Tensor | slice) -> Self:
        """The objective of some of the images. `rows` is on the host."""
        return replace(
            self,
            clean=self.clean[rows],
            classes=self.classes[rows],
            draws=self.draws[rows],
            budget=self.budget[rows],
            memory={name: value[rows] for name, value in self.memory.items()},
            _kept={},
        )
