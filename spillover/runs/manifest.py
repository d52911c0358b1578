"""`attack.json`: how a folder of adversarial images was made, and from which files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from spillover.errors import explain_failure, require
from spillover.files import write_json
from spillover.models.identity import Identity

FORMAT = 1
FILE_NAME = "attack.json"

Goals = list[int] | Literal["data"] | None
"""Target classes for every image; each image's own target from the data; or no target."""


@dataclass(frozen=True)
class Origin:
    """What made a set of adversarial images."""

    attack: dict[str, Any]
    surrogate: Identity | None
    """None if nobody said what files from elsewhere were made on."""
    epsilon: int
    targets: Goals


@dataclass(frozen=True)
class Manifest:
    origin: Origin
    data: dict[str, Any]
    files: dict[str, list[str]]
    """For each clean image's name, its files in `images/`, one for each goal."""
    classes: tuple[str, ...] | None = None
    """The names of the labels' and targets' numbers. Format 1 may lack this and the costs."""
    gradients: float | None = None
    seconds: float | None = None

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, {"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        with explain_failure(f"Cannot read {path}"):
            fields = json.loads(path.read_bytes())
            require(
                fields["format"] == FORMAT,
                f"{path} has format {fields['format']}, and this release reads format {FORMAT}.",
            )
            surrogate = fields["origin"]["surrogate"]
            origin = fields["origin"] | {"surrogate": surrogate and Identity.from_json(surrogate)}
            return cls(
                origin=Origin(**origin),
                data=fields["data"],
                files=fields["files"],
                classes=tuple(fields.get("classes") or ()) or None,
                gradients=fields.get("gradients"),
                seconds=fields.get("seconds"),
            )
