"""Cutting each image of a batch into blocks at places of its own."""

from torch import Tensor

from spillover.attacks.views.geometry import pixel_centres
from spillover.draws import Draws
from spillover.errors import require_count

_MOST_SPLITS = 64


def block_lengths(side: int, splits: int, draws: Draws) -> Tensor:
    """(rows, splits) positive lengths that sum to `side`."""
    require_count("splits", splits, min(side, _MOST_SPLITS))
    cuts = draws.uniform(side - 1).argsort()[:, : splits - 1].sort().values + 1
    ends = cuts.new_full((len(cuts), 1), side)
    return cuts.diff(prepend=0 * ends, append=ends)


def rearrange(lengths: Tensor, order: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each pixel along an axis whose pieces now lie in `order`: its piece, its offset from
    that piece's centre, where the centre was, and how far the piece's outermost pixels reach."""
    pixels, ends = pixel_centres(side, lengths.device), lengths.gather(-1, order).cumsum(-1)
    place = (pixels[:, None] > ends[..., None, :]).sum(-1)
    piece = order.gather(-1, place)
    half = lengths.gather(-1, piece) / 2
    offset = pixels - (ends.gather(-1, place) - half)
    return piece, offset, lengths.cumsum(-1).gather(-1, piece) - half, half - 0.5
