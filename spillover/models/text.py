"""CLIP embeddings of class prompts."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from spillover.errors import explain_failure, require

PROMPTS_AT_ONCE = 32


def class_prompts(names: Iterable[str]) -> list[str]:
    return [f"a photo of a {name.replace('_', ' ')}" for name in names]


def load_clip(encoder: str) -> tuple[Any, Any]:
    """A model and tokenizer: open_clip's `MODEL/WEIGHTS`, `hf-hub:owner/repo` or
    `local-dir:DIR`."""
    import open_clip

    name, _, weights = (encoder, "", "") if ":" in encoder else encoder.partition("/")
    require(
        weights or ":" in name,
        f"A CLIP model or text_encoder is open_clip's MODEL/WEIGHTS, not {encoder!r}.",
    )
    with explain_failure(f"Cannot load the CLIP model {encoder!r}"):
        clip = open_clip.create_model(name, weights or None, require_pretrained=True).eval()
        return clip, open_clip.get_tokenizer(name)


@torch.no_grad()
def embed_text(clip: Any, tokenizer: Any, prompts: list[str]) -> Tensor:
    """Unit vectors."""
    parts = tokenizer(prompts).split(PROMPTS_AT_ONCE)
    return torch.cat([clip.encode_text(part, normalize=True) for part in parts])


def clip_embeddings(encoder: str, prompts: list[str]) -> Tensor:
    return embed_text(*load_clip(encoder), prompts)
