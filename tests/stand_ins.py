"""Random-weight models and made-up images, saved in the layouts of the real ones."""

import json
from itertools import product

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from timm.models._hub import save_for_hf

from benchmarks import random_models
from spillover.attacks.losses import cross_entropy
from spillover.attacks.objective import Objective
from spillover.draws import Draws

SIDE = 32
CLASSES = 10

SMALL_STABLE_DIFFUSION = {
    "text": {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    },
    "unet": {
        "block_out_channels": (8, 16),
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
        "layers_per_block": 1,
        "attention_head_dim": 2,
        "norm_num_groups": 4,
    },
    "vae": {"block_out_channels": (4, 4, 8, 8), "norm_num_groups": 2},
}


def random_images(count, side=SIDE, seed=0):
    """Smooth pictures in [0, 1], on whole 8-bit levels."""
    coarse = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return (torch.nn.functional.interpolate(coarse, side, mode="bilinear") * 255).round() / 255


def numbered_draws(rows, seed=0, device="cpu"):
    return Draws.for_ids(seed, (str(row).encode() for row in range(rows)), device)


def objective_for(model, clean, classes=None, chunk_size=64, kind=Objective):
    classes = clean.new_zeros(len(clean), dtype=torch.long) if classes is None else classes
    draws = numbered_draws(len(clean), seed=9, device=clean.device)
    return kind(
        surrogate=model,
        loss=cross_entropy,
        clean=clean,
        classes=classes,
        draws=draws,
        chunk_size=chunk_size,
    )


def save_image(path, image=None, seed=0):
    image = random_images(1, seed=seed)[0] if image is None else image
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((image * 255).round().byte().permute(1, 2, 0).numpy()).save(path)


def read_levels(path):
    return np.array(Image.open(path)).astype(int)


def save_classifier(folder, seed, classes=CLASSES, side=SIDE):
    """A small ResNet whose BatchNorm has seen images, so that its predictions vary."""
    torch.manual_seed(seed)
    model = timm.create_model(
        "test_resnet", num_classes=classes, layers=(1, 1, 2, 1), zero_init_last=False
    )
    with torch.no_grad():
        for _ in range(30):
            model(2 * random_images(32) - 1)
    data = {"input_size": (3, side, side), "mean": (0.5,) * 3, "std": (0.5,) * 3}
    save_for_hf(model, folder, safe_serialization=True, data_config=data)
    return f"local-dir:{folder}"


def save_transformer(folder):
    torch.manual_seed(0)
    model = timm.create_model("test_vit", num_classes=CLASSES, img_size=SIDE, patch_size=8, depth=2)
    for parameter in model.parameters():
        if parameter.ndim > 1:  # Large enough that attention matters.
            torch.nn.init.normal_(parameter, std=0.1)
    save_for_hf(model, folder, safe_serialization=True)
    return f"local-dir:{folder}"


def nrp_state(blocks=23):
    """Random weights under the names and shapes of the published NRP.pth."""
    shapes = {"conv_first": (64, 3), "trunk_conv": (3, 64)}
    for block, dense, conv in product(range(blocks), (1, 2, 3), range(5)):
        name = f"RRDB_trunk.{block}.RDB{dense}.conv{conv + 1}"
        shapes[name] = (64 if conv == 4 else 32, 64 + 32 * conv)
    torch.manual_seed(0)
    weights = {f"{name}.weight": torch.randn(*shape, 3, 3) / 200 for name, shape in shapes.items()}
    return weights | {f"{name}.bias": torch.rand(shape[0]) / 100 for name, shape in shapes.items()}


def save_stable_diffusion(folder, seed=0, version=1):
    return random_models.save_stable_diffusion(folder, SMALL_STABLE_DIFFUSION, seed, version)


def save_tiny_autoencoder(folder, latent_channels=4):
    from diffusers import AutoencoderTiny

    torch.manual_seed(0)
    widths = {"encoder_block_out_channels": (8,) * 4, "decoder_block_out_channels": (8,) * 4}
    AutoencoderTiny(latent_channels=latent_channels, **widths).save_pretrained(folder)
    return str(folder)


def save_ddpm(folder):
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    torch.manual_seed(0)
    unet = UNet2DModel(
        sample_size=16,
        block_out_channels=(8, 8),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
    )
    DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder)
    return str(folder)


def save_open_clip(folder):
    import open_clip

    torch.manual_seed(0)
    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16},
        "text_cfg": {
            "context_length": 77,
            "vocab_size": 49408,
            "width": 16,
            "heads": 2,
            "layers": 1,
        },
    }
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"
