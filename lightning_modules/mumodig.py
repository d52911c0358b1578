"""Iterative attacks in Lightning's `test` and `predict` loops."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from spillover import compiling
from spillover.attacks.spec import AttackSpec
from spillover.errors import require
from spillover.evaluation.assembly import Cast
from spillover.evaluation.sources import Generated
from spillover.models import Classifier
from spillover.runs.manifest import Origin
from spillover.runs.roles import Demand

from .base import Spec
from .benchmark import BenchmarkModule

_LARGEST_BATCH = 128
_USUAL_PIXELS = 224**2
_NO_WEIGHTS = (
    "An iterative attack has no weights to train or load. For Dual-Flow, "
    "pass --config dualflow.yaml or --config dualflow-cpu.yaml."
)


class MuMoDIGAttackModule(BenchmarkModule):
    """Attack a surrogate with MuMoDIG or another iterative method, and score victims.

    Args:
        attack: A short name, or a name with arguments: --model.attack.transformations 12.
        surrogate: The model that is attacked, or a list for an ensemble. By default ResNet-18,
            and for files made elsewhere, unknown.
        victims: The models that are scored.
        defenses: Each is also scored in front of every victim.
        epsilon: The L∞ budget, in 8-bit levels.
        targets: Classes, by index, synset or name, that every image is pushed towards in turn;
            "all"; or "data" for each image's own target. Untargeted by default.
        gradients: Hold the attack to this many gradients of the surrogate for each image.
        compile: Pass the surrogate through torch.compile; by default in long runs on a GPU.
        allow_chance: Score models that are no better than chance on the clean images.
        seed: With an image's pixels, this decides all of its random draws.
    """

    def __init__(
        self,
        attack: Spec = "mumodig",
        *,
        surrogate: Spec | Sequence[Spec] | None = None,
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
        gradients: int | None = None,
        compile: bool | None = None,
        allow_chance: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(
            locals(),
            surrogate=surrogate,
            victims=victims,
            defenses=defenses,
            epsilon=epsilon,
            targets=targets,
            inputs=(),
            allow_chance=allow_chance,
            seed=seed,
        )
        self.spec, self.gradients, self.compiled = AttackSpec(attack), gradients, compile

    def setup(self, stage: str) -> None:
        require(stage in ("test", "predict"), _NO_WEIGHTS)
        super().setup(stage)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        require(False, _NO_WEIGHTS)

    def demand(self) -> Demand:
        demand = super().demand()
        if self.root_device.type != "cuda":
            return demand
        fitting = _LARGEST_BATCH * _USUAL_PIXELS // math.prod(demand.size)
        return demand._replace(batch_size=min(max(fitting, 1), _LARGEST_BATCH))

    def attack_settings(self) -> dict[str, Any]:
        revision = self.spec.method.revision
        return self.spec.describe() | ({"revision": revision} if revision > 1 else {})

    def deciding_settings(self) -> dict[str, object]:
        return super().deciding_settings() | {"attack": self.spec.identity()}

    def attacked(self, cast: Cast) -> Classifier | None:
        return cast.surrogate

    def source(self, stage: str, cast: Cast) -> Generated:
        assert cast.surrogate
        spec = (
            self.spec
            if self.gradients is None
            else self.spec.held_to(self.gradients, cast.surrogate)
        )
        goals = cast.task.goals(self.targets)
        settings = {"epsilon": self.epsilon, "seed": self.seed, "bf16": self.bf16}
        attack = spec.build(cast.surrogate, **settings, compile=False)
        attacks = len(cast.images or ()) * (len(goals) if isinstance(goals, list) else 1)
        work = (
            attack.cost
            * attacks
            * math.prod(cast.task.size)
            / _USUAL_PIXELS
            / self.trainer.world_size
        )
        if compiling.should_compile(
            self.compiled, self.root_device, work, compiling.ATTACK_GRADIENTS
        ):
            attack = spec.build(cast.surrogate, **settings, compile=True)
        attack.prepare(cast.task.size)
        origin = Origin(spec.describe(), cast.identity, self.epsilon, goals)
        return Generated.by_attack(origin, attack, self.gradients)
