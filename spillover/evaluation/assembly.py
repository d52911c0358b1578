"""From the settings of a run to its models, classes and scorer."""

from collections.abc import Sequence
from dataclasses import dataclass

from spillover.data.decoding import Size
from spillover.data.image_set import ImageSet
from spillover.defenses import DefenseSpec
from spillover.errors import InputError, require
from spillover.evaluation.benchmark import Benchmark
from spillover.evaluation.panel import Panel, by_label
from spillover.evaluation.records import Input
from spillover.evaluation.shelf import Shelf
from spillover.evaluation.sources import Saved, Source
from spillover.evaluation.task import Targets, Task
from spillover.models import Classifier
from spillover.models.classes import Names
from spillover.models.identity import Identity
from spillover.models.loading import ModelSpec, Victim, VictimSpec
from spillover.runs.manifest import Origin

DEFAULT_SURROGATE = "resnet18.tv_in1k"


@dataclass(frozen=True)
class Cast:
    """A run's models, loaded and met with its data."""

    images: ImageSet | None
    surrogate: Classifier | None
    victims: dict[str, Victim]
    task: Task
    shelf: Shelf

    @classmethod
    def load(
        cls,
        images: ImageSet | None,
        surrogate: ModelSpec | None,
        victims: Sequence[VictimSpec],
        shelf: Shelf,
        size: Size | None = None,
    ) -> "Cast":
        """`size` is for a caller's loader, where there is no image set to give one."""
        listing = images.listing if images else None
        classes = listing.classes if listing else None
        attacked = None if surrogate is None else shelf.surrogate(surrogate, classes)
        classes = classes or (attacked.classes if attacked else None)
        loaded = {name: shelf.victim(spec, classes) for name, spec in by_label(victims).items()}
        models = [model for model in (attacked, *loaded.values()) if model is not None]
        size = (
            size
            or (images.size if images else None)
            or next((m.size for m in models if m.size), None)
        )
        if size is None:
            raise InputError("No model states its input size, so give the images' `size`.")
        manifest = images.files.manifest if images and images.files else None
        reference: Victim | Names = next(
            (m for m in models if isinstance(m, Classifier)), models[0]
        )
        if manifest and manifest.classes:
            reference = manifest.classes
        return cls(images, attacked, loaded, Task(listing, reference, attacked, size), shelf)

    @property
    def identity(self) -> Identity | None:
        """The surrogate's."""
        return self.shelf.identity(self.surrogate, self.task.size) if self.surrogate else None

    def benchmark(
        self,
        source: Source,
        defenses: Sequence[DefenseSpec],
        *,
        inputs: Sequence[Input] = (),
        notes: Sequence[str] = (),
        allow_chance: bool = False,
    ) -> Benchmark:
        origin = source.origin
        if origin.surrogate is None:
            notes = [*notes, "The surrogate is unknown, so no victim is marked as white-box."]
        return Benchmark(
            images=self.images,
            task=self.task,
            source=source,
            panel=Panel(
                self.victims,
                defenses,
                task=self.task,
                goals=origin.targets,
                surrogate=origin.surrogate,
                shelf=self.shelf,
            ),
            inputs=list(dict.fromkeys(["adversarial", *inputs])),
            notes=notes,
            allow_chance=allow_chance,
        )

    def saved(self, stated: Identity | None, epsilon: int, targets: Targets) -> Saved:
        """The image set's adversarial files. Those made elsewhere are as the user states them."""
        assert self.images and self.images.files
        files = self.images.files
        if files.manifest is None:
            goals = self.task.goals(targets)
            require(
                not isinstance(goals, list) or len(goals) == 1,
                "Files made elsewhere have one target each; pass one class as --model.targets.",
            )
            return Saved(Origin({"name": "files made elsewhere"}, stated, epsilon, goals), files)
        origin = files.manifest.origin
        if origin.targets == "data":
            self.task.goals("data")
        if origin.surrogate and not self.images.listing.labels:
            require(
                self.identity and self.identity.computes_the_same(origin.surrogate),
                f"The images have no labels, so scoring needs the predictions of the files' "
                f"surrogate. Pass {origin.surrogate.weights} as --model.surrogate.",
            )
        return Saved(origin, files)
