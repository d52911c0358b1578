"""The settings that define a generator, which travel with its trained weights."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from spillover.budget import Budget
from spillover.errors import look_up, require

MethodName = Literal["cgnc", "c-gsp", "gap", "cd-ap", "ttp"]


@dataclass(frozen=True)
class Method:
    """
    Args:
        condition: How the target comes in; a method without one learns a single target.
        output: Whether the network's tanh is a `perturbation` in units of ε, a perturbation that
            is `rescaled` to fit ε, or the `image` itself.
        smooth: Blur that output with a 3 × 3 Gaussian.
        loss: `distribution` matches predictions to those on real images of the target class.
        three_views: Train on each image plain, turned and augmented.
        dropout: Inside the residual blocks.
    """

    condition: Literal["class", "text"] | None
    output: Literal["perturbation", "rescaled", "image"]
    smooth: bool = False
    loss: Literal["cross-entropy", "log-cross-entropy", "distribution"] = "cross-entropy"
    three_views: bool = False
    dropout: float = 0.5


METHODS = {
    "cgnc": Method("text", "perturbation", smooth=True, three_views=True),
    "c-gsp": Method("class", "perturbation", smooth=True),
    "gap": Method(None, "rescaled", loss="log-cross-entropy", dropout=0.0),
    "cd-ap": Method(None, "image"),
    "ttp": Method(None, "image", smooth=True, loss="distribution", three_views=True),
}


@dataclass(frozen=True)
class GeneratorRecipe:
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

    targets: dict[int, str]
    method: MethodName = "cgnc"
    epsilon: float = 16
    width: int = 64
    text_encoder: str = "ViT-B-16-quickgelu/openai"

    def __post_init__(self) -> None:
        Budget(self.epsilon)
        require(self.width > 0 and self.width % 8 == 0, "width must be a positive multiple of 8.")
        require(
            look_up(self.method, METHODS, "generator").condition or len(self.targets) <= 1,
            f"{self.method} learns one target, not {len(self.targets)}.",
        )
