"""Images from a folder or a label file, for training and evaluation."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from spillover.data.datasets import Batch, TrainingBatch, TrainingStream
from spillover.data.decoding import inspect_images, usable_cores
from spillover.data.image_set import ImageSet, find_images, square
from spillover.data.layouts import list_validation
from spillover.data.listing import Listing, spread
from spillover.data.shards import EvaluationShard, TrainingShard, outlive_signals
from spillover.draws import require_seed
from spillover.errors import require, require_count
from spillover.runs.roles import Consumer, Demand, in_role

_LARGEST_BATCH, _MOST_WORKERS = 65_536, 256


class ImageDataModule(LightningDataModule):
    """Images from a folder or a labels CSV.

    Args:
        root: A folder whose layout is recognised, or a labels CSV. By default, a sample of
            20 photos.
        adversarial: A folder of adversarial versions of those images, to score as they are.
        limit: Use only this many images.
        batch_size: Images in a batch, in each process. By default 8, or for an iterative attack
            on a GPU, 128 at 224 px.
        total_batch_size: Images in a batch over all the processes, unless batch_size is given.
        size: The working resolution. By default the surrogate's, or the adversarial files'.
        val_limit: The most images that validate a training run; 0 for no validation.
        num_workers: Processes that decode images; by default one for every four cores, up to 8.
        seed: It decides the order of the training images.
    """

    def __init__(
        self,
        root: str | None = None,
        *,
        adversarial: str | None = None,
        limit: int | None = None,
        batch_size: int | None = None,
        total_batch_size: int | None = None,
        size: int | None = None,
        val_limit: int = 32,
        num_workers: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["seed", "root", "adversarial"])
        self.hparams.update(root=root and str(root), adversarial=adversarial and str(adversarial))
        require(limit is None or limit >= 1, f"limit must be 1 or more, not {limit}.")
        for name, value in (("batch_size", batch_size), ("total_batch_size", total_batch_size)):
            require_count(name, 1 if value is None else value, _LARGEST_BATCH)
        require_count("num_workers", num_workers or 0, _MOST_WORKERS, least=0)
        require(val_limit >= 0, f"val_limit must be 0 or more, not {val_limit}.")
        require_seed(seed)
        self.root = None if root is None else Path(root).expanduser()
        self.adversarial = None if adversarial is None else Path(adversarial).expanduser()
        self.limit, self.val_limit, self.size, self.seed = limit, val_limit, square(size), seed
        self.batch_size, self.total_batch_size = batch_size, total_batch_size
        self.num_workers = num_workers
        self.images_seen = 0
        self._unreadable: list[str] = []
        self._done: Collection[int] = ()
        self._stage: str | None = None

    def setup(self, stage: str) -> None:
        if stage == self._stage:
            return
        require(self.adversarial is None or stage == "test", "Only test takes --data.adversarial.")
        if stage in ("fit", "validate"):
            self._training, held = self._split(find_images(self.root, "train").limited(self.limit))
            # Like an unreadable training image, an unreadable validation image stops nothing.
            outcomes = list(enumerate(inspect_images(held.paths)))
            self._unreadable = [outcome for _, outcome in outcomes if isinstance(outcome, str)]
            readable = held.select([i for i, outcome in outcomes if not isinstance(outcome, str)])
            self._evaluation = ImageSet(readable, self.root, self.size)
        else:
            self._evaluation = ImageSet.open(
                self.root, limit=self.limit, size=self.size, adversarial=self.adversarial
            )
        self._stage = stage

    def evaluation(self) -> ImageSet:
        """The images to test, predict or validate on."""
        return self._evaluation

    def training(self) -> Listing:
        return self._training

    def unreadable(self) -> list[str]:
        return self._unreadable

    def images_in_a_batch(self) -> int:
        """Over all the processes."""
        processes = self._trainer().world_size
        if self.batch_size is None and self.total_batch_size:
            return self.total_batch_size
        return (self.batch_size or self._demand().batch_size) * processes

    def skip(self, images: Collection[int]) -> None:
        """An interrupted run has these already."""
        self._done = images

    def train_dataloader(self) -> DataLoader[TrainingBatch]:
        trainer, demand, total = self._trainer(), self._demand(), self.images_in_a_batch()
        stream = TrainingStream(
            self._training, demand.size, self.seed, self._exemplars(demand.exemplar_label)
        )
        shard = TrainingShard(
            len(stream),
            total=total,
            processes=trainer.world_size,
            rank=trainer.global_rank,
            start=lambda: self.images_seen,
        )
        return self._loader(stream, shard, len(shard.offsets))

    def test_dataloader(self) -> DataLoader[Batch]:
        trainer = self._trainer()
        batch_size = math.ceil(self.images_in_a_batch() / trainer.world_size)
        shard = EvaluationShard(
            len(self._evaluation),
            batch_size=batch_size,
            processes=trainer.world_size,
            rank=trainer.global_rank,
            done=self._done,
        )
        return self._loader(self._evaluation.dataset(self._demand().size), shard, batch_size)

    def val_dataloader(self) -> DataLoader[Batch] | list[Any]:
        return self.test_dataloader() if len(self._evaluation) else []

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.test_dataloader()

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Count images as training takes them, not as workers prefetch them."""
        if isinstance(batch, TrainingBatch):
            self.images_seen += self.images_in_a_batch()
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"images_seen": self.images_seen}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.images_seen = state_dict["images_seen"]

    def _split(self, listing: Listing) -> tuple[Listing, Listing]:
        """Validate on the validation split if there is one, and otherwise on up to a tenth,
        held out."""
        if held := self.root and list_validation(self.root):
            listing, held = (
                listing.with_classes(held.classes or ()),
                held.with_classes(listing.classes or ()),
            )
            return listing, held.select(spread(len(held), self.val_limit))
        held_out = spread(len(listing), min(self.val_limit, len(listing) // 10))
        rest = sorted(set(range(len(listing))) - set(held_out))
        return listing.select(rest), listing.select(held_out)

    def _exemplars(self, label: int | None) -> Listing | None:
        if label is None:
            return None
        labels = self._training.labels or []
        return self._training.select([i for i, own in enumerate(labels) if own == label])

    def _trainer(self) -> Trainer:
        assert self.trainer, "The loaders are made for a Trainer."
        return self.trainer

    def _demand(self) -> Demand:
        return in_role(self._trainer().lightning_module, Consumer).demand()

    def _loader(
        self, dataset: Dataset[Any], shard: DistributedSampler[int], batch_size: int
    ) -> DataLoader[Any]:
        trainer = self._trainer()
        usual = min(8, usable_cores() // trainer.num_devices // 4)
        return DataLoader(
            dataset,
            batch_size=batch_size,
            sampler=shard,
            num_workers=usual if self.num_workers is None else self.num_workers,
            pin_memory=trainer.strategy.root_device.type == "cuda",
            worker_init_fn=outlive_signals,
        )
