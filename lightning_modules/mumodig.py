"""Iterative attacks in Lightning's `test` and `predict` loops."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from torch import Tensor

from datamodules.module import run_seed
from lightning_modules.benchmark import BenchmarkModule, Spec
from spillover.attacks.spec import AttackSpec
from spillover.budget import from_levels
from spillover.errors import require
from spillover.models.fingerprint import Identity
from spillover.runs.manifest import Origin

_LARGEST_BATCH = 128
_GPU_BATCH_PIXELS = _LARGEST_BATCH * 224**2


class MuMoDIGAttackModule(BenchmarkModule):
    """Attack a surrogate with MuMoDIG or another iterative method, and score victims.

    Args:
        attack: A short name, or a name with arguments: --model.attack.transformations 12.
        surrogate: The model that is attacked, or a list for an ensemble.
        victims: The models that are scored.
        defenses: Each is also scored in front of every victim.
        epsilon: The L∞ budget, in 8-bit levels.
        targets: Classes, by index, synset or name, that every image is pushed towards in turn;
            "all"; or "data" for each image's own target. Untargeted by default.
        compile: Pass the surrogate through torch.compile, which pays on a GPU in long runs.
    """

    def __init__(
        self,
        attack: Spec = "mumodig",
        surrogate: Spec | Sequence[Spec] = "resnet18.tv_in1k",
        victims: Sequence[Spec] = (
            "resnet18.tv_in1k",
            "resnet50.a1_in1k",
            "densenet121.tv_in1k",
            "vit_base_patch16_224.augreg2_in21k_ft_in1k",
            "swin_tiny_patch4_window7_224.ms_in1k",
        ),
        defenses: Sequence[Spec] = (),
        epsilon: float = 16,
        targets: list[int | str] | Literal["all", "data"] | None = None,
        compile: bool = False,
    ) -> None:
        super().__init__(surrogate, victims, defenses, epsilon, inputs=())
        self.spec = AttackSpec(attack)
        self.targets = targets
        self.compiled = compile

    def default_batch_size(self) -> int:
        assert self.data.size
        if self.trainer.strategy.root_device.type != "cuda":
            return super().default_batch_size()
        return min(max(_GPU_BATCH_PIXELS // math.prod(self.data.size), 1), _LARGEST_BATCH)

    def accept(self, stage: str, checkpoint: str | None) -> None:
        require(
            stage != "fit" and checkpoint is None,
            "An iterative attack has no weights to train or load. For Dual-Flow, "
            "pass --config dualflow.yaml or --config dualflow-cpu.yaml.",
        )

    def prepare(self, stage: str) -> Origin:
        self.attack = self.spec.build(
            self.surrogate,
            epsilon=self.budget.levels,
            seed=run_seed(),
            bf16=self.bf16,
            compile=self.compiled,
        )
        return Origin(
            self.spec.describe(),
            Identity.of(self.surrogate),
            self.budget.levels,
            self.resolve_targets(self.targets),
        )

    def generate(self, clean: Tensor, labels: Tensor, targets: Tensor) -> Iterator[Tensor]:
        images = from_levels(clean)
        for goal in targets.unbind(1):
            yield self.attack(images, labels, targets=None if self.origin.targets is None else goal)
