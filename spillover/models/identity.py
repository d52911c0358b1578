"""Recognising a model by what it holds and computes, whatever its name, format or location."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from spillover.digests import code_digests, digest, tensor_digests
from spillover.draws import Draws
from spillover.errors import require
from spillover.models.classifier import Classifier
from spillover.models.probes import distance, generator_states, probe_images, seeded

_RANKED, _PROJECTED = 8, 4  # Numbers kept for each probe image.
# As `distance` measures it: other kernels; weights stored in 16 bits; BatchNorm on batches.
_ROUNDING, _HALF_PRECISION, _TRAINING_MODE = 1e-3, 5e-2, 0.3


def fingerprint(network: nn.Module) -> str:
    """A hash of the parameters in float16, so that a half-precision release of them matches."""
    digests = b"".join(tensor_digests(network.parameters(), torch.float16))
    return hashlib.sha256(digests or repr(network).encode()).hexdigest()[:16]


def contents(module: nn.Module) -> str:
    """A hash of all that a module holds: tensors, layer types, numeric settings and own code."""
    # What is derived on loading differs between machines in its last bits, and shows in the probes.
    buffers = [buffer for name, buffer in module.named_buffers() if "derived_" not in name]
    tensors = tensor_digests([*module.parameters(), *buffers], torch.float32)
    layers = [[type(layer).__name__, _settings(layer)] for layer in module.modules()]
    code = code_digests({type(layer) for layer in module.modules()})
    return digest([b"".join(tensors).hex(), layers, code])


def _settings(layer: nn.Module) -> dict[str, object]:
    """No other text, which may be a path. A layer that wraps a file has its `file_digest`."""
    return {
        name: value
        for name, value in vars(layer).items()
        if name == "file_digest" or (isinstance(value, int | float) and not name.startswith("_"))
    }


class Probed(NamedTuple):
    outputs: Tensor
    is_random: bool
    needs_lone_images: bool
    """Whether an image's output depends on chance, or a little on the rest of its batch."""


@torch.no_grad()
def probe(function: Callable[[Tensor], Tensor], images: Tensor, name: str) -> Probed:
    """The outputs on `images`, refusing a function that no seed makes repeatable."""

    def alone() -> Tensor:
        with seeded(0, images.device):
            return function(images[:1]).flatten(1)

    with seeded(0, images.device):
        before = generator_states(images.device)
        outputs = function(images).flatten(1)
        is_random = generator_states(images.device) != before
    first = alone()
    gap = distance(outputs, torch.cat([first, outputs[1:]]))
    if is_random or gap > _ROUNDING:
        require(
            torch.allclose(first, alone(), rtol=1e-3, atol=1e-5),
            f"{name} gives random outputs that no seed repeats, so its mistakes cannot be told "
            f"from an attack's. Make it draw from torch's, NumPy's or Python's global generator.",
        )
        require(
            is_random or gap < _TRAINING_MODE,
            f"{name}'s output for an image depends on the rest of the batch, as in training mode. "
            f"Call eval() before you trace or export it.",
        )
    return Probed(outputs, is_random, is_random or gap > _ROUNDING)


@dataclass(frozen=True)
class Response:
    """A summary of a classifier's logits, with a row for each probe image."""

    ranked: list[list[float]]
    """The largest, which are the same in any order of the classes."""
    projected: list[list[float]]
    half_precision: bool

    @classmethod
    def of(cls, classifier: Classifier, logits: Tensor) -> Self:
        logits = logits.cpu().log_softmax(1)  # A model may end in a softmax, or not.
        ranked = logits.topk(min(_RANKED, logits.shape[1])).values
        directions = Draws.for_ids(0, [b""]).normal(logits.shape[1], _PROJECTED)[0]
        projected = (logits - logits.mean(1, keepdim=True)) @ directions
        centred = ranked - ranked.mean(1, keepdim=True)
        return cls(centred.tolist(), projected.tolist(), _is_half_precision(classifier))

    def resembles(self, other: Self) -> bool:
        rounded = self.half_precision or other.half_precision
        return _near(self.ranked, other.ranked, _HALF_PRECISION if rounded else _ROUNDING)


@dataclass(frozen=True)
class Identity:
    """Which model a result or an adapter belongs to. Format 1 stored only the first two fields."""

    weights: str
    """Its name, which plays no part in recognising it."""
    fingerprint: str
    contents: str = ""
    responses: list[Response] = field(default_factory=list)
    """One for each member of an ensemble; none for a service."""
    is_random: bool = False
    needs_lone_images: bool = False

    @classmethod
    def of(cls, classifier: Classifier, size: Sequence[int] | None = None) -> Self:
        """`size` is that of the images, for a classifier that has none of its own."""
        members = classifier.members()
        probed = [
            probe(m.logits, probe_images(m.size or size or (224, 224), m.device), m.name)
            for m in members
        ]
        return cls(
            weights=classifier.name,
            fingerprint="+".join(fingerprint(member.network) for member in members),
            contents=digest([contents(classifier), [[m.size, m.classes] for m in members]]),
            responses=[Response.of(m, p.outputs) for m, p in zip(members, probed, strict=True)],
            is_random=any(one.is_random for one in probed),
            needs_lone_images=any(one.needs_lone_images for one in probed),
        )

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        responses = [Response(**response) for response in fields.get("responses", [])]
        return cls(**{**fields, "responses": responses})

    def is_unchanged(self, other: Self) -> bool:
        """Whether a result for one holds for the other. Probes are compared within rounding,
        since no two machines agree to the last bit."""
        if not (self.contents and other.contents):
            return self.fingerprint == other.fingerprint
        return self.contents == other.contents and all(
            ours.resembles(theirs) and _near(ours.projected, theirs.projected, _HALF_PRECISION)
            for ours, theirs in zip(self.responses, other.responses, strict=True)
        )

    def computes_the_same(self, other: Self) -> bool:
        """Whether they are one function, in whatever format."""
        if not (self.responses and other.responses):
            return self.is_unchanged(other)
        return len(self.responses) == len(other.responses) and all(
            map(Response.resembles, self.responses, other.responses)
        )

    def shares_a_function_with(self, other: Self) -> bool:
        """White-box: they are one function, or have one in common as ensembles."""
        if not (self.responses and other.responses):
            return not set(self.fingerprint.split("+")).isdisjoint(other.fingerprint.split("+"))
        return any(ours.resembles(theirs) for ours in self.responses for theirs in other.responses)


def _near(first: list[list[float]], second: list[list[float]], tolerance: float) -> bool:
    ours, theirs = torch.tensor(first), torch.tensor(second)
    return ours.shape == theirs.shape and distance(ours, theirs) < tolerance


def _is_half_precision(classifier: Classifier) -> bool:
    weight = max(classifier.network.parameters(), key=Tensor.numel, default=None)
    if weight is None:
        return bool(getattr(classifier.network, "half_precision", False))
    return any(weight.equal(weight.to(half).to(weight)) for half in (torch.half, torch.bfloat16))
