"""Raising the budget on each image, under each threat, until it falls."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from spillover.attacks import Attack, create_attack
from spillover.attacks.spec import AttackSpec
from spillover.attacks.surrogate import NoGradient
from spillover.budget import from_levels, to_levels, whole_levels
from spillover.data.datasets import Batch
from spillover.data.image_set import ImageSet
from spillover.defenses import DefenseSpec, defend
from spillover.errors import require
from spillover.evaluation import checks
from spillover.evaluation.audit.findings import NEVER, THREATS, Audit, Falls, Setup
from spillover.evaluation.audit.heads import feature_extractor, fit_head, is_built_on, with_head
from spillover.evaluation.benchmark import pixel_hashes
from spillover.evaluation.panel import Panel
from spillover.evaluation.pictures import data_uri, shown_images
from spillover.evaluation.rates import in_own_vocabulary
from spillover.evaluation.report import Data
from spillover.evaluation.shelf import Shelf
from spillover.evaluation.task import Task
from spillover.models import Classifier, ensemble
from spillover.models.classes import IMAGENET_CLASSES, imagenet_names, matches
from spillover.models.loading import ModelSpec, VictimSpec, label
from spillover.models.probes import seeded

EPSILONS = (2, 4, 8, 16)
SURROGATES = ("resnet18.tv_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k")
ATTACKS = ({"name": "spillover-fast", "steps": 24},)

_SERVICE_SIZE = (224, 224)
_MOST_FITTED = 2000  # images
_BATCH = 16

Perturb = Callable[[Tensor, int], Tensor]
"""From some rows of a batch, and a budget, to their adversarial images."""


class Auditor:
    """Loads the models. `prepare` then builds the attacks, and each call audits a batch."""

    def __init__(
        self,
        model: VictimSpec,
        images: ImageSet,
        *,
        epsilons: Sequence[float],
        defenses: Sequence[DefenseSpec],
        surrogates: Sequence[ModelSpec],
        attacks: Sequence[str | Mapping[str, Any]],
        seed: int,
        allow_chance: bool,
        shelf: Shelf,
    ) -> None:
        self.epsilons = sorted(set(map(whole_levels, epsilons)))
        require(
            self.epsilons and self.epsilons[0] > 0, "epsilons must list budgets of 1 level or more."
        )
        require(surrogates and attacks, "An audit needs at least one surrogate and one attack.")
        self.images, self.seed, self.allow_chance = images, seed, allow_chance
        self.specs = [AttackSpec(attack) for attack in attacks]
        self.model = shelf.victim(model, images.listing.classes)
        self.task = Task(
            images.listing, self.model, None, images.size or self.model.size or _SERVICE_SIZE
        )
        self.panel = Panel(
            {label(model): self.model},
            defenses,
            task=self.task,
            goals=None,
            surrogate=None,
            shelf=shelf,
        )
        self.backbones = [shelf.surrogate(spec, images.listing.classes) for spec in surrogates]
        self.labelled_by: Literal["data", "victim"] = "data" if images.listing.labels else "victim"
        self.notes: list[str] = []

    def prepare(self, device: torch.device, bf16: bool | None) -> None:
        self._preview(device)
        surrogate = self._fit_surrogate(device)
        self.noise = create_attack("noise", surrogate, seed=self.seed)
        self.transfer = [spec.build(surrogate, seed=self.seed, bf16=bf16) for spec in self.specs]
        self.white_box: list[Attack | NoGradient | None] = [
            self._white_box(seat.defense) for seat in self.panel.seats
        ]

    def __call__(self, batch: Batch) -> Falls:
        pixels, images = pixel_hashes(batch.clean), from_levels(batch.clean)
        clean_prediction = self.panel.clean_predictions(batch.clean, pixels)
        labels = self._labels(batch)
        right = clean_prediction == labels[:, None]
        falls = Falls(
            image=batch.image.cpu(),
            label=labels,
            clean_prediction=clean_prediction,
            budget=(NEVER * right)[..., None].repeat(1, 1, len(THREATS)),
            mistake=clean_prediction[..., None].repeat(1, 1, len(THREATS)),
        )
        for row, image in enumerate(falls.image.tolist()):
            if image in shown_images(self.images):
                falls.pictures[image] = {"clean": data_uri(batch.clean[row])}

        def through(attack: Attack, classes: Tensor | None) -> Perturb:
            return lambda rows, epsilon: attack(
                images[rows], None if classes is None else classes[rows], epsilon=epsilon
            )

        everyone, theirs = list(range(len(self.panel.seats))), self._surrogate_labels(labels)
        self._raise(falls, "noise", everyone, [through(self.noise, 0 * labels)], pixels)
        self._raise(
            falls, "transfer", everyone, [through(a, theirs) for a in self.transfer], pixels
        )
        for setup, attack in enumerate(self.white_box):
            if isinstance(attack, Attack):
                with seeded(pixels[0], images.device):
                    self._raise(falls, "white_box", [setup], [through(attack, labels)], pixels)
        falls.foreign = self.panel.foreign(clean_prediction, falls.mistake)
        return falls

    def report(self, falls: Falls) -> Audit:
        setups = []
        for index, (seat, attack) in enumerate(zip(self.panel.seats, self.white_box, strict=True)):
            flat = isinstance(attack, NoGradient) and attack.masked
            gradients = flat or isinstance(attack, Attack)
            setups.append(
                Setup.of(seat.defense, falls.budget[:, index], self.epsilons, gradients, flat)
            )
        data = Data.of(self.images, self.task.size, len(falls.image), self.labelled_by)
        return Audit(
            model=self.model.name,
            setups=setups,
            falls=falls,
            surrogates=[backbone.name for backbone in self.backbones],
            attacks=[spec.title() for spec in self.specs],
            data=data,
            notes=[*data.notes(), *self.notes, *self.panel.notes(), *self._warnings(setups)],
            task=self.task,
        )

    def _raise(
        self,
        falls: Falls,
        threat: str,
        setups: list[int],
        attacks: list[Perturb],
        pixels: list[int],
    ) -> None:
        """Only images that still stand are attacked. Each threat keeps its own count of them."""
        column = THREATS.index(threat)
        budget, mistake = falls.budget[:, :, column], falls.mistake[:, :, column]
        for epsilon, attack in (
            (epsilon, attack) for epsilon in self.epsilons for attack in attacks
        ):
            rows = (budget[:, setups] == NEVER).any(1).nonzero()[:, 0]
            if not len(rows):
                return
            levels = to_levels(attack(rows, epsilon))
            for setup in setups:
                asked = budget[rows, setup] == NEVER
                if not asked.any():
                    continue
                mine, shown = rows[asked], levels[asked.to(levels.device)]
                seeds, seat = [pixels[row] for row in mine.tolist()], self.panel.seats[setup]
                found = self.panel.answers(shown, seeds, seat)[:, 0, 0]
                fell = found != falls.label[mine]
                budget[mine[fell], setup], mistake[mine[fell], setup] = epsilon, found[fell]
                for place in fell.nonzero()[:, 0].tolist() if setup == 0 else ():
                    if pictures := falls.pictures.get(int(falls.image[mine[place]])):
                        pictures[threat] = data_uri(shown[place])

    def _labels(self, batch: Batch) -> Tensor:
        if self.labelled_by == "data":
            return self.task.labels(batch).cpu()
        return self.panel.clean_predictions(batch.clean, pixel_hashes(batch.clean))[:, 0]

    def _preview(self, device: torch.device) -> None:
        batches = [
            one.to(device) for one in self.images.batches(self.task.size, _BATCH, checks.PREVIEWED)
        ]
        checks.require_steady_services([self.model], batches[0].clean)
        answers = torch.cat(
            [self.panel.clean_predictions(b.clean, pixel_hashes(b.clean)) for b in batches]
        )[:, 0]
        if self.labelled_by == "data" and in_own_vocabulary(self.panel.seats[0], answers):
            self.labelled_by = "victim"
            self.notes.append(
                "The service's answers are not the data's classes, so its labels were not used."
            )
        if self.labelled_by == "data" and not self.allow_chance:
            labels = torch.cat([self._labels(batch) for batch in batches])
            checks.require_better_than_chance(
                self.model.name, answers, labels, len(self.task.names)
            )

    def _fit_surrogate(self, device: torch.device) -> Classifier:
        """Where the classes are ImageNet's, the public heads serve. The victim is never asked
        about anything but clean images, and those only if the data has no labels."""
        extractors = [feature_extractor(backbone.to(device)) for backbone in self.backbones]
        labels, features = [], []
        for batch in self.images.batches(self.task.size, _BATCH, _MOST_FITTED):
            batch = batch.to(device)
            labels.append(self._labels(batch))
            features.append([one.logits(from_levels(batch.clean)) for one in extractors])
        present = torch.cat(labels).unique()
        foreign = self.panel.foreign(present)
        # In the order of their names, so that the heads are the same however the victim is given.
        named = sorted((self.task.name(number, foreign), number) for number in present.tolist())
        found = [matches(name, imagenet_names()) for name, _ in named]
        public = all(
            b.class_count(self.task.size) == IMAGENET_CLASSES
            and b.classes in (None, imagenet_names())
            for b in self.backbones
        )
        self._place: dict[int, int] | None
        if public and self.task.names == imagenet_names():
            self._place = {number: number for number in range(IMAGENET_CLASSES)}
        elif public and len(self.task.names) > 20 and all(len(one) == 1 for one in found):
            self._place = {number: one[0] for (_, number), one in zip(named, found, strict=True)}
        elif (
            len(named) == 1
        ):  # No head can be fitted, so the backbones' own predictions are attacked.
            self._place = None
        else:
            self._place = {number: place for place, (_, number) in enumerate(named)}
            places = torch.tensor([self._place[number] for number in torch.cat(labels).tolist()])
            heads = (
                fit_head(torch.cat(own), places, len(named)) for own in zip(*features, strict=True)
            )
            return ensemble([with_head(*pair) for pair in zip(extractors, heads, strict=True)])
        return ensemble(self.backbones)

    def _surrogate_labels(self, labels: Tensor) -> Tensor | None:
        """None leaves them to the surrogate, as for a class that the heads have not seen."""
        places = [(self._place or {}).get(number, -1) for number in labels.tolist()]
        return None if -1 in places else torch.tensor(places)

    def _white_box(self, defense: str | None) -> Attack | NoGradient | None:
        if not isinstance(self.model, Classifier):
            return None
        model = (
            self.model
            if defense is None
            else defend(self.model, self.panel.defenses[defense].module)
        )
        try:
            attack = create_attack("apgd", model, seed=self.seed, bf16=False)
            attack.prepare(self.task.size)
        except NoGradient as failure:
            return failure
        return attack

    def _warnings(self, setups: list[Setup]) -> Iterator[str]:
        for backbone in self.backbones:
            if isinstance(self.model, Classifier) and is_built_on(self.model, backbone):
                yield (
                    f"The surrogate {backbone.name} is this model's own backbone. Anyone can "
                    f"download it, but transfer is easier than for a model of another family."
                )
        for setup in setups:
            which = f"Behind {setup.defense}, the" if setup.defense else "The"
            if setup.masked_gradients:
                yield (
                    f"{which} model's gradients are masked: they are zero, "
                    "or noise or transfer did "
                    "better than the white-box attack. "
                    "Its white-box figures overstate its robustness."
                )
            elif setup.budgets[0].white_box is None:
                yield f"{which} model gives no gradients, so no white-box attack was run."
