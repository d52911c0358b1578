"""`attack.json`: how a folder of adversarial images was made, and from which files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from spillover.errors import explain_failure, require
from spillover.files import replacing
from spillover.models.fingerprint import Identity

FORMAT = 1
FILE_NAME = "attack.json"

Goals = list[int] | Literal["data"] | None
"""Target classes for every image; each image's own target from the data; or no target."""


@dataclass(frozen=True)
class Origin:
    """What made a set of adversarial images."""

    attack: dict[str, Any]
    surrogate: Identity
    epsilon: int
    targets: Goals


@dataclass(frozen=True)
class Manifest:
    origin: Origin
    data: dict[str, Any]
    files: dict[str, list[str]]
    """For each clean image's name, its files in `images/`, one for each goal."""

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE_NAME) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1))

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        with explain_failure(f"Cannot read {path}"):
            fields = json.loads(path.read_bytes())
            require(
                fields["format"] == FORMAT,
                f"{path} has format {fields['format']}, and this release reads format {FORMAT}.",
            )
            origin = fields["origin"] | {"surrogate": Identity(**fields["origin"]["surrogate"])}
            return cls(Origin(**origin), fields["data"], fields["files"])
