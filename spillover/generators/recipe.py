"""The settings that define a generator, which travel with its trained weights."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

from spillover.budget import Budget
from spillover.errors import look_up, require
from spillover.trained import BaseRecipe

MethodName = Literal["cgnc", "c-gsp", "gap", "cd-ap", "ttp", "pattern"]


@dataclass(frozen=True)
class Design:
    """
    Args:
        condition: How the target comes in; a method without one learns a single target.
        output: Whether the network's tanh is a `perturbation` in units of ε, a perturbation that
            is `rescaled` to fit ε, or the `image` itself; or a stored `pattern` takes its place.
        smooth: Blur that output with a 3 × 3 Gaussian.
        loss: `distribution` matches predictions to those on real images of the target class.
        three_views: Train on each image plain, turned and augmented.
        dropout: Inside the residual blocks.
    """

    condition: Literal["class", "text"] | None
    output: Literal["perturbation", "rescaled", "image", "pattern"]
    smooth: bool = False
    loss: Literal["cross-entropy", "log-cross-entropy", "distribution"] = "cross-entropy"
    three_views: bool = False
    dropout: float = 0.5


DESIGNS = {
    "cgnc": Design("text", "perturbation", smooth=True, three_views=True),
    "c-gsp": Design("class", "perturbation", smooth=True),
    "gap": Design(None, "rescaled", loss="log-cross-entropy", dropout=0.0),
    "cd-ap": Design(None, "image"),
    "ttp": Design(None, "image", smooth=True, loss="distribution", three_views=True),
    "pattern": Design("class", "pattern"),
}


@dataclass(frozen=True)
class GeneratorRecipe(BaseRecipe):
    """
    Args:
        targets: The name of each target class, by class index.
        method: Which published method this is.
        epsilon: The L∞ budget, in 8-bit levels.
        width: The channels of the first convolution; the papers' is 64.
        text_encoder: The open_clip model that gives CGNC its class text.
    """

    kind: ClassVar[str] = "generator"
    file_name: ClassVar[str] = "generator.safetensors"

    method: MethodName = "cgnc"
    _: KW_ONLY
    width: int = 64
    text_encoder: str = "ViT-B-16-quickgelu/openai"

    def __post_init__(self) -> None:
        Budget(self.epsilon)
        require(
            0 < self.width <= 512 and self.width % 8 == 0,
            "width must be a multiple of 8 up to 512.",
        )
        require(
            look_up(self.method, DESIGNS, "generator").condition or len(self.targets) <= 1,
            f"{self.method} learns one target, not {len(self.targets)}.",
        )
