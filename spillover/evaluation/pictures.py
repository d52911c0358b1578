"""The few images that a report shows, small enough to travel with their records."""

import base64
import io

from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from spillover.data.image_set import ImageSet
from spillover.data.listing import spread

SHOWN = 8
_LONGEST_SIDE = 320  # pixels


def shown_images(images: ImageSet | None) -> list[int]:
    """A spread, since the first images of class folders are all of one class."""
    return spread(len(images), SHOWN) if images else list(range(SHOWN))


def data_uri(levels: Tensor) -> str:
    image = to_pil_image(levels.cpu())
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(buffer := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
