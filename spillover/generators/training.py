"""The generators' training losses."""

import torch
from torch import Tensor
from torchvision.transforms import v2

from spillover.budget import Budget
from spillover.critic import Critic
from spillover.draws import Draws
from spillover.generators.generator import Generator
from spillover.gradients import with_gradient_of
from spillover.masks import erase_squares
from spillover.precision import autocast


def training_loss(
    generator: Generator,
    critic: Critic,
    clean: Tensor,
    draws: Draws,
    *,
    mask_share: float = 0.0,
    exemplars: Tensor | None = None,
    budget: Budget | None = None,
) -> Tensor:
    """One batch's loss. TTP also needs `exemplars`: as many real images of the target class.

    Dropout and augmentation draw from torch's global generator.
    """
    design, budget = generator.design, budget or generator.budget
    condition, targets = generator.draw_targets(draws)
    perturbed = []
    for view in three_views(clean) if design.three_views else [clean]:
        images = erase_squares(
            generator.generate(view, condition, float(budget.radius)), view, mask_share, draws
        )
        clipped = budget.clip(images, view)
        # Most of a pattern lies beyond the clip on some image, and must learn there all the same.
        perturbed.append(
            with_gradient_of(clipped, images) if design.output == "pattern" else clipped
        )
    if design.loss == "distribution":
        logits = [critic.logits(images, draws.fork(i)) for i, images in enumerate(perturbed)]
        with torch.no_grad():
            real = critic.surrogate(exemplars)
        with autocast(clean.device, bf16=False):
            return _distribution_loss(logits, real)
    losses = [critic(images, targets, draws.fork(i)) for i, images in enumerate(perturbed)]
    loss = torch.stack(losses).sum()
    # The floor keeps a batch that is already certain from ending the run with log 0.
    return loss.clamp(min=1e-12).log() if design.loss == "log-cross-entropy" else loss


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
    plain, *others = logits
    matches = [_symmetric_kl(view, real) for view in logits]
    neighbourhoods = [
        _symmetric_kl(_similarities(plain, view), _similarities(real, real)) for view in others
    ]
    return torch.stack(matches + neighbourhoods).sum()


def _similarities(first: Tensor, second: Tensor) -> Tensor:
    """As in the authors' release, over one norm for the whole batch rather than one for
    each row."""
    return first @ second.T / (first.norm() * second.norm())


def _symmetric_kl(first: Tensor, second: Tensor) -> Tensor:
    p, q = first.log_softmax(1), second.log_softmax(1)
    return ((p.exp() - q.exp()) * (p - q)).sum(1).mean()
