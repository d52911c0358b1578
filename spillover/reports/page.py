"""`report.html`: one self-contained page about a test run."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from datamodules import Batch
from spillover.evaluation.metrics import NO_CLASS
from spillover.files import replacing
from spillover.models.classes import class_names

_LONGEST_SIDE = 320  # pixels


class Gallery:
    """The first images of a run, each with one of its goals in turn."""

    def __init__(self) -> None:
        self.pictures: dict[int, tuple[int, dict[str, str]]] = {}

    def add(self, batch: Batch, by_goal: list[Any], most: int) -> None:
        for row, image in enumerate(batch.image.tolist()[: most - len(self.pictures)]):
            goal = len(self.pictures) % len(by_goal)
            kinds = ("clean", "adversarial", "perturbation")
            self.pictures[image] = (
                goal,
                {kind: _data_uri(by_goal[goal].show(kind)[row]) for kind in kinds},
            )

    def entries(self, module: Any) -> Iterator[dict[str, Any]]:
        records, names = module.records, class_names(module.panel.victims[0])
        success, rows = records.success, records.image.tolist()
        for image, (goal, pictures) in self.pictures.items():
            row = rows.index(image)
            target = int(records.target[row, goal])
            yield {
                "file": module.data.evaluation.names[image],
                "label": names[records.label[row]],
                "target": None if target == NO_CLASS else names[target],
                "pictures": pictures,
                "predictions": [
                    {
                        "victim": victim.name,
                        "before": names[records.clean_prediction[row, v]],
                        "after": names[records.prediction[row, goal, 0, v]],
                        "success": bool(success[row, goal, 0, v]),
                    }
                    for v, victim in enumerate(module.panel.rows)
                    if victim.defense is None
                ],
            }


def write_report(path: Path, report: dict[str, Any], module: Any, gallery: Gallery) -> None:
    # File, model and class names are the user's text, so everything is escaped.
    templates = Environment(
        loader=PackageLoader("spillover.reports", "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("report.html").render(
        report,
        gallery=list(gallery.entries(module)),
        class_names=class_names(module.panel.victims[0]),
        config=yaml.safe_dump(report["settings"], sort_keys=False, allow_unicode=True),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")


def _data_uri(levels: Tensor) -> str:
    image = to_pil_image(levels.cpu())
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(buffer := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
