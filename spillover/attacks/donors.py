"""A fixed bank of photos to mix with, where the published methods take the rest of the batch."""

from functools import lru_cache

import torch
from torch import Tensor

from spillover.budget import from_levels
from spillover.data.decoding import Size, read_image
from spillover.data.layouts import list_sample

DONORS = 16


@lru_cache(maxsize=2)
def donor_images(size: Size, device: torch.device) -> Tensor:
    """The first of the sample's photos, in [0, 1]."""
    levels = [read_image(path, size)[0] for path in list_sample().paths[:DONORS]]
    return from_levels(torch.stack(levels)).to(device)
