"""Dual-Flow with Stable Diffusion's real autoencoder, around a stand-in UNet that does little."""

from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import UNet2DConditionModel
from jsonargparse import auto_cli
from torch import Tensor

from benchmarks.random_models import save_stable_diffusion
from cli import main as spillover
from spillover import load_classifier
from spillover.budget import WHITE, from_levels, to_levels
from spillover.data.image_set import ImageSet
from spillover.flow import DualFlow, Recipe
from spillover.precision import autocast, has_native_bf16

AUTOENCODER, TARGET = "stabilityai/sd-vae-ft-mse", 426
_STAND_IN = {
    "text": {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    },
    "unet": {"block_out_channels": (32,) * 4, "layers_per_block": 1},
    "vae": {"block_out_channels": (32,) * 4},
}


def main(
    images: Path, output: Path = Path("runs/autoencoder"), resolution: int = 256, steps: int = 40
) -> None:
    """Run `fit` and `test`, measure what bf16 changes, and steer a latent to a target class.

    Args:
        images: ImageNet images, as for --data.root.
        output: Where the stand-in and the run folders go.
        resolution: The side at which the latent is steered. All else is at the preset's.
        steps: The most steps of that steering.
    """
    backbone = save_stand_in(output / "backbone")
    settings = [
        *("--config=dualflow.yaml", f"--model.backbone={backbone}", f"--data.root={images}"),
        *(f"--model.autoencoder={AUTOENCODER}", f"--model.targets=[{TARGET}]", "--model.steps=1"),
        *("--model.surrogate=RN-18", "--data.batch_size=1", "--trainer.precision=32-true"),
    ]
    spillover(
        ["fit", *settings, "--model.victims=[]", "--trainer.max_steps=1", f"--output={output}/fit"]
    )
    scoring = ["--model.victims=[RN-18]", "--data.limit=1", f"--output={output}/test"]
    spillover(["test", *settings, *scoring, f"--ckpt_path={output}/fit/adapter.safetensors"])

    clean = from_levels(next(ImageSet.open(images, limit=1).batches((224, 224), 1)).clean)
    recipe = Recipe(
        {TARGET: "barometer"}, backbone=backbone, resolution=352, autoencoder=AUTOENCODER
    )
    steer(DualFlow(replace(recipe, resolution=resolution)), clean, steps)
    if has_native_bf16(clean.device):  # Emulated, it is far too slow.
        compare_precisions(DualFlow(recipe), clean)


def save_stand_in(folder: Path) -> str:
    name = save_stable_diffusion(folder, _STAND_IN)
    unet = UNet2DConditionModel.from_pretrained(folder / "unet")
    for parameter in unet.conv_out.parameters():
        parameter.data /= 100
    unet.save_pretrained(folder / "unet")
    return name


def steer(flow: DualFlow, clean: Tensor, steps: int) -> None:
    """Through the decoding, resizing and clipping that training's gradient passes."""
    classifier = load_classifier("RN-18")
    latent = flow.backbone.encode(clean).detach().requires_grad_()
    optimizer = torch.optim.Adam([latent], 0.1)
    for step in range(steps + 1):
        image = flow.budget.clip(flow.backbone.decode(latent, clean), clean)
        loss = F.cross_entropy(classifier(image), torch.tensor([TARGET]))
        reached = classifier.predict(from_levels(to_levels(image.detach()))).item() == TARGET
        print(f"Step {step}: cross-entropy {loss:.2f}{', target reached' * reached}", flush=True)
        if reached:
            return
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def compare_precisions(flow: DualFlow, clean: Tensor) -> None:
    backbone = flow.backbone
    exact = backbone.decode(backbone.encode(clean), clean)
    backbone.store_in_bf16()
    with autocast(clean.device, bf16=True):
        change = WHITE * (backbone.decode(backbone.encode(clean), clean) - exact).abs()
    print(
        f"bf16 moves the image by {change.mean():.2f} levels on average, "
        f"{change.max():.1f} at most."
    )


if __name__ == "__main__":
    auto_cli(main)
