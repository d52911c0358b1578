"""What an attack climbs: a loss on the surrogate's logits."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.models import Classifier
from spillover.precision import autocast


@dataclass
class Objective:
    """Cross-entropy to the true classes, or its negative to the target classes."""

    surrogate: Classifier
    classes: Tensor
    targeted: bool
    bf16: bool

    def gradient(self, inputs: Tensor, leaves: Tensor) -> Tensor:
        """∂L(f(inputs))/∂leaves, where `inputs` is whole copies of the batch, end to end."""
        with autocast(inputs.device, self.bf16):
            logits = self.surrogate(inputs)
        classes = self.classes.repeat(len(inputs) // len(self.classes))
        # A sum, so that a row's gradient does not depend on how many rows there are.
        loss = F.cross_entropy(logits, classes, reduction="sum")
        return torch.autograd.grad(-loss if self.targeted else loss, leaves)[0]
