"""What a network in training descends: an attack's parts, applied after the perturbation."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from spillover.attacks.losses import LOSSES, LossName
from spillover.attacks.rules import Rule, RuleName, find_rules
from spillover.attacks.surrogate import own_copy, require_gradients
from spillover.attacks.views import View
from spillover.draws import Draws
from spillover.errors import look_up
from spillover.models import Classifier
from spillover.precision import autocast


@dataclass
class Critic:
    """The surrogate as training sees it. By default that is the papers' plain cross-entropy."""

    surrogate: Classifier
    view: View | None = None
    loss: LossName = "cross-entropy"

    @classmethod
    def build(
        cls,
        surrogate: Classifier,
        size: Sequence[int],
        *,
        view: View | None,
        rules: Sequence[RuleName | Rule],
        loss: LossName,
    ) -> "Critic":
        look_up(loss, LOSSES, "loss")
        own = own_copy(surrogate, find_rules(rules), size)
        require_gradients(own, size)
        return cls(own, view, loss)

    def logits(self, images: Tensor, draws: Draws) -> Tensor:
        if self.view:
            with autocast(images.device, bf16=False):
                # Forking leaves the streams of targets, noise and masks as they are without a view.
                images = self.view(images, draws.fork(-1))
        return self.surrogate(images)

    def __call__(self, images: Tensor, targets: Tensor, draws: Draws) -> Tensor:
        return LOSSES[self.loss](self.logits(images, draws), targets).mean()
