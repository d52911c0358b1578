"""Surrogates for any classes: public backbones, each with a head fitted to the owner's images."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spillover.models import Classifier
from spillover.models.copying import frozen_copy

_WEIGHT_DECAY = 1.0  # On the summed loss, with features of unit variance on average.
_ITERATIONS = 200
_LARGE = 10_000  # Numbers in a tensor; smaller ones can look alike by chance.


def feature_extractor(model: Classifier) -> Classifier:
    """A timm model without its head. For any other, its logits serve as features."""
    network = frozen_copy(model.network)
    if hasattr(network, "reset_classifier"):
        network.reset_classifier(0)  # type: ignore[operator]
    return model.with_network(network)


@torch.inference_mode(False)
@torch.enable_grad()
def fit_head(features: Tensor, labels: Tensor, classes: int) -> nn.Linear:
    """Multinomial logistic regression, in float64 on the host so that every machine fits alike."""
    features, labels = features.cpu().double(), labels.cpu().clone()
    centre = features.mean(0)
    scale = (features - centre).square().mean().sqrt().clamp(min=1e-12)
    inputs = (features - centre) / scale
    weight = inputs.new_zeros(classes, inputs.shape[1], requires_grad=True)
    bias = inputs.new_zeros(classes, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = F.cross_entropy(F.linear(inputs, weight, bias), labels, reduction="sum")
        total = total + _WEIGHT_DECAY * weight.square().sum() / 2
        total.backward()
        return total

    optimizer.step(loss)
    head = nn.utils.skip_init(nn.Linear, inputs.shape[1], classes).requires_grad_(False)
    head.weight.copy_(weight.detach() / scale)
    head.bias.copy_(bias.detach() - weight.detach() @ centre / scale)
    return head


def with_head(extractor: Classifier, head: nn.Linear) -> Classifier:
    return extractor.with_network(nn.Sequential(extractor.network, head.to(extractor.device)))


def is_built_on(victim: Classifier, backbone: Classifier) -> bool:
    """Whether most of the backbone's large tensors are in the victim, perhaps fine-tuned."""
    theirs, ours = _large_tensors(victim), _large_tensors(backbone)
    found = sum(
        any(
            own.shape == other.shape and F.cosine_similarity(own, other, 0) > 0.7
            for other in theirs
        )
        for own in ours
    )
    return 2 * found > len(ours)


def _large_tensors(model: Classifier) -> Sequence[Tensor]:
    tensors = model.network.parameters()
    return [tensor.flatten().float().cpu() for tensor in tensors if tensor.numel() >= _LARGE]
