"""`explain`: MuMoDIG's diagnostic pictures (its Figures 1, 4 and 5), for your own images."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from callbacks.run_folder import new_folder
from datamodules import ImageDataModule
from lightning_modules.benchmark import Spec
from spillover.attacks.baselines import LowerBoundQuantization
from spillover.attacks.spec import AttackSpec
from spillover.budget import Budget, from_levels, to_levels
from spillover.commands.parsing import Parser
from spillover.data.decoding import read_image
from spillover.diagnostics import attribution, path_similarity
from spillover.draws import Draws
from spillover.errors import require
from spillover.filters import gaussian_blur
from spillover.models import Classifier, load_classifier
from spillover.models.classes import class_names
from spillover.models.classifier import require_same_classes
from spillover.reports.figures import draw_panels, draw_similarity

_MOST_IMAGES = 16
_REGIONS = (2, 2, 4, 8)  # The paper's setting twice, to show that it is random.


def explain(arguments: Sequence[str]) -> None:
    given = _parse(arguments)
    require(1 <= given.data.limit <= _MOST_IMAGES, f"explain draws 1 to {_MOST_IMAGES} images.")
    specs, budget = [AttackSpec(spec) for spec in given.attacks], Budget(given.epsilon)
    folder, data = new_folder(given.output, "explain"), ImageDataModule(**given.data.as_dict())
    data.setup("predict")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    surrogate, victim = (
        load_classifier(spec).to(device) for spec in (given.surrogate, given.victim)
    )
    require_same_classes([surrogate, victim])
    size: Any = data.size or tuple(surrogate.size or ())
    clean = from_levels(
        torch.stack([read_image(path, size)[0] for path in data.evaluation.paths])
    ).to(device)
    labels = data.evaluation.labels or surrogate.predict(clean).tolist()

    versions = {"clean": clean}
    for spec in specs:
        attack = spec.build(surrogate, epsilon=budget.levels, bf16=False)
        versions[spec.name] = attack(clean, torch.tensor(labels))
    rows = [
        [_attribution_panel(victim, name, images[i], label) for name, images in versions.items()]
        for i, label in enumerate(labels)
    ]
    draw_panels(folder / "attribution.png", f"Evidence for the true class in\n{victim.name}", rows)

    draws = Draws.for_images(0, to_levels(clean))
    columns = [
        ("image", clean),
        *((f"N_R = {n}", LowerBoundQuantization(n)(clean, draws)) for n in _REGIONS),
    ]
    baselines = [[(name, images[i], None) for name, images in columns] for i in range(len(clean))]
    draw_panels(folder / "baselines.png", "Lower Bound Quantization baselines", baselines)

    cosines = [path_similarity(surrogate, *pair) for pair in zip(clean, labels, strict=True)]
    title = f"Gradients of {surrogate.name}, mean of {len(clean)} images"
    draw_similarity(folder / "similarity.png", title, torch.stack(cosines).mean(0))
    print(f"Wrote three pictures to {folder}.", *data.notes(), sep="\n")


def _attribution_panel(
    victim: Classifier, name: str, image: Tensor, label: int
) -> tuple[str, Tensor, Tensor]:
    side = max(image.shape[1:])
    heat = attribution(victim, image, label).abs()[None, None]
    heat = gaussian_blur(heat, side // 16 * 2 + 1, side / 48, "replicate")[0, 0]
    predicted = class_names(victim)[int(victim.predict(image[None]))]
    return f"{name}: {predicted:.26}", image, heat


def _parse(arguments: Sequence[str]) -> Any:
    parser = Parser(prog="spillover explain", description=__doc__)
    parser.add_argument("--data.root", type=str | None, help="The images; by default the sample.")
    parser.add_argument("--data.limit", type=int, default=3, help="How many to draw.")
    parser.add_argument("--data.size", type=int | None, help="By default the surrogate's.")
    parser.add_argument(
        "--surrogate", type=Spec, default="RN-18", help="The model that is attacked."
    )
    parser.add_argument(
        "--victim", type=Spec, default="DN-121", help="The model that is explained."
    )
    parser.add_argument(
        "--attacks", type=list[Spec], default=["mig", "mumodig"], help="A column each."
    )
    parser.add_argument("--epsilon", type=float, default=16, help="The budget, in 8-bit levels.")
    parser.add_argument("--output", type=str | None, help="By default a new folder under runs/.")
    return parser.parse_args(arguments)
