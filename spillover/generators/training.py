"""The generators' training losses."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import v2

from spillover.draws import Draws
from spillover.generators.generator import Generator
from spillover.masks import erase_squares
from spillover.models import Classifier
from spillover.precision import autocast


def training_loss(
    generator: Generator,
    surrogate: Classifier,
    clean: Tensor,
    draws: Draws,
    mask_share: float = 0.0,
    exemplars: Tensor | None = None,
) -> Tensor:
    """One batch's loss. TTP also needs `exemplars`: as many real images of the target class.

    Dropout and augmentation draw from torch's global generator.
    """
    method, classes = generator.method, list(generator.recipe.targets)
    condition = draws.choice(len(classes))
    targets, condition = (
        draws.to_device(torch.tensor(classes)[condition]),
        draws.to_device(condition),
    )
    logits = []
    for view in three_views(clean) if method.three_views else [clean]:
        images = erase_squares(generator(view, condition), view, mask_share, draws)
        logits.append(surrogate(generator.budget.clip(images, view)))
    if method.loss == "distribution":
        with torch.no_grad():
            real = surrogate(exemplars)
        with autocast(clean.device, bf16=False):
            return _distribution_loss(logits, real)
    loss = torch.stack([F.cross_entropy(view, targets) for view in logits]).sum()
    # The floor keeps a batch that is already certain from ending the run with log 0.
    return loss.clamp(min=1e-12).log() if method.loss == "log-cross-entropy" else loss


def three_views(clean: Tensor) -> list[Tensor]:
    """Plain, turned by a multiple of 90°, and augmented."""
    augment = v2.Compose(
        [
            v2.RandomResizedCrop(list(clean.shape[-2:])),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            v2.RandomGrayscale(0.2),
        ]
    )
    quarter = 1 if clean.shape[-1] == clean.shape[-2] else 2  # An oblong must keep its shape.
    turns = (quarter * torch.randint(4, (len(clean),))).tolist()
    turned = [image.rot90(turn, (1, 2)) for image, turn in zip(clean, turns, strict=True)]
    with autocast(clean.device, bf16=False):
        augmented = torch.stack([augment(image) for image in clean]).clamp(0, 1)
    return [clean, torch.stack(turned), augmented]


def _distribution_loss(logits: list[Tensor], real: Tensor) -> Tensor:
    """TTP: match the target class's predictions, and the similarities within its batch."""
    plain, _, augmented = (F.normalize(view) for view in logits)
    neighbourhood = _symmetric_kl(plain @ augmented.T, F.normalize(real) @ F.normalize(real).T)
    return torch.stack([_symmetric_kl(view, real) for view in logits]).sum() + neighbourhood


def _symmetric_kl(first: Tensor, second: Tensor) -> Tensor:
    p, q = first.log_softmax(1), second.log_softmax(1)
    return ((p.exp() - q.exp()) * (p - q)).sum(1).mean()
