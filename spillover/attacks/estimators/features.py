"""Estimators whose loss reads a hidden layer."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.estimators.base import Estimator
from spillover.attacks.losses import logit, probability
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

    @property
    def setup_terms(self) -> int:
        return self.points

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        attribution, x = objective.once(self.attribution), x.detach().requires_grad_()
        features = objective.early_features(x, self.layer)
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
class BlackBoxFeatures(NeuronAttribution):
    """BFA: NAA's descent, with weights gathered along a walk of probes that fool the surrogate.

    Args:
        reach: How far each probe lies from the clean image, in L2.
    """

    reach: float = 28.0

    @property
    def setup_terms(self) -> int:
        return 1 + self.points

    def attribution(self, objective: Objective) -> Tensor:
        """∂(the class's logit)/∂h, summed over the probes. One pass serves two backward ones."""
        clean, total = objective.clean, objective.clean.new_zeros(())
        probe = clean
        for number in range(1 + self.points):  # The clean image only starts the walk.
            probe = probe.detach().requires_grad_()
            features, logits = objective.features(probe, self.layer)
            if number:
                own = -logit(logits, objective.classes).sum()
                total = total + torch.autograd.grad(own, features, retain_graph=True)[0].float()
            (gradient,) = torch.autograd.grad(objective.value(logits).sum(), probe)
            direction = F.normalize(gradient.flatten(1).double(), eps=1e-100).float()
            probe = clean + self.reach * direction.view_as(clean)
        return total


@dataclass
class DecayedFeatures(Estimator):
    """ILPD: the later layers see only a share of the change that x makes at `layer`.

    Args:
        layer: Where the change is decayed.
        share: What is left of it.
        noise: The deviation of the noise on the clean image, as a share of white.
    """

    layer: str
    share: float = 0.1
    noise: float = 0.05

    def __post_init__(self) -> None:
        require(0 < self.share <= 1, f"share must be in (0, 1], not {self.share}.")

    @property
    def terms(self) -> int:
        return 1

    def __call__(self, x: Tensor, objective: Objective, draws: Draws) -> Tensor:
        noisy = objective.clean + self.noise * draws.normal(*x.shape[1:])
        origin, x = objective.early_features(noisy, self.layer), x.detach().requires_grad_()
        _, logits = objective.features(x, self.layer, lambda h: origin.lerp(h, self.share))
        return torch.autograd.grad(objective.value(logits).sum(), x)[0]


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
