"""CLIP embeddings of class prompts."""

from collections.abc import Iterable

import torch
from torch import Tensor

from spillover.errors import explain_failure, require

PROMPTS_AT_ONCE = 32


def class_prompts(names: Iterable[str]) -> list[str]:
    return [f"a photo of a {name}" for name in names]


@torch.no_grad()
def clip_embeddings(encoder: str, prompts: list[str]) -> Tensor:
    """Unit vectors from open_clip's `MODEL/WEIGHTS`, `hf-hub:owner/repo` or `local-dir:folder`."""
    import open_clip

    name, _, weights = (encoder, "", "") if ":" in encoder else encoder.partition("/")
    require(weights or ":" in name, f"text_encoder is open_clip's MODEL/WEIGHTS, not {encoder!r}.")
    with explain_failure(f"Cannot load the text encoder {encoder!r}"):
        clip = open_clip.create_model(name, weights or None, require_pretrained=True).eval()
        tokens = open_clip.get_tokenizer(name)(prompts)
    return torch.cat(
        [clip.encode_text(part, normalize=True) for part in tokens.split(PROMPTS_AT_ONCE)]
    )
