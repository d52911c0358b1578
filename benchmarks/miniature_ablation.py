"""What each trained part of `dualflow-cpu.yaml` contributes: the same run with a part removed."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import torch
from jsonargparse import auto_cli
from torch import Tensor

from cli import main as spillover
from spillover.flow import DualFlow, Recipe
from spillover.flow.miniature import Miniature

if TYPE_CHECKING:
    from lightning_modules import DualFlowModule
else:  # The name that the command line knows it by.
    from spillover.lightning_modules import DualFlowModule

Ablation = Literal["full", "no-lora", "no-hint", "no-unet"]


class AblatedModule(DualFlowModule):
    """`no-lora` and `no-hint` hold that part at zero. `no-unet` keeps the hint and nothing else."""

    ablation: Ablation = "full"

    def build(self, stage: str, recipe: Recipe) -> DualFlow:
        flow = super().build(stage, recipe)
        backbone = flow.backbone
        assert isinstance(backbone, Miniature)
        held = {"no-lora": "lora_", "no-hint": "hint"}.get(self.ablation)
        for name, parameter in backbone.trained_parameters().items():
            if held and held in name:
                parameter.register_hook(torch.zeros_like)
        if self.ablation == "no-unet":

            def hint_alone(noisy: Tensor, timestep: Tensor, text: Tensor) -> Tensor:
                return backbone.picture(text) / backbone.sigma(flow.grid[-1])

            backbone.denoise = hint_alone  # type: ignore[method-assign]
        return flow


def main(
    train: str,
    test: str,
    output: Path = Path("runs/ablation"),
    ablations: tuple[Ablation, ...] = ("full", "no-lora", "no-hint", "no-unet"),
    updates: int | None = None,
) -> None:
    """
    Args:
        train: The training images, as for --data.root.
        test: Other images, on which success is measured.
        output: Where the run folders go.
        ablations: The runs to make.
        updates: The length of each, if not the preset's.
    """
    common = ["--config", "dualflow-cpu.yaml", "--model", f"{__name__}.AblatedModule"]
    length = [] if updates is None else [f"--trainer.max_steps={updates}"]
    lines = []
    for ablation in ablations:
        AblatedModule.ablation, folder = ablation, output / ablation
        spillover(["fit", *common, *length, f"--data.root={train}", f"--output={folder}/fit"])
        checkpoint = f"--ckpt_path={folder}/fit/adapter.safetensors"
        spillover(["test", *common, checkpoint, f"--data.root={test}", f"--output={folder}/test"])
        report = json.loads((folder / "test/results.json").read_text())
        rates = [f"{row['asr']:.1f}" for row in report["results"] if row["white_box"]]
        lines.append(
            f"{ablation:8} white-box {rates[0]} (by target: {', '.join(rates[1:])}), "
            f"black-box {report['black_box_mean']:.1f}"
        )
    print(*lines, sep="\n")


if __name__ == "__main__":
    auto_cli(main)
