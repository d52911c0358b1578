"""Pairing adversarial files, made here or elsewhere, with their clean images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

import torch
from torch import Tensor

from spillover.data.decoding import Size, check_readable, read_image
from spillover.data.listing import Listing
from spillover.data.walking import image_names
from spillover.errors import first_few, require
from spillover.runs.manifest import FILE_NAME, Manifest


@dataclass(frozen=True)
class AdversarialFiles:
    paths: list[list[Path]]
    """For each clean image, one file for each goal."""
    size: Size
    manifest: Manifest | None
    """Known when `predict` wrote the files."""
    folder: Path

    @classmethod
    def find(cls, folder: Path, clean: Listing) -> Self:
        require(folder.is_dir(), f"There is no folder of adversarial images at {folder}.")
        given, manifest = folder, None
        if (folder / "images").is_dir():
            folder = folder / "images"
        if folder.name == "images" and (folder.parent / FILE_NAME).is_file():
            manifest = Manifest.read(folder.parent)
            files = manifest.files
        else:
            files = _match_by_name(folder, clean.names)
        missing = [name for name in clean.names if name not in files]
        require(
            not missing,
            f"{folder} has no adversarial file for {len(missing)} of the {len(clean)} images: "
            f"{first_few(missing)}.",
        )
        paths = [[folder / file for file in files[name]] for name in clean.names]
        sizes = sorted(set(check_readable([path for group in paths for path in group])))
        require(len(sizes) == 1, f"The files in {folder} differ in size: {first_few(sizes)}.")
        return cls(paths, sizes[0], manifest, given)

    def read(self, images: Sequence[int]) -> Iterator[Tensor]:
        """A uint8 batch for each goal in turn, so that a thousand goals take no more memory."""
        with ThreadPoolExecutor() as pool:
            for paths in zip(*(self.paths[image] for image in images), strict=True):
                yield torch.stack(list(pool.map(lambda p: read_image(p, self.size)[0], paths)))


def _match_by_name(folder: Path, names: list[str]) -> dict[str, list[str]]:
    """By the same path, then by that path with another suffix, then by the file's stem alone."""
    matched: dict[str, list[str]] = {}
    unclaimed = set(image_names(folder))
    for key in (
        str,
        lambda name: PurePosixPath(name).with_suffix(""),
        lambda name: Path(name).stem,
    ):
        wanted, offered = defaultdict(list), defaultdict(list)
        for name in names:
            if name not in matched:
                wanted[key(name)].append(name)
        for file in sorted(unclaimed):
            offered[key(file)].append(file)
        for shared in wanted.keys() & offered.keys():
            require(
                len(wanted[shared]) == len(offered[shared]) == 1,
                f"Cannot tell how {first_few(offered[shared])} in {folder} "
                f"pair with the clean {first_few(wanted[shared])}.",
            )
            matched[wanted[shared][0]] = offered[shared]
            unclaimed -= set(offered[shared])
    return matched
