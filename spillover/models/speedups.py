"""A copy of a classifier, rearranged for fast input gradients."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from spillover.errors import is_out_of_memory
from spillover.models.classifier import Classifier
from spillover.models.copying import frozen_copy
from spillover.models.folding import fold_batch_norm
from spillover.models.norms import keep_precision_in_norms
from spillover.models.probes import distance, probe_images, seeded
from spillover.models.stem import rearrange_stem

Speedup = Callable[[nn.Module], None]

_ROUNDING = 1e-3


def _channels_last(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)
    rearrange_stem(network)  # Its outputs are channels-last, so the two stand or fall together.


SPEEDUPS: list[Speedup] = [fold_batch_norm, _channels_last, keep_precision_in_norms]


@torch.inference_mode(False)
def for_gradients(classifier: Classifier, size: Sequence[int] | None = None) -> Classifier:
    """Every speed-up must give the original's logits on probe images, or it is left out.

    Args:
        classifier: It is left as it is.
        size: That of the images, for a classifier that has none of its own.
    """
    probes = probe_images(classifier.size or size or (224, 224), classifier.device)[:2]
    probes = probes.to(classifier.mean.dtype)
    expected = _logits(classifier, probes)
    if tuned := _checked(classifier, SPEEDUPS, probes, expected):
        return tuned
    tuned = frozen_copy(classifier)
    for speedup in SPEEDUPS:
        tuned = _checked(tuned, [speedup], probes, expected) or tuned
    return tuned


def _checked(
    classifier: Classifier, speedups: Sequence[Speedup], probes: Tensor, expected: Tensor
) -> Classifier | None:
    tuned = frozen_copy(classifier)
    try:
        for speedup in speedups:
            for part in [part for part in tuned.modules() if _is_innermost(part)]:
                speedup(part.get_submodule("network"))
        same = distance(expected, _logits(tuned, probes)) < _ROUNDING
    except Exception as error:  # Such as `.view` on a channels-last tensor.
        if is_out_of_memory(error):
            raise
        return None
    for parameter in tuned.parameters():
        parameter.requires_grad_(False)
    return tuned.eval() if same else None


def _is_innermost(module: nn.Module) -> bool:
    """Ensembles and defended classifiers hold others."""
    return isinstance(module, Classifier) and not any(
        isinstance(part, Classifier) for part in module.network.modules()
    )


def _logits(classifier: Classifier, probes: Tensor) -> Tensor:
    with seeded(0, probes.device):
        return classifier.logits(probes)
