"""Views: random, differentiable transformations T, drawn anew for every image."""

from spillover.attacks.views.base import Chain, Identity, OneOf, Sometimes, View, apply_chosen
from spillover.attacks.views.bsr import BlockShuffle
from spillover.attacks.views.geometry import (
    Affine,
    Crop,
    Flip,
    ResizePad,
    Rotate,
    Shift,
    Shrink,
    Warp,
)
from spillover.attacks.views.s4st import BlockScaling, Jitter
from spillover.attacks.views.sia import BlockOperations
from spillover.attacks.views.values import (
    Blur,
    Colour,
    LowPass,
    Noise,
    Scale,
    Spectrum,
)

__all__ = [
    "Affine",
    "BlockOperations",
    "BlockScaling",
    "BlockShuffle",
    "Blur",
    "Chain",
    "Colour",
    "Crop",
    "Flip",
    "Identity",
    "Jitter",
    "LowPass",
    "Noise",
    "OneOf",
    "ResizePad",
    "Rotate",
    "Scale",
    "Shift",
    "Shrink",
    "Sometimes",
    "Spectrum",
    "View",
    "Warp",
    "apply_chosen",
]
