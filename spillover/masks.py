"""CGNC's masked fine-tuning, which Dual-Flow's Algorithm 3 borrows."""

import torch.nn.functional as F
from torch import Tensor

from spillover.draws import Draws
from spillover.errors import require

_SQUARE = 32  # pixels


def erase_squares(images: Tensor, clean: Tensor, share: float, draws: Draws) -> Tensor:
    """Put the clean pixels back on a random `share` of a grid's squares."""
    if not share:
        return images
    height, width = images.shape[-2:]
    rows, columns = height // _SQUARE, width // _SQUARE
    require(rows and columns, f"Masking needs images of {_SQUARE} px or more.")
    erased = draws.patches(rows, columns, int(share * rows * columns), _SQUARE)
    return clean.where(F.pad(erased, (0, width % _SQUARE, 0, height % _SQUARE)), images)
