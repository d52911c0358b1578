"""Classifiers from transformers, and zero-shot ones from open_clip, with their own
preprocessing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.functional import to_pil_image

from spillover.budget import from_levels, to_levels
from spillover.errors import explain_failure, require
from spillover.gradients import with_gradient_of
from spillover.models.classes import Names
from spillover.models.classifier import Classifier
from spillover.models.probes import probe_images
from spillover.models.text import class_prompts, embed_text, load_clip

_BICUBIC = 3  # Pillow's number for it.
_MOST_ERROR = 2 / 255  # On average, between our preprocessing and the processor's.


@dataclass(frozen=True)
class ResizeCrop:
    """A library's evaluation transform, differentiably.

    Args:
        resized: The shorter side's length, or the height and width, before the crop.
        crop: The height and width of the central window.
        mode: The interpolation.
        bgr: Reverse the channels.
    """

    resized: int | tuple[int, int]
    crop: tuple[int, int]
    mode: str
    bgr: bool = False

    def __call__(self, images: Tensor) -> Tensor:
        given = images.shape[-2:]
        size = self.resized
        if isinstance(size, int):
            size = (size * given[0] // min(given), size * given[1] // min(given))
        # The libraries resize 8-bit images across and then down, and round after each.
        for partly in ((given[0], size[1]), size):
            if partly != images.shape[-2:]:
                images = F.interpolate(images, partly, mode=self.mode, antialias=True)
                images = with_gradient_of(from_levels(to_levels(images.detach())), images)
        top, left = ((whole - kept) // 2 for whole, kept in zip(size, self.crop, strict=True))
        images = images[..., top : top + self.crop[0], left : left + self.crop[1]]
        return images.flip(1) if self.bgr else images


def load_transformers(name: str) -> Classifier:
    from transformers import AutoModelForImageClassification

    network, loading = AutoModelForImageClassification.from_pretrained(
        name, trust_remote_code=False, output_loading_info=True
    )
    missing = sorted(key for key in loading["missing_keys"] if "num_batches_tracked" not in key)
    require(not missing, f"{name} is not a trained image classifier: it lacks {missing[:2]}.")
    return from_transformers(network, name)


def from_transformers(network: Any, name: str) -> Classifier:
    from transformers import AutoImageProcessor

    with explain_failure(f"Cannot load the image processor of {name!r}; save it beside the model"):
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)

    def process(image: Tensor) -> Tensor:
        return processor(to_pil_image(to_levels(image)), return_tensors="pt")["pixel_values"][0]

    # Processors scale and shift in several ways, which black, white and red reveal.
    colours = torch.tensor([[0.0, 0, 0], [1, 1, 1], [1, 0, 0]]).view(3, 3, 1, 1)
    black, white, red = (process(colour.expand(3, 224, 224)) for colour in colours)
    std = 1 / (white - black)[:, 0, 0]
    mean = -black[:, 0, 0] * std
    framing = _framing(processor, black.shape[1:], bgr=bool(red[-1, 0, 0] > black[-1, 0, 0]))
    _require_agreement(
        framing, lambda x: process(x) * std[:, None, None] + mean[:, None, None], name
    )
    labels = network.config.id2label
    classes = [labels[index] for index in sorted(labels)] if len(labels) > 1 else None
    return Classifier(
        network,
        mean=mean.tolist(),
        std=std.tolist(),
        size=framing.crop,
        name=f"transformers:{name}",
        classes=classes,
        framing=framing,
    )


def _framing(processor: Any, crop: torch.Size, bgr: bool) -> ResizeCrop:
    size = dict(getattr(processor, "size", None) or {})
    resized: int | tuple[int, int] = (size.get("height") or crop[0], size.get("width") or crop[1])
    if side := size.get("shortest_edge"):
        share = getattr(processor, "crop_pct", None)
        # ConvNeXt's processor, which ResNets share, crops only below 384 px.
        resized = side if share is None else int(side / share) if side < 384 else (side, side)
    mode = "bicubic" if getattr(processor, "resample", None) == _BICUBIC else "bilinear"
    return ResizeCrop(resized, (crop[0], crop[1]), mode, bgr)


def _require_agreement(ours: ResizeCrop, theirs: Callable[[Tensor], Tensor], name: str) -> None:
    image = probe_images([side * 3 // 2 for side in ours.crop])[:1]
    require(
        (ours(image)[0] - theirs(image[0])).abs().mean() < _MOST_ERROR,
        f"The image processor of {name} does more than resize, crop and normalise. "
        f"Describe the model by class_path, with its size, mean and std.",
    )


def load_zero_shot(encoder: str, classes: Names) -> Classifier:
    """open_clip's `MODEL/WEIGHTS`, choosing among the prompts "a photo of a {class}"."""
    clip, tokenizer = load_clip(encoder)
    prompts = embed_text(clip, tokenizer, class_prompts(classes))
    config = clip.visual.preprocess_cfg
    side = config["size"]
    size = (side, side) if isinstance(side, int) else (side[0], side[1])
    resized = min(size) if config.get("resize_mode", "shortest") == "shortest" else size
    return Classifier(
        _ZeroShot(clip.visual, clip.logit_scale.detach().exp() * prompts),
        mean=config["mean"],
        std=config["std"],
        size=size,
        name=f"clip:{encoder}",
        classes=classes,
        framing=ResizeCrop(resized, size, config.get("interpolation", "bicubic")),
    )


class _ZeroShot(nn.Module):
    derived_prompts: Tensor

    def __init__(self, visual: nn.Module, prompts: Tensor) -> None:
        super().__init__()
        self.visual = visual
        self.register_buffer("derived_prompts", prompts)

    def forward(self, images: Tensor) -> Tensor:
        return F.normalize(self.visual(images)) @ self.derived_prompts.T
