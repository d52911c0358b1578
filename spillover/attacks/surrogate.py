"""An attack's own copy of its surrogate: sped up, with its rules, and counting its gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spillover.attacks.rules import Rule
from spillover.errors import InputError, require
from spillover.models import Classifier
from spillover.models.copying import frozen_copy
from spillover.models.probes import probe_images, seeded
from spillover.models.speedups import for_gradients


class NoGradient(InputError):
    """The model gives an attack nothing to follow."""

    def __init__(self, message: str, masked: bool = False) -> None:
        super().__init__(message)
        self.masked = masked
        """Whether it does have a gradient, which is zero."""


class GradientCounter:
    """A hook that counts the images which enter a model to be differentiated."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if torch.is_grad_enabled() and inputs[0].requires_grad:
            members = len(model.members()) if isinstance(model, Classifier) else 1
            self.count += len(inputs[0]) * members


def own_copy(model: Classifier, rules: Sequence[Rule], size: Sequence[int] | None) -> Classifier:
    """Speed-ups are checked on images of the working size, so without one there are none yet."""
    surrogate = for_gradients(model, size) if size else frozen_copy(model)
    for rule in rules:
        for member in surrogate.members():
            rule.install(member)
    return surrogate


@torch.inference_mode(False)
@torch.enable_grad()
def require_gradients(surrogate: Classifier, size: Sequence[int]) -> None:
    """Or its images would come back unchanged, and every victim would look robust."""
    advice = "Attack a model without that step, and score this one as a victim."
    for member in surrogate.members():
        probes = probe_images(size, member.device)[:2].requires_grad_()
        with seeded(0, member.device), torch.compiler.set_stance("force_eager"):
            logits = member.forward(probes)
        gradient = None
        if logits.requires_grad:
            (gradient,) = torch.autograd.grad(logits.var(1).sum(), probes, allow_unused=True)
        if gradient is None:
            raise NoGradient(
                f"{member.name} gives no gradient: it is an ONNX file, or a step in it leaves "
                f"PyTorch or detaches the image. {advice}"
            )
        require(logits.isfinite().all(), f"{member.name} returned NaN or infinite logits.")
        if not gradient.any():
            raise NoGradient(
                f"{member.name}'s gradient is zero everywhere, as after rounding or thresholding, "
                f"so the images would stay unchanged. {advice}",
                masked=True,
            )
