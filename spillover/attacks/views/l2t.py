"""The pool of operations from which L2T draws its chains."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.donors import DONORS, donor_images
from spillover.attacks.views.base import OneOf, View
from spillover.attacks.views.blocks import block_lengths, rearrange
from spillover.attacks.views.geometry import ResizePad, pixel_centres
from spillover.attacks.views.values import Spectrum
from spillover.draws import Draws


def operations() -> View:
    """Ten families of about ten strengths. A family draws its strength, so it runs as one batch."""
    resizing = OneOf([ResizePad(1.1 + 0.05 * i) for i in range(10)])
    shuffling = OneOf([_Shuffle(strips) for strips in range(3, 13)])
    spectra = OneOf([Spectrum(spread=tenths / 10) for tenths in range(1, 10)])
    moves = [_Move(kind) for kind in ("turn", "crop", "shift")]
    return OneOf([*moves, _Dim(False), _Dim(True), resizing, shuffling, _Drop(), _Mask(), spectra])


def _strength(draws: Draws) -> Tensor:
    """A whole number from 1 to 10 for each row."""
    return (10 * draws.uniform(1, 1, 1)).floor() + 1


@dataclass
class _Move(View):
    kind: str

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        strength, copy = _strength(draws)[:, 0], (5 * draws.uniform(1, 1)).floor()
        height, width = images.shape[-2:]
        y, x = (2 * pixel_centres(side, images.device) / side - 1 for side in (height, width))
        y, x = y[:, None] + 0 * copy, x + 0 * copy
        if self.kind == "turn":
            angle = (30 * strength / 2**copy).deg2rad()
            y, x = angle.sin() * x + angle.cos() * y, angle.cos() * x - angle.sin() * y
        elif self.kind == "crop":
            side = 1 - (1 - 0.09 * strength) * (copy + 1) / 5
            y, x = side * y, side * x
        else:
            down, right = (2 * draws.uniform(2, 1, 1) - 1).unbind(1)
            y, x = y + down * 2 / height, x + right * 2 / width
        grid = F.pad((x + 0 * y)[..., None], (0, 1)) + F.pad((y + 0 * x)[..., None], (1, 0))
        return F.grid_sample(images, grid, align_corners=False)


@dataclass
class _Dim(View):
    """Halvings of brightness, after Admix if `mixed`."""

    mixed: bool

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        halvings = (_strength(draws) * draws.uniform(1, 1, 1)).floor()
        if self.mixed:
            donors = donor_images((images.shape[2], images.shape[3]), images.device)
            images, halvings = (
                images + 0.2 * donors[draws.to_device(draws.choice(DONORS))],
                halvings % 3,
            )
        return images / 2**halvings


@dataclass
class _Shuffle(View):
    strips: int

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        for dim in (2, 3):
            side = images.shape[dim]
            lengths = block_lengths(side, min(self.strips, side), draws)
            _, offset, centre, _ = rearrange(
                lengths, draws.uniform(lengths.shape[1]).argsort(), side
            )
            source = (centre + offset).long()[:, None].unsqueeze(5 - dim)
            images = images.gather(dim, source.expand_as(images))
        return images


@dataclass
class _Drop(View):
    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        share = 0.1 * (_strength(draws) / 2).ceil()
        return images * (draws.uniform(1, *images.shape[2:]) >= share) / (1 - share)


@dataclass
class _Mask(View):
    """Black out one cell of a grid."""

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        cells, (row, column) = _strength(draws) + 1, draws.uniform(2, 1, 1, 1).unbind(1)
        y, x = (pixel_centres(side, images.device) / side for side in images.shape[2:])
        hit = ((y[:, None] * cells).floor() == (row * cells).floor()) & (
            (x * cells).floor() == (column * cells).floor()
        )
        return images * ~hit
