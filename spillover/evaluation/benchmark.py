"""The one scorer: a source's images, shown to a panel, recorded and summarised."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from spillover.budget import from_levels
from spillover.data.datasets import Batch
from spillover.data.image_set import ImageSet
from spillover.draws import Draws
from spillover.errors import require
from spillover.evaluation import checks
from spillover.evaluation.distortion import linf, psnr, ssim
from spillover.evaluation.panel import Panel
from spillover.evaluation.pictures import data_uri, shown_images
from spillover.evaluation.rates import in_own_vocabulary, own_vocabulary, summarise
from spillover.evaluation.records import Attempts, Input, Records
from spillover.evaluation.report import Data, Report
from spillover.evaluation.sources import Examples, Source
from spillover.evaluation.task import Task
from spillover.models import Classifier

_PICTURED_GOALS = 4
_PREVIEW_BATCH = 8


def pixel_hashes(levels: Tensor) -> list[int]:
    return Draws.for_images(0, levels).keys.tolist()


@dataclass(kw_only=True)
class Benchmark:
    """
    Args:
        images: None where the batches come from a caller's loader.
        inputs: What the victims are shown; the first is the adversarial image.
        notes: What a reader of the results must know about the source.
        allow_chance: Score models that are no better than chance on the clean images.
    """

    images: ImageSet | None
    task: Task
    source: Source
    panel: Panel
    inputs: Sequence[Input] = ("adversarial",)
    notes: Sequence[str] = ()
    allow_chance: bool = False

    def __post_init__(self) -> None:
        self._labelled = bool(self.images and self.images.listing.labels)

    def preview(self, device: torch.device, attacked: Classifier | None) -> None:
        """Meet a broken model or broken labels on a few clean images, before the long work."""
        if self.images is None:
            return
        victims = self.panel.victims.values()
        # A surrogate that is also a victim is checked as one.
        attacked = (
            None if attacked in victims or self.allow_chance or not self._labelled else attacked
        )
        labels: list[Tensor] = []
        predictions, own = [], []
        for batch in self.images.batches(self.task.size, _PREVIEW_BATCH, checks.PREVIEWED):
            batch = batch.to(device)
            if not labels:
                checks.require_steady_services(victims, batch.clean)
            labels.append(self.task.labels(batch).cpu() if self._labelled else batch.label.cpu())
            if self.panel.seats:
                predictions.append(
                    self.panel.clean_predictions(batch.clean, pixel_hashes(batch.clean))
                )
            if attacked:
                own.append(attacked.to(device).predict(from_levels(batch.clean)).cpu())
        if predictions:
            self._check_victims(torch.cat(predictions), torch.cat(labels))
        if attacked:
            name, classes = f"The surrogate {attacked.name}", len(self.task.names)
            checks.require_better_than_chance(name, torch.cat(own), torch.cat(labels), classes)

    def attack(self, batch: Batch) -> tuple[Attempts, Iterator[Examples]]:
        """The examples are made as they are asked for, and their cost is added to the attempts."""
        self._labelled = bool(batch.label[0] >= 0)
        labels = self.task.labels(batch)
        targets = self.task.targets(batch, self.source.origin.targets)
        attempts = Attempts(
            image=batch.image.cpu(),
            label=labels.cpu(),
            target=targets.cpu(),
            gradients=torch.zeros(len(labels), dtype=torch.float64),
            seconds=torch.zeros(len(labels), dtype=torch.float64),
        )

        def made() -> Iterator[Examples]:
            for examples in self.source(batch, labels, targets):
                attempts.gradients += examples.gradients / targets.shape[1]
                attempts.seconds += examples.seconds / targets.shape[1]
                yield examples

        return attempts, made()

    def score(self, batch: Batch) -> tuple[Records, list[Examples]]:
        """The batch's records, and its examples for the first few goals."""
        attempts, made = self.attack(batch)
        pixels, shown = pixel_hashes(batch.clean), shown_images(self.images)
        clean_prediction = self.panel.clean_predictions(batch.clean, pixels)
        outcomes, first, pictures = [], [], {}
        for goal, examples in enumerate(made):
            outcomes.append(self._outcome(examples, pixels, clean_prediction))
            first += [examples] * (goal < _PICTURED_GOALS)
            for row, image in enumerate(attempts.image.tolist()):
                if image in shown and shown.index(image) % attempts.target.shape[1] == goal:
                    pictures[image] = _pictures(examples, row) | {"goal": str(goal)}
        columns = {
            name: torch.stack([one[name] for one in outcomes], 1).cpu() for name in outcomes[0]
        }
        records = Records(
            **attempts.columns(),
            **columns,
            pixels=torch.tensor(pixels),
            clean_prediction=clean_prediction,
            foreign=self.panel.foreign(clean_prediction, columns["prediction"]),
            pictures=pictures,
        )
        return records, first

    def run(self, batches: Iterable[Batch]) -> Report:
        parts = [self.score(batch)[0] for batch in batches]
        require(parts, "There are no images.")
        return self.report(Records.join(parts))

    def data(self, n: int) -> Data:
        return Data.of(self.images, self.task.size, n, "data" if self._labelled else "surrogate")

    def report(self, records: Records, checked: bool = True) -> Report:
        """`checked` is off while a network is still in training."""
        origin, seats, data = self.source.origin, self.panel.seats, self.data(len(records.image))
        if checked:
            self._check_victims(records.clean_prediction, records.label)
            checks.require_some_change(records.linf[:, :, 0], origin.epsilon)
        targets = origin.targets if isinstance(origin.targets, list) else []
        return Report(
            results=summarise(records, seats, self.inputs, targets, origin.epsilon),
            records=records,
            origin=origin,
            data=data,
            notes=[*data.notes(), *self.notes, *self.panel.notes(), *self._warnings(records)],
            seats=seats,
            inputs=list(self.inputs),
            identities=self.panel.identities,
            defenses={name: defense.contents for name, defense in self.panel.defenses.items()},
            task=self.task,
        )

    def _outcome(self, examples: Examples, pixels: list[int], clean: Tensor) -> dict[str, Tensor]:
        shown = [examples.show(kind) for kind in self.inputs]
        answers = torch.stack([self.panel.answers(images, pixels) for images in shown], 1)
        return {
            "linf": torch.stack([linf(images, examples.clean) for images in shown], 1),
            "psnr": psnr(examples.adversarial, examples.clean),
            "ssim": ssim(examples.adversarial, examples.clean),
            "prediction": answers[..., 0].clone(),
            "still_listed": (answers == clean[:, None, :, None]).any(-1),
        }

    def _check_victims(self, predictions: Tensor, labels: Tensor) -> None:
        for seat, own in zip(self.panel.seats, predictions.T, strict=True):
            if in_own_vocabulary(seat, own):
                require(
                    self.source.origin.targets is None,
                    f"{seat.victim} answers in a vocabulary of its own, "
                    "so it cannot reach a target.",
                )
            elif self._labelled and not (seat.defense or self.allow_chance):
                checks.require_better_than_chance(seat.victim, own, labels, len(self.task.names))

    def _warnings(self, records: Records) -> Iterator[str]:
        epsilon, changes, seats = (
            self.source.origin.epsilon,
            records.linf[:, :, 0],
            self.panel.seats,
        )
        if over := int((changes > epsilon).sum()):
            yield (
                f"{over} of {changes.numel()} files exceed the budget of {epsilon} levels. "
                f"They were scored as they are."
            )
        if epsilon and (unchanged := int((changes == 0).sum())):
            yield f"{unchanged} of {changes.numel()} adversarial images are unchanged."
        labelled = {}
        for seat, own, foreign in zip(
            seats, records.clean_prediction.T, own_vocabulary(records, seats), strict=True
        ):
            if foreign and not seat.defense:
                yield (
                    f"{seat.victim} answers in its own vocabulary, so its success is the share of "
                    f"images whose top label changed. It is left out of the black-box mean."
                )
            elif not seat.defense:
                labelled[seat.victim] = own
        yield from checks.low_accuracy_notes(labelled, records.label)


def _pictures(examples: Examples, row: int) -> dict[str, str]:
    kinds = {
        "clean": examples.clean,
        "adversarial": examples.adversarial,
        "perturbation": examples.show("perturbation"),
    }
    return {kind: data_uri(levels[row]) for kind, levels in kinds.items()}
