"""Views that move pixels."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from spillover.attacks.views.base import OneOf, View
from spillover.draws import Draws
from spillover.errors import require

_DIMS = {"vertical": 2, "horizontal": 3}
Axis = Literal["vertical", "horizontal"]


@dataclass
class Flip(View):
    axis: Axis

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        return images.flip(_DIMS[self.axis])


@dataclass
class Shift(View):
    """A circular shift by any offset."""

    axis: Axis

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        dim = _DIMS[self.axis]
        side = images.shape[dim]
        offset = draws.to_device(draws.choice(side))
        source = (torch.arange(side, device=images.device) - offset[:, None]) % side
        shape = [len(images), 1, 1, 1]
        shape[dim] = side
        return images.gather(dim, source.view(shape).expand_as(images))


@dataclass
class Rotate(View):
    """A rotation about the centre, with black corners.

    Args:
        degrees: The angle's bound, its deviation or the angle itself, by `distribution`.
        distribution: The normal one is truncated at two deviations.
    """

    degrees: float = 45.0
    distribution: Literal["uniform", "normal", "fixed"] = "uniform"

    def angles(self, draws: Draws, *shape: int) -> Tensor:
        """In radians, of shape (rows, *shape)."""
        share = 2 * draws.uniform(*shape) - 1
        if self.distribution == "normal":
            share = math.sqrt(2) * torch.erfinv(share * math.erf(math.sqrt(2)))
        elif self.distribution == "fixed":
            share = torch.ones_like(share)
        return torch.deg2rad(share * self.degrees)

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        height, width = images.shape[-2:]
        angle = self.angles(draws, 1, 1)
        y, x = _from_centre(height, width, images.device)
        source_x = (angle.cos() * x - angle.sin() * y) * (2 / width)
        source_y = (angle.sin() * x + angle.cos() * y) * (2 / height)
        return F.grid_sample(images, torch.stack((source_x, source_y), -1), align_corners=False)


@dataclass
class ResizePad(View):
    """Enlarge by a random amount, place at random on a black canvas, and shrink the canvas back.

    Args:
        canvas: The canvas's side as a multiple of the image's.
    """

    canvas: float = 245 / 224

    def __post_init__(self) -> None:
        require(self.canvas >= 1, f"ResizePad's canvas must be 1 or more, not {self.canvas}.")

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        height, width = images.shape[-2:]
        growth, top, left = draws.uniform(3, 1).unbind(1)
        resized = self._matrix(height, growth, top)[:, None] @ images
        # Stacked channels spare a copy of the matrix for each.
        return (resized.flatten(1, 2) @ self._matrix(width, growth, left).mT).view(images.shape)

    def _matrix(self, side: int, growth: Tensor, place: Tensor) -> Tensor:
        """All three steps along one axis, as (rows, side, side) interpolation weights.

        Bilinear resizing is separable, so rows of different sizes share one matrix product.
        """
        canvas = round(side * self.canvas)
        enlarged = side + (growth * (canvas - side)).floor()
        offset = (place * (canvas - enlarged)).floor()
        # An output pixel blends two neighbouring canvas pixels; each of those, two of the image's.
        on_canvas = pixel_centres(side, growth.device) * (canvas / side) - 0.5
        weights = growth.new_zeros(len(growth), side, side)
        for pixel, share in _neighbours(on_canvas):
            inside = (pixel >= offset) & (pixel < offset + enlarged)
            on_image = ((pixel - offset + 0.5) * (side / enlarged) - 0.5).clamp(0, side - 1)
            for source, part in _neighbours(on_image):
                index = source.long().clamp(max=side - 1)
                weights.scatter_add_(2, index[..., None], (share * inside * part)[..., None])
        return weights


@dataclass
class Shrink(View):
    """Scale down by `factor` and back up, which loses detail."""

    factor: float = 0.8

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        size = images.shape[-2:]
        small = F.interpolate(
            images, [int(side * self.factor) + 1 for side in size], mode="bilinear"
        )
        return F.interpolate(small, size, mode="bilinear")


@dataclass
class Crop(View):
    """A random window with this share of the `area`, enlarged to the whole image."""

    area: float = 0.1

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        height, width = images.shape[-2:]
        side = math.sqrt(self.area)
        left, top = ((2 * draws.uniform(2, 1, 1) - 1) * (1 - side)).unbind(1)
        x = left + side * (2 * pixel_centres(width, images.device) / width - 1)
        y = top + side * (2 * pixel_centres(height, images.device) / height - 1)[:, None]
        grid = torch.stack(torch.broadcast_tensors(x, y), -1)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


@dataclass
class Warp(View):
    """A zoom, stretch, rotation, shift and mirroring at once, with the edges reflected.

    Args:
        zoom: The least and the greatest width of the window, as a multiple of the image's.
        stretch: The bound on the logarithm of each axis's further scaling.
        degrees: The bound on the angle.
        shift: The bound on the shift, as a share of the side.
    """

    zoom: tuple[float, float] = (0.7, 1.6)
    stretch: float = 0.2
    degrees: float = 20.0
    shift: float = 0.1

    def __post_init__(self) -> None:
        require(min(self.zoom) > 0, f"Warp's zoom must be above 0, not {self.zoom}.")

    def __call__(self, images: Tensor, draws: Draws) -> Tensor:
        height, width = images.shape[-2:]
        zoom, stretch, turn, mirror, right, down = (2 * draws.uniform(6, 1, 1) - 1).unbind(1)
        low, high = self.zoom
        zoom, stretch = low * (high / low) ** ((zoom + 1) / 2), (self.stretch * stretch).exp()
        across, along = zoom * stretch.copysign(mirror) * 2 / width, zoom / stretch * 2 / height
        angle = torch.deg2rad(turn * self.degrees)
        y, x = _from_centre(height, width, images.device)
        source_x = (across * angle.cos() * x + 2 * self.shift * right) - across * angle.sin() * y
        source_y = (along * angle.sin() * x + 2 * self.shift * down) + along * angle.cos() * y
        grid = torch.stack((source_x, source_y), -1)
        return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


class Affine(OneOf):
    """MuMoDIG's affine family: a circular shift, a flip or a rotation."""

    def __init__(self) -> None:
        shifts = [Shift("vertical"), Shift("horizontal")]
        super().__init__([*shifts, Flip("vertical"), Flip("horizontal"), Rotate()])


def pixel_centres(side: int, device: torch.device) -> Tensor:
    return torch.arange(side, device=device) + 0.5


def _from_centre(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each pixel's offset from the image's centre: a column of y, and a row of x."""
    y, x = (pixel_centres(side, device) - side / 2 for side in (height, width))
    return y[:, None], x


def _neighbours(position: Tensor) -> tuple[tuple[Tensor, Tensor], ...]:
    """The two pixels that linear interpolation blends at `position`, each with its weight."""
    below = position.floor()
    return (below, 1 - (position - below)), (below + 1, position - below)
