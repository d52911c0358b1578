"""The data module behind every `--data.*` flag."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from spillover.data.adversarial import AdversarialFiles
from spillover.data.datasets import Batch, EvaluationSet, TrainingBatch, TrainingStream
from spillover.data.decoding import Size, check_readable, inspect_images
from spillover.data.layouts import list_images, list_sample
from spillover.data.listing import Listing
from spillover.errors import require

_MAX_SIZE = 4096


def run_seed() -> int:
    """The value of `--seed_everything`."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


class ImageDataModule(LightningDataModule):
    """Images from a folder or a labels CSV.

    Args:
        root: A folder whose layout is recognised, or a labels CSV with images/ beside it.
            By default, a sample of 20 photos.
        adversarial: A folder of adversarial versions of those images, to score as they are.
        limit: Use only this many images.
        batch_size: Images in a batch, in each process. By default 8, or for an iterative attack
            on a GPU, 128 at 224 px.
        size: The working resolution. By default the surrogate's, or the adversarial files'.
        val_limit: The most images that validate a training run; 0 for no validation.
        num_workers: Processes that decode images; by default one for every four cores, up to 8.
    """

    evaluation: Listing
    """The images to test, predict or validate on."""
    training: Listing

    def __init__(
        self,
        root: str | None = None,
        adversarial: str | None = None,
        limit: int | None = None,
        batch_size: int | None = None,
        size: int | None = None,
        val_limit: int = 32,
        num_workers: int | None = None,
    ) -> None:
        super().__init__()
        require(limit is None or limit >= 1, f"limit must be 1 or more, not {limit}.")
        require(batch_size is None or batch_size >= 1, f"batch_size {batch_size} is below 1.")
        require(size is None or 8 <= size <= _MAX_SIZE, f"size must be from 8 to {_MAX_SIZE}.")
        require(val_limit >= 0 and (num_workers or 0) >= 0, "val_limit or num_workers is negative.")
        self.root = None if root is None else Path(root).expanduser()
        self.adversarial = None if adversarial is None else Path(adversarial).expanduser()
        self.limit = limit
        self.given_batch_size = batch_size
        self.batch_size = batch_size or 8
        self.size: Size | None = None if size is None else (size, size)
        self.val_limit = val_limit
        self.num_workers = (
            min(8, (os.cpu_count() or 1) // 4) if num_workers is None else num_workers
        )
        self.files: AdversarialFiles | None = None
        self.exemplars: Listing | None = None
        self.images_seen = 0
        self.unreadable: list[str] = []
        self._stage: str | None = None

    def setup(self, stage: str) -> None:
        if stage == self._stage:
            return
        require(self.adversarial is None or stage == "test", "Only test takes --data.adversarial.")
        listing = self.list_for(stage)
        if stage == "fit":
            self.training, validation = self._split(listing)
            # Like an unreadable training image, an unreadable validation image stops nothing.
            outcomes = list(enumerate(inspect_images(validation.paths)))
            self.unreadable = [outcome for _, outcome in outcomes if isinstance(outcome, str)]
            self.evaluation = validation.select([i for i, o in outcomes if not isinstance(o, str)])
        else:
            self.evaluation = listing
            check_readable(listing.paths)
        if self.adversarial:
            self.files = AdversarialFiles.find(self.adversarial, listing)
            require(
                self.size in (None, self.files.size),
                f"The adversarial files are {self.files.size}, not the working size {self.size}, "
                f"and resizing would change their perturbation. Pass --data.size null.",
            )
            self.size = self.files.size
        self._stage = stage

    def list_for(self, stage: str) -> Listing:
        """The images that a stage uses, found without opening any."""
        if self.root is None:
            return list_sample().limited(self.limit)
        hint = " Without ImageNet, try --config dualflow-cpu.yaml." if stage == "fit" else ""
        require(
            self.root.exists(),
            f"{self.root} does not exist. Pass your images as --data.root DIR.{hint}",
        )
        return list_images(self.root, "train" if stage == "fit" else "val").limited(self.limit)

    def _split(self, listing: Listing) -> tuple[Listing, Listing]:
        """Validate on `val/` if there is one, and otherwise on up to a tenth, held out."""
        if self.root and (self.root / "val").is_dir():
            held = list_images(self.root, "val")
            return listing, held.select(held.spread(min(self.val_limit, len(held))))
        held_out = listing.spread(min(self.val_limit, len(listing) // 10))
        rest = sorted(set(range(len(listing))) - set(held_out))
        return listing.select(rest), listing.select(held_out)

    def add_exemplars(self, label: int) -> None:
        """Pair every training image with one of this class."""
        found = [i for i, other in enumerate(self.training.labels or []) if other == label]
        require(found, f"The method needs training images of class {label}, and there are none.")
        self.exemplars = self.training.select(found)

    def describe(self) -> dict[str, Any]:
        return {
            "root": self.root and str(self.root),
            "layout": self.evaluation.layout,
            "sample": self.root is None,
            "labels": "data" if self.evaluation.labels else "surrogate",
            "adversarial": self.adversarial and str(self.adversarial),
            "n": len(self.evaluation),
            "size": self.size,
        }

    def notes(self) -> list[str]:
        """What a reader of the results must know about the images."""
        notes = []
        if self.root is None:
            notes.append("These images are the built-in sample; pass --data.root for a real test.")
        if not self.evaluation.labels:
            notes.append("The images have no labels, so the surrogate's clean predictions serve.")
        return notes

    def train_dataloader(self) -> DataLoader[TrainingBatch]:
        assert self.size and self.trainer
        stream = TrainingStream(self.training, self.size, run_seed(), self.exemplars)
        return self._loader(stream, _Positions(self, self.trainer, stream))

    def test_dataloader(self) -> DataLoader[Batch]:
        assert self.size and self.trainer
        dataset = EvaluationSet(self.evaluation, self.size)
        # Padded shards give every process work, even with one image; duplicates are dropped later.
        world, rank = self.trainer.world_size, self.trainer.global_rank
        return self._loader(dataset, DistributedSampler(dataset, world, rank, shuffle=False))

    def val_dataloader(self) -> DataLoader[Batch] | list[Any]:
        return self.test_dataloader() if len(self.evaluation) else []

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.test_dataloader()

    def _loader(self, dataset: Dataset[Any], sampler: DistributedSampler[Any]) -> DataLoader[Any]:
        assert self.trainer
        return DataLoader(
            dataset,
            batch_size=self.batch_size,
            sampler=sampler,
            num_workers=self.num_workers,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Count images as training takes them, not as workers prefetch them."""
        if isinstance(batch, TrainingBatch):
            assert self.trainer
            self.images_seen += self.batch_size * self.trainer.world_size
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"images_seen": self.images_seen}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.images_seen = state_dict["images_seen"]


class _Positions(DistributedSampler[int]):
    """This process's share of the stream's next epoch of whole batches, from where training is.

    Lightning leaves a `DistributedSampler` alone, and would shard any other a second time.
    """

    def __init__(self, data: ImageDataModule, trainer: Trainer, stream: TrainingStream) -> None:
        super().__init__(stream, trainer.world_size, trainer.global_rank)
        self.data = data
        self.num_samples = math.ceil(self.num_samples / data.batch_size) * data.batch_size

    def __iter__(self) -> Iterator[int]:
        start = self.data.images_seen + self.rank
        yield from range(start, start + self.num_samples * self.num_replicas, self.num_replicas)
