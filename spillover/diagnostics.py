"""The measurements behind MuMoDIG's Figures 1 and 5."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.baselines import Black
from spillover.attacks.chunks import CPU_CHUNK
from spillover.attacks.estimators import IntegratedGradients
from spillover.attacks.losses import Loss, cross_entropy, logit
from spillover.attacks.objective import Objective
from spillover.budget import to_levels
from spillover.draws import Draws
from spillover.models import Classifier


def attribution(model: Classifier, image: Tensor, label: int, points: int = 32) -> Tensor:
    """(height, width): each pixel's share of the class's logit, by integrated gradients."""
    objective = _objective(model, logit, image, label)
    estimator = IntegratedGradients(baseline=Black(), points=points, position=0.5, weighted=False)
    return -estimator(image[None], objective, objective.draws)[0].sum(0)


def path_similarity(model: Classifier, image: Tensor, label: int, points: int = 10) -> Tensor:
    """(points, points): cosines between the loss's gradients along the path from black."""
    path = torch.stack([image * k / points for k in range(1, points + 1)]).requires_grad_()
    gradients = _objective(model, cross_entropy, image, label).gradient(path, path)
    directions = F.normalize(gradients.flatten(1).double(), eps=1e-100)
    return (directions @ directions.T).float()


def _objective(model: Classifier, loss: Loss, image: Tensor, label: int) -> Objective:
    return Objective(
        surrogate=model,
        loss=loss,
        clean=image[None],
        classes=torch.tensor([label], device=image.device),
        draws=Draws.for_images(0, to_levels(image[None])),
        chunk_size=CPU_CHUNK,
    )
