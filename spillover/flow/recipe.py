"""The settings that define a flow, which travel with its trained weights."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, get_args

from spillover.budget import Budget
from spillover.errors import require, require_count
from spillover.trained import BaseRecipe

Variant = Literal["cascading-ode", "cascading-sde", "random-sde"]
Sampler = Literal["ddim", "ddpm"]

STABLE_DIFFUSION = "stable-diffusion-v1-5/stable-diffusion-v1-5"


@dataclass(frozen=True)
class Recipe(BaseRecipe):
    """
    Args:
        targets: The name of each target class, by class index.
        backbone: A diffusers pipeline, by hub name or folder.
        rank: The LoRA rank.
        tau: τ, how far the forward flow goes, as a share of the diffusion's timesteps.
        steps: N, the number of steps in each direction.
        variant: How the reverse flow is trained (the paper's section 3.4).
        epsilon: The L∞ budget, in 8-bit levels.
        resolution: The side at which Stable Diffusion's autoencoder sees images.
        text_encoder: The open_clip model for a backbone that has no text encoder of its own.
        autoencoder: One to use instead of Stable Diffusion's, by hub name or folder.
    """

    kind: ClassVar[str] = "dual-flow"
    file_name: ClassVar[str] = "adapter.safetensors"

    backbone: str = STABLE_DIFFUSION
    _: KW_ONLY
    rank: int = 16
    tau: float = 0.25
    steps: int = 6
    variant: Variant = "cascading-ode"
    resolution: int | None = None
    text_encoder: str | None = None
    autoencoder: str | None = None

    def __post_init__(self) -> None:
        Budget(self.epsilon)
        require_count("rank", self.rank, 1024)
        require(0 < self.tau < 1, f"tau must be between 0 and 1, not {self.tau}.")
        require_count("steps", self.steps, 1000)
        require(self.variant in get_args(Variant), f"variant must be one of {get_args(Variant)}.")
        require(
            self.resolution is None or (0 < self.resolution <= 2048 and self.resolution % 8 == 0),
            f"resolution must be a multiple of 8 up to 2,048, not {self.resolution}.",
        )
