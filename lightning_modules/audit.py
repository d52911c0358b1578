"""The audit in Lightning's `test` loop, which shards and resumes it."""

from collections.abc import Sequence

from spillover.data.datasets import Batch
from spillover.data.image_set import images_digest
from spillover.digests import digest
from spillover.errors import InputError, require
from spillover.evaluation.audit.auditor import ATTACKS, EPSILONS, SURROGATES, Auditor
from spillover.evaluation.audit.findings import THREATS, Audit, Falls
from spillover.evaluation.panel import by_label
from spillover.runs.roles import Demand, Scored
from spillover.runs.signature import Signature

from .base import ScoringModule, Spec


class AuditModule(ScoringModule):
    """Measure the accuracy that a classifier keeps under noise, transfer and white-box attacks.

    Args:
        victim: The model that is audited.
        epsilons: The budgets, in 8-bit levels.
        defenses: The model is also audited behind each.
        surrogates: The public models that the transfer attacks use together.
        attacks: The transfer attacks. An image falls if it falls to any.
        allow_chance: Audit a model that is no better than chance on the clean images.
        seed: With an image's pixels, this decides all of its random draws.
    """

    def __init__(
        self,
        victim: Spec,
        *,
        epsilons: Sequence[float] = EPSILONS,
        defenses: Sequence[Spec] = (),
        surrogates: Sequence[Spec] = SURROGATES,
        attacks: Sequence[Spec] = ATTACKS,
        allow_chance: bool = False,
        seed: int = 0,
    ) -> None:
        by_label([victim])  # Refuse a secret at once.
        super().__init__(locals(), seed)
        self._specs = (victim, defenses, surrogates)  # Or a module would become a part of this one.
        self.epsilons, self.attacks, self.allow_chance = epsilons, attacks, allow_chance
        self._auditor: Auditor | None = None
        self._is_prepared = False

    def load_models(self, stage: str) -> None:
        images, (victim, defenses, surrogates) = self.images(), self._specs
        if images is None or stage != "test":
            raise InputError(
                "An audit runs in trainer.test, on an ImageDataModule. For a loader, "
                "call spillover.audit."
            )
        require(
            images.files is None, "An audit makes its own images, and takes no adversarial files."
        )
        if self._auditor is None or self._auditor.images is not images:
            self._is_prepared = False
            self._auditor = Auditor(
                victim,
                images,
                epsilons=self.epsilons,
                defenses=defenses,
                surrogates=surrogates,
                attacks=self.attacks,
                seed=self.seed,
                allow_chance=self.allow_chance,
                shelf=self.shelf,
            )

    @property
    def auditor(self) -> Auditor:
        assert self._auditor, "The models load in setup."
        return self._auditor

    def signature(self, stage: str) -> Signature:
        auditor = self.auditor
        listing, size = auditor.images.listing, auditor.task.size
        parts = {
            "command": "audit",
            "budgets": auditor.epsilons,
            "attacks": [spec.identity() for spec in auditor.specs],
            "seed": self.seed,
            "precision": self.trainer.precision,
            "images": [images_digest(auditor.images), size],
            "labels": [listing.labels, listing.classes],
            "defenses": [one.contents for one in auditor.panel.defenses.values()],
        }
        models = {
            "model": list(auditor.panel.identities.values()),
            "surrogates": [self.shelf.identity(backbone, size) for backbone in auditor.backbones],
        }
        return Signature({name: digest(part) for name, part in parts.items()}, models)

    def demand(self) -> Demand:
        return Demand(self.auditor.task.size, 64 if self.root_device.type == "cuda" else 8)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.load_models(stage)
        if not self._is_prepared:
            self.auditor.prepare(self.root_device, self.bf16)
            self._is_prepared = True

    def test_step(self, batch: Batch, batch_idx: int) -> Scored:
        self.keep(falls := self.auditor(batch))
        return {"rows": falls, "examples": []}

    def on_test_epoch_end(self) -> None:
        self.gather(self.trainer.test_dataloaders)
        for remaining in self.audit().budgets:
            figures = {threat: getattr(remaining, threat) for threat in (*THREATS, "worst_case")}
            scalars = {
                f"accuracy/{name}": value for name, value in figures.items() if value is not None
            }
            for logger in self.loggers:  # With the budget along the axis.
                logger.log_metrics(scalars, remaining.epsilon)

    def audit(self) -> Audit:
        falls = self.gathered()
        assert isinstance(falls, Falls)
        return self.auditor.report(falls)
