"""Drawing with matplotlib, which is imported only when there is something to draw."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from spillover.files import replacing


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Any]:
    """A figure, of that size in inches, that is saved as a PNG when the block ends."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "font.size": 9}):  # Names are not formulas.
        figure = Figure((width, height), dpi=120, layout="constrained")
        yield figure
        with replacing(path) as scratch:
            figure.savefig(scratch, format="png")


def draw_panels(
    path: Path, title: str, rows: Sequence[Sequence[tuple[str, Tensor, Tensor | None]]]
) -> None:
    """Each panel is a caption, an image in [0, 1] and perhaps a heat map to lay over it."""
    with drawing(path, 2.2 * len(rows[0]), 2.5 * len(rows) + 0.4) as figure:
        figure.suptitle(title)
        for row, line in zip(
            rows, figure.subplots(len(rows), len(rows[0]), squeeze=False), strict=True
        ):
            for (caption, image, heat), axes in zip(row, line, strict=True):
                axes.imshow(image.permute(1, 2, 0).cpu())
                if heat is not None:
                    axes.imshow(heat.cpu(), cmap="inferno", alpha=0.65)
                axes.set_title(caption, fontsize=8)
                axes.set_axis_off()


def draw_similarity(path: Path, title: str, cosines: Tensor) -> None:
    with drawing(path, 6, 5) as figure:
        axes, points = figure.subplots(), len(cosines)
        extent = (0.5, points + 0.5, points + 0.5, 0.5)
        image = axes.imshow(cosines.cpu(), cmap="RdBu_r", vmin=-1, vmax=1, extent=extent)
        figure.colorbar(image, label="Cosine similarity")
        axes.set(title=title, xlabel="Point on the path, from black to the image", ylabel="Point")
