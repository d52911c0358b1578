"""Estimators whose loss reads a hidden layer."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.estimators.base import Estimator
from spillover.attacks.losses import probability
from spillover.attacks.objective import Objective
from spillover.attacks.views import Crop, View
from spillover.draws import Draws
from spillover.errors import require


@dataclass
class NeuronAttribution(Estimator):
    """NAA: lower Σ A ⊙ h(x), where A is how much each neuron of `layer` speaks for the class.

    The method's h(black) is a constant, which the gradient does not see.
    """

    layer: str
    points: int

    def __post_init__(self) -> None:
        require(self.points >= 1, f"points must be 1 or more, not {self.points}.")

    @property
    def terms(self) -> int:
        return 1

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        attribution, x = objective.once(self.attribution), x.detach().requires_grad_()
        features, _ = objective.features(x, self.layer)
        (gradient,) = torch.autograd.grad((attribution * features).sum(), x)
        return gradient if objective.targeted else -gradient

    def attribution(self, objective: Objective) -> Tensor:
        """A: ∂p/∂h summed along the path from black to the clean image, at unit length."""
        clean, total = objective.clean, objective.clean.new_zeros(())
        for numbers in objective.chunks(self.points):
            path = torch.cat([clean * (k / self.points) for k in numbers.tolist()])
            features, logits = objective.features(path.requires_grad_(), self.layer)
            chance = -probability(logits, objective.per_row(objective.classes, logits))
            (gradient,) = torch.autograd.grad(chance.sum(), features)
            total = total + gradient.float().unflatten(0, (-1, len(clean))).sum(0)
        return F.normalize(total.flatten(1), eps=1e-30).view_as(total)


@dataclass
class GlobalLocal(Estimator):
    """SU: the perturbation must work on the image and on a crop, and make their features alike."""

    view: View
    layer: str
    area: float
    similarity_weight: float

    @property
    def terms(self) -> int:
        return 2

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        clean = objective.clean
        delta = (x - clean).requires_grad_()
        both = torch.cat([clean + delta, Crop(self.area)(clean, draws) + delta])
        features, logits = objective.features(self.view(both, draws.repeat(2)), self.layer)
        whole, cropped = features.float().flatten(1).chunk(2)
        similarity = F.cosine_similarity(whole, cropped)
        value = objective.value(logits).sum() / 2 + self.similarity_weight * similarity.sum()
        return torch.autograd.grad(value, delta)[0]
