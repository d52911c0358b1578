"""`explain`: MuMoDIG's diagnostic pictures (its Figures 1, 4 and 5), for your own images."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from spillover.attacks.baselines import LowerBoundQuantization
from spillover.attacks.spec import AttackSpec
from spillover.attacks.surrogate import require_gradients
from spillover.budget import Budget, from_levels, to_levels
from spillover.commands.parsing import Parser
from spillover.commands.parts import Parts
from spillover.data.image_set import ImageSet, square
from spillover.diagnostics import attribution, path_similarity
from spillover.draws import Draws
from spillover.errors import InputError, printable, require
from spillover.evaluation.assembly import Cast
from spillover.evaluation.report import Data
from spillover.evaluation.shelf import Shelf
from spillover.filters import gaussian_blur
from spillover.models import Classifier
from spillover.models.classes import Names
from spillover.reports.figures import draw_panels, draw_similarity
from spillover.runs.folder import mark, new_folder

Spec = dict | str

_MOST_IMAGES = 16
_REGIONS = (2, 2, 4, 8)  # The paper's setting twice, to show that it is random.


def explain(parts: Parts, words: Sequence[str]) -> None:
    given = make_parser().parse_args(words)
    require(1 <= given.data.limit <= _MOST_IMAGES, f"explain draws 1 to {_MOST_IMAGES} images.")
    specs, budget = [AttackSpec(spec) for spec in given.attacks], Budget(given.epsilon)
    folder, root = (
        new_folder(given.output, "explain"),
        given.data.root and Path(given.data.root).expanduser(),
    )
    images = ImageSet.open(root, limit=given.data.limit, size=square(given.data.size))
    cast = Cast.load(images, given.surrogate, [given.victim], Shelf())
    (victim,), surrogate, task = cast.victims.values(), cast.surrogate, cast.task
    if not (surrogate and isinstance(victim, Classifier)):
        raise InputError("explain needs the victim's gradients.")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    surrogate, victim = surrogate.to(device), victim.to(device)
    require_gradients(victim, task.size)
    batch, names = next(images.batches(task.size, len(images))).to(device), task.meet(victim, None)
    clean, labels = from_levels(batch.clean), task.labels(batch).tolist()
    own_number = {task.number(name): index for index, name in enumerate(names)}

    mark(folder, "explain")
    versions = {"clean": clean}
    for spec in specs:
        attack = spec.build(surrogate, epsilon=budget.levels, bf16=False)
        versions[spec.name] = attack(clean, torch.tensor(labels))
    rows = [
        [
            _attribution_panel(victim, names, name, shown[i], own_number[label])
            for name, shown in versions.items()
        ]
        for i, label in enumerate(labels)
    ]
    draw_panels(folder / "attribution.png", f"Evidence for the true class in\n{victim.name}", rows)

    draws = Draws.for_images(0, to_levels(clean))
    columns = [
        ("image", clean),
        *((f"N_R = {n}", LowerBoundQuantization(n)(clean, draws)) for n in _REGIONS),
    ]
    baselines = [[(name, shown[i], None) for name, shown in columns] for i in range(len(clean))]
    draw_panels(folder / "baselines.png", "Lower Bound Quantization baselines", baselines)

    cosines = [path_similarity(surrogate, *pair) for pair in zip(clean, labels, strict=True)]
    title = f"Gradients of {surrogate.name}, mean of {len(clean)} images"
    draw_similarity(folder / "similarity.png", title, torch.stack(cosines).mean(0))
    data = Data.of(images, task.size, len(images), "data" if images.listing.labels else "surrogate")
    print(printable(f"Wrote three pictures to {folder}."), *data.notes(), sep="\n")


def _attribution_panel(
    victim: Classifier, names: Names, name: str, image: Tensor, label: int
) -> tuple[str, Tensor, Tensor]:
    side = max(image.shape[1:])
    heat = attribution(victim, image, label).abs()[None, None]
    heat = gaussian_blur(heat, side // 16 * 2 + 1, side / 48, "replicate")[0, 0]
    predicted = names[int(victim.predict(image[None]))]
    return f"{name}: {predicted:.26}", image, heat


def make_parser() -> Parser:
    parser = Parser(prog="spillover explain")
    parser.add_argument("--data.root", type=str | None)
    parser.add_argument("--data.limit", type=int, default=3)
    parser.add_argument("--data.size", type=int | None)
    parser.add_argument("--surrogate", type=Spec, default="RN-18")
    parser.add_argument("--victim", type=Spec, default="DN-121")
    parser.add_argument("--attacks", type=list[Spec], default=["mig", "mumodig"])
    parser.add_argument("--epsilon", type=float, default=16)
    parser.add_argument("--output", type=str | None)
    return parser
