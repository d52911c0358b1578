"""Logits from whatever a network returns."""

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor

from spillover.errors import InputError

Outputs = Literal["logits", "probabilities"]

_KEYS = ("logits", "logit", "out", "output", "scores", "probabilities", "probs", "pred")


def scores_in(output: object, images: int) -> Tensor:
    """(images, scores) in float32, from a tensor, a tuple, a mapping or an object with `logits`."""
    if isinstance(output, Mapping):
        named = [output[key] for key in _KEYS if key in output]
        output = named or (list(output.values()) if len(output) == 1 else None)
    elif not isinstance(output, Tensor):
        output = getattr(output, "logits", output)
    # In a tuple the logits come first, after any loss.
    for item in output if isinstance(output, tuple | list) else [output]:
        if isinstance(item, Tensor) and item.is_floating_point() and item.shape[:1] == (images,):
            return item.reshape(images, -1).float()
    raise InputError(
        "it must return logits: a float tensor with a row for each image, either alone, first in "
        "a tuple, or under the key 'logits'. A model that gives only labels is a {function: …}"
    )


def look_like_probabilities(scores: Tensor) -> bool:
    within = bool(((scores >= 0) & (scores <= 1)).all())
    return within and (scores.shape[1] == 1 or bool((scores.sum(1) - 1).abs().max() < 1e-2))


def as_logits(scores: Tensor, outputs: Outputs) -> Tensor:
    """A single score is the second of two classes."""
    if outputs == "probabilities":
        both = torch.cat([1 - scores, scores], 1) if scores.shape[1] == 1 else scores
        return (both + 1e-30).log()
    return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores
