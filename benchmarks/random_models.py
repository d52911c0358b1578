"""Random weights in the real models' shapes and layouts, so that timing needs no download."""

import string
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models._hub import save_for_hf
from torch import nn

# The UNet's defaults are Stable Diffusion 1.5's.
FULL_STABLE_DIFFUSION = {
    "text": {
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_hidden_layers": 12,
        "num_attention_heads": 12,
    },
    "unet": {"sample_size": 64},
    "vae": {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2},
}


def create_classifier(name: str, pretrained: bool) -> Any:
    torch.manual_seed(0)
    network = timm.create_model(name, pretrained)
    if not pretrained:  # Residual branches start at zero, and a GPU multiplies zeros faster.
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.weight.data.clamp_(min=0.2)
    return network.eval()


def save_classifier(folder: Path, name: str, pretrained: bool = False) -> str:
    save_for_hf(create_classifier(name, pretrained), str(folder), safe_serialization=True)
    return f"local-dir:{folder}"


def save_tiny_autoencoder(folder: Path) -> str:
    from diffusers import AutoencoderTiny

    AutoencoderTiny().save_pretrained(folder)
    return str(folder)


def save_stable_diffusion(
    folder: Path, sizes: dict[str, Any] = FULL_STABLE_DIFFUSION, seed: int = 0, version: int = 1
) -> str:
    """Version 2 predicts velocity and has linear attention projections."""
    from diffusers import (
        AutoencoderKL,
        PNDMScheduler,
        StableDiffusionPipeline,
        UNet2DConditionModel,
    )
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

    torch.manual_seed(seed)
    letters = string.ascii_lowercase + string.digits + "!"
    tokens = [
        *letters,
        *(f"{letter}</w>" for letter in letters),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    tokenizer = CLIPTokenizer(
        vocab={token: i for i, token in enumerate(tokens)},
        merges=[],
        model_max_length=77,
        pad_token="<|endoftext|>" if version == 1 else "!",
    )
    text = CLIPTextConfig(
        vocab_size=len(tokens),
        bos_token_id=len(tokens) - 2,
        eos_token_id=len(tokens) - 1,
        **sizes["text"],
    )
    StableDiffusionPipeline(
        vae=AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            **sizes["vae"],
        ),
        text_encoder=CLIPTextModel(text),
        tokenizer=tokenizer,
        unet=UNet2DConditionModel(
            cross_attention_dim=text.hidden_size,
            use_linear_projection=version == 2,
            **sizes["unet"],
        ),
        scheduler=PNDMScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            skip_prk_steps=True,
            steps_offset=1,
            prediction_type="epsilon" if version == 1 else "v_prediction",
        ),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder)
    return str(folder)
