"""The momentum loop that every iterative method runs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spillover.attacks.chunks import CPU_CHUNK, default_chunk_size
from spillover.attacks.estimators import Estimator, Smoothed
from spillover.attacks.losses import LOSSES, Loss, LossName
from spillover.attacks.objective import Objective
from spillover.attacks.rules import RULES, Rule, RuleName
from spillover.attacks.updates import UPDATES, Update, UpdateName
from spillover.budget import WHITE, Budget, checked_levels, from_levels
from spillover.draws import Draws
from spillover.errors import look_up, require
from spillover.models import Classifier
from spillover.precision import autocast, float32_products, has_native_bf16


class Attack:
    """Sign steps on the momentum of an estimated gradient (Dong et al., 2018).

    Args:
        model: The surrogate: a `Classifier`, a timm model, or a module that takes RGB in [0, 1].
            The attack works on a copy.
        estimator: The gradient estimator.
        epsilon: The L∞ budget, in 8-bit levels.
        steps: K, the number of steps.
        step_size: α, in 8-bit levels; epsilon / steps by default.
        decay: μ, the momentum's decay.
        loss: What is climbed or, with targets, descended.
        smoothing: TIM: the size of a Gaussian that blurs the estimate; 0 for none.
        rules: Changes to the surrogate's backward pass, as parts or as sgm, bpa or pnapo.
        update: How estimates enter the momentum, and how far each pixel steps.
        seed: With an image's pixels, this decides all of its random draws.
        chunk_size: The most views in the surrogate at once, which bounds memory.
        bf16: Whether the surrogate runs in bfloat16; by default, where the hardware has it.
        compile: Pass the surrogate through `torch.compile`, which pays on a GPU in long runs.
    """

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
        require(steps >= 1, f"steps must be 1 or more, not {steps}.")
        require(step_size is None or step_size > 0, f"step_size must be above 0, not {step_size}.")
        require(decay >= 0, f"decay must be 0 or more, not {decay}.")
        require(chunk_size is None or chunk_size >= 1, "chunk_size must be 1 or more.")
        require(smoothing == 0 or (smoothing > 0 and smoothing % 2), "smoothing must be odd, or 0.")
        self.budget = Budget(epsilon)
        self.surrogate = Classifier.wrap(model).for_gradients()
        for rule in rules:
            rule = look_up(rule, RULES, "rule")() if isinstance(rule, str) else rule
            for member in self.surrogate.members():
                rule.install(member)
            estimator = rule.wrap(estimator)
        self.estimator = Smoothed(estimator, smoothing) if smoothing else estimator
        self.loss = look_up(loss, LOSSES, "loss") if isinstance(loss, str) else loss
        self.update = look_up(update, UPDATES, "update")() if isinstance(update, str) else update
        self.steps = steps
        self.step_size = epsilon / steps if step_size is None else step_size
        self.decay = decay
        self.seed = seed
        self.chunk_size = chunk_size
        self.bf16 = bf16
        self._chunk_sizes: dict[tuple[torch.Size, torch.device], int] = {}
        if compile:
            self.surrogate.compile(dynamic=False)

    @torch.inference_mode(False)
    def __call__(
        self, images: Tensor, labels: Tensor | None = None, *, targets: Tensor | None = None
    ) -> Tensor:
        """Adversarial images in [0, 1], on whole 8-bit levels and within the budget.

        Args:
            images: RGB in [0, 1], of shape (batch, 3, height, width).
            labels: The classes to move away from; the surrogate's predictions by default.
            targets: The classes to move towards, which makes the attack targeted.
        """
        device = images.device
        levels = checked_levels(images).contiguous()
        clean, draws = from_levels(levels), Draws.for_images(self.seed, levels)
        self.surrogate.to(device)
        classes = self._classes(clean, labels if targets is None else targets)
        bf16 = has_native_bf16(device) if self.bf16 is None else self.bf16
        chunk_size = self.chunk_size or self._default_chunk_size(clean.shape[1:], device, bf16)
        groups = math.ceil(len(clean) / max(1, chunk_size // self.estimator.terms))
        group = math.ceil(len(clean) / groups)  # Alike in size, so that one compilation serves.

        adversarial = torch.empty_like(clean)
        # A view that is about to be rounded to bfloat16 needs no more than TF32.
        products = float32_products("high" if bf16 and device.type == "cuda" else "highest")
        with torch.enable_grad(), autocast(device, bf16=False), products:
            for start in range(0, len(clean), group):
                rows = slice(start, start + group)
                objective = Objective(
                    self.surrogate,
                    self.loss,
                    clean[rows],
                    classes[rows],
                    targeted=targets is not None,
                    draws=draws[rows].fork(-1),
                    bf16=bf16,
                    chunk_size=chunk_size,
                )
                adversarial[rows] = self.ascend(objective, draws[rows])
        require(
            adversarial.isfinite().all(),
            f"{self.surrogate.name} returned NaN or infinite logits or gradients.",
        )
        return from_levels(self.budget.enforce(adversarial, levels))

    def ascend(self, objective: Objective, draws: Draws) -> Tensor:
        """The loop itself, in float32. Nothing in it waits for the device."""
        x = clean = objective.clean
        momentum, stride = torch.zeros_like(x), x.new_full((), self.step_size / WHITE)
        for step in range(self.steps):
            gradient = self.estimator(x, objective, draws.fork(step))
            before, momentum = momentum, self.decay * momentum + self.update.weigh(gradient)
            stride = self.update.stride(stride, before, momentum)
            x = self.budget.clip(x + stride * momentum.sign(), clean)
        # sign() turns NaN into 0, which would pass off a broken surrogate as a weak attack.
        return x.where(momentum.isfinite(), torch.nan)

    def _default_chunk_size(self, shape: torch.Size, device: torch.device, bf16: bool) -> int:
        if (shape, device) not in self._chunk_sizes:
            size = default_chunk_size(self.surrogate, shape, device, bf16)
            self._chunk_sizes[shape, device] = size
        return self._chunk_sizes[shape, device]

    def _classes(self, clean: Tensor, classes: Tensor | None) -> Tensor:
        if classes is None:
            return torch.cat([self.surrogate.predict(part) for part in clean.split(CPU_CHUNK)])
        classes = torch.as_tensor(classes, device=clean.device)
        require(
            classes.shape == (len(clean),) and not classes.is_floating_point(),
            f"{len(clean)} images need {len(clean)} class indices, "
            f"not {classes.dtype} of shape {tuple(classes.shape)}.",
        )
        count = self.surrogate.class_count(clean.shape[-2:])
        require(
            classes.min() >= 0 and classes.max() < count,
            f"{self.surrogate.name} has classes 0 to {count - 1}, "
            f"but these range from {classes.min()} to {classes.max()}.",
        )
        return classes.long()
