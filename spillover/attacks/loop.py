"""The loop that every iterative method runs."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from spillover.attacks.chunks import CPU_CHUNK, default_chunk_size
from spillover.attacks.estimators import Estimator, Smoothed
from spillover.attacks.losses import LOSSES, Loss, LossName
from spillover.attacks.objective import Objective
from spillover.attacks.rules import Rule, RuleName, find_rules
from spillover.attacks.surrogate import GradientCounter, own_copy, require_gradients
from spillover.attacks.updates import UPDATES, Progress, Update, UpdateName
from spillover.budget import WHITE, Budget, checked_levels, from_levels
from spillover.data.loaders import checked_classes
from spillover.draws import Draws, require_seed
from spillover.errors import look_up, require, require_count
from spillover.models import Classifier
from spillover.precision import autocast, float32_products, has_native_bf16

MOST_STEPS, MOST_TERMS = 100_000, 10_000
_WIDEST_SMOOTHING = 255
_LEAST_STEP = 0.25  # levels; 64/255 and less are surely fractions of white

Classes = Tensor | np.ndarray | Sequence[int] | int


class Attack:
    """Sign steps on the momentum of an estimated gradient (Dong et al., 2018).

    Args:
        model: The surrogate: a `Classifier`, a timm model, or a module that takes RGB in [0, 1].
            The attack works on a copy.
        estimator: The gradient estimator.
        epsilon: The L∞ budget, in 8-bit levels, for calls that give none.
        steps: K, the number of steps.
        step_size: α, in 8-bit levels; epsilon / steps by default.
        decay: μ, the momentum's decay.
        loss: What is climbed or, with targets, descended.
        smoothing: TIM: the size of a Gaussian that blurs the estimate; 0 for none.
        rules: Changes to the surrogate's backward pass, as parts or by name.
        update: How estimates enter the momentum, and how far each pixel steps.
        seed: With an image's pixels, this decides all of its random draws.
        chunk_size: The most views in the surrogate at once, which bounds memory.
        bf16: Whether the surrogate runs in bfloat16; by default, where the hardware has it.
        compile: Pass the surrogate through `torch.compile`, which pays on a GPU in long runs.
    """

    revision: ClassVar[int] = 1
    """Rises when the same settings give other images, so that no stored run mixes the two."""

    @torch.inference_mode(False)
    def __init__(
        self,
        model: nn.Module,
        estimator: Estimator,
        *,
        epsilon: float = 16,
        steps: int = 10,
        step_size: float | None = None,
        decay: float = 1.0,
        loss: LossName | Loss = "cross-entropy",
        smoothing: int = 0,
        rules: Sequence[RuleName | Rule] = (),
        update: UpdateName | Update = "mim",
        seed: int = 0,
        chunk_size: int | None = None,
        bf16: bool | None = None,
        compile: bool = False,
    ) -> None:
        require_count("steps", steps, MOST_STEPS)
        require_count("The views in a step", estimator.terms, MOST_TERMS, least=0)
        require_count("smoothing", smoothing, _WIDEST_SMOOTHING, least=0)
        require(smoothing == 0 or smoothing % 2, "smoothing must be odd, or 0.")
        require(
            step_size is None or step_size >= _LEAST_STEP or 0 < epsilon <= step_size * steps,
            f"step_size is in 8-bit levels (2 means 2/255), and {steps} steps of {step_size} "
            f"cannot reach the budget.",
        )
        require(0 <= decay < math.inf, f"decay must be 0 or more, not {decay}.")
        require(chunk_size is None or chunk_size >= 1, "chunk_size must be 1 or more.")
        require_seed(seed)
        self.budget = Budget(epsilon)
        self.rules = find_rules(rules)
        for rule in self.rules:
            estimator = rule.wrap(estimator)
        self.estimator = Smoothed(estimator, smoothing) if smoothing else estimator
        self.loss = look_up(loss, LOSSES, "loss") if isinstance(loss, str) else loss
        self.update = look_up(update, UPDATES, "update")() if isinstance(update, str) else update
        self.steps = steps
        self.step_size = step_size
        self.decay = decay
        self.seed = seed
        self.chunk_size = chunk_size
        self.bf16 = bf16
        self.compile = compile
        self._counter = GradientCounter()
        self._chunk_sizes: dict[tuple[torch.Size, torch.device], int] = {}
        self.model = Classifier.wrap(model)
        self._is_prepared = False
        if self.model.size:
            self.prepare(self.model.size)
        else:  # The rules can already refuse it.
            self.surrogate = own_copy(self.model, self.rules, None)

    @property
    def cost(self) -> int:
        """The most gradients of the surrogate that an image takes. Each member's counts."""
        each = self.estimator.setup_terms + self.steps * self.estimator.terms
        return each * len(self.surrogate.members())

    @property
    def gradients_taken(self) -> int:
        """Counted, over all calls so far."""
        return self._counter.count

    @torch.inference_mode(False)
    def __call__(
        self,
        images: Tensor | np.ndarray,
        labels: Classes | None = None,
        *,
        targets: Classes | None = None,
        epsilon: float | Sequence[float] | Tensor | None = None,
    ) -> Tensor:
        """Adversarial images in [0, 1], on whole 8-bit levels and within the budget.

        Args:
            images: RGB in [0, 1], of shape (batch, 3, height, width).
            labels: The classes to move away from; the surrogate's predictions by default.
            targets: The classes to move towards, which makes the attack targeted.
            epsilon: The budget of this call, for all the images or for each.
        """
        levels = checked_levels(images)
        clean, device = from_levels(levels), levels.device
        self.prepare(clean.shape[-2:])
        self.surrogate.to(device)
        bf16 = has_native_bf16(device) if self.bf16 is None else self.bf16
        draws = Draws.for_images(self.seed, levels)
        objective = Objective(
            surrogate=self.surrogate,
            loss=self.loss,
            clean=clean,
            classes=self._classes(clean, labels if targets is None else targets),
            targeted=targets is not None,
            budget=self.budget if epsilon is None else Budget.for_each(epsilon, clean),
            draws=draws.fork(-1),
            bf16=bf16,
            chunk_size=self.chunk_size or self._default_chunk_size(clean.shape[1:], device, bf16),
        )
        together = max(1, objective.chunk_size // max(1, self.estimator.terms))
        # Groups alike in size, so that one compilation serves.
        group = math.ceil(len(clean) / math.ceil(len(clean) / together))

        adversarial = torch.empty_like(clean)
        # A view that is about to be rounded to bfloat16 needs no more than TF32.
        products = float32_products("high" if bf16 and device.type == "cuda" else "highest")
        with torch.enable_grad(), autocast(device, bf16=False), products:
            for start in range(0, len(clean), group):
                rows = slice(start, start + group)
                adversarial[rows] = self.perturb(objective[rows], draws[rows])
        require(
            adversarial.isfinite().all(),
            f"{self.surrogate.name} returned NaN or infinite logits or gradients.",
        )
        return from_levels(objective.budget.enforce(adversarial, levels))

    def perturb(self, objective: Objective, draws: Draws) -> Tensor:
        """One group's images. A method that restarts the loop does so here."""
        return self.ascend(objective, draws, self.steps)

    def ascend(self, objective: Objective, draws: Draws, steps: int) -> Tensor:
        """The loop itself, in float32. It waits for the device only to drop settled images."""
        x = self.update.start(objective)
        size = self.step_size or self.default_step_size(objective.budget.levels)
        stride = x.new_ones(len(x), 1, 1, 1) * (size / WHITE)
        objective.memory |= {"momentum": torch.zeros_like(x), "stride": stride}
        result, places = torch.empty_like(x), torch.arange(len(x), device=x.device)
        for step in range(steps):
            progress = Progress(step, steps, self.decay)
            gradient = self.estimator(x, objective, draws.fork(step))
            if (settled := self.update.settled(objective, progress)) is not None and settled.any():
                result[places], rest = x, ~settled.cpu()
                if not rest.any():
                    return result
                x, gradient, places = x[rest], gradient[rest], places[rest]
                objective, draws = objective[rest], draws[rest]
            x = objective.clip(self.update.move(x, gradient, objective, progress))
        # sign() turns NaN into 0, which would pass off a broken surrogate as a weak attack.
        return result.index_copy(
            0, places, x.where(objective.memory["momentum"].isfinite(), torch.nan)
        )

    def default_step_size(self, epsilon: float | Tensor) -> float | Tensor:
        return epsilon / self.steps

    @torch.inference_mode(False)
    def prepare(self, size: Sequence[int]) -> None:
        """Speed the surrogate up and check it, once the size of its images is known."""
        if self._is_prepared:
            return
        self.surrogate = own_copy(self.model, self.rules, size)
        if self.estimator.terms:
            require_gradients(self.surrogate, size)
        self._is_prepared = True
        self.surrogate.register_forward_pre_hook(self._counter)
        if self.compile:  # Inside the hook, whose count would otherwise be compiled in.
            self.surrogate.forward = torch.compile(self.surrogate.forward, dynamic=False)  # type: ignore[method-assign]

    def _default_chunk_size(self, shape: torch.Size, device: torch.device, bf16: bool) -> int:
        if (shape, device) not in self._chunk_sizes:
            size = default_chunk_size(self.surrogate, shape, device, bf16)
            self._chunk_sizes[shape, device] = size
        return self._chunk_sizes[shape, device]

    @torch.compiler.set_stance("force_eager")
    def _classes(self, clean: Tensor, given: Classes | None) -> Tensor:
        if given is None:
            return torch.cat([self.surrogate.predict(part) for part in clean.split(CPU_CHUNK)])
        classes = checked_classes(given, len(clean)).to(clean.device)
        count = self.surrogate.class_count(clean.shape[-2:])
        require(
            classes.max() < count,
            f"{self.surrogate.name} has classes 0 to {count - 1}, not {classes.max()}.",
        )
        return classes.clone()  # Autograd cannot keep a tensor that was made in inference mode.
