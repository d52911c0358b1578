"""The image-to-image residual network that all the generator baselines share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

_CODE = 16
_BLOCKS = 6
_ATTENTION_AFTER = (2, 4)


class ResidualNetwork(nn.Module):
    """
    Args:
        width: The channels of the first convolution.
        condition_width: The length of the target's vector, or 0 for none.
        attention: Add CGNC's two transformer blocks.
        dropout: Inside the residual blocks.
    """

    def __init__(
        self, width: int, condition_width: int, *, attention: bool, dropout: float
    ) -> None:
        super().__init__()
        code, wide = _CODE if condition_width else 0, 4 * width
        self.code = spectral_norm(nn.Linear(condition_width, code)) if code else None
        self.encoder = nn.ModuleList(
            [
                _activated(_reflecting(3 + code, width, 7)),
                _activated(nn.Conv2d(width + code, 2 * width, 3, 2, 1, bias=False)),
                _activated(nn.Conv2d(2 * width + code, wide, 3, 2, 1, bias=False)),
            ]
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                _activated(_reflecting(wide, wide, 3)),
                nn.Dropout(dropout),
                _reflecting(wide, wide, 3),
                nn.BatchNorm2d(wide),
            )
            for _ in range(_BLOCKS)
        )
        self.attention = nn.ModuleDict(
            {
                str(after): _Transformer(wide, condition_width)
                for after in _ATTENTION_AFTER
                if attention
            }
        )
        self.decoder = nn.Sequential(
            _activated(nn.ConvTranspose2d(wide, 2 * width, 3, 2, 1, 1, bias=False)),
            _activated(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1, bias=False)),
            nn.Conv2d(width, 3, 7, padding=3, padding_mode="reflect"),
        )

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        """float32 in [-1, 1], shaped like `images`."""
        x = images.contiguous(memory_format=torch.channels_last)
        code = self.code(condition)[:, :, None, None] if self.code else None
        for layer in self.encoder:
            x = layer(x if code is None else torch.cat([x, code.expand(-1, -1, *x.shape[2:])], 1))
        for number, block in enumerate(self.blocks, 1):
            x = x + block(x)
            if str(number) in self.attention:
                x = self.attention[str(number)](x, condition)
        # 299 px comes back as 300: drop the top row and the right column.
        height, width = images.shape[-2:]
        return self.decoder(x)[..., -height:, :width].float().tanh()


class _Transformer(nn.Module):
    """Its context is one token, so cross-attention reduces to adding that token's value."""

    def __init__(self, width: int, condition_width: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(32, width), nn.Conv2d(width, width, 1))
        self.query_key_value = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 3 * width, False)
        )
        self.attended = nn.Linear(width, width)
        self.cross = nn.Sequential(
            nn.Linear(condition_width, width, False), nn.Linear(width, width)
        )
        self.gated = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.fed = nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)
        for parameter in self.leave.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        tokens = self.enter(x).flatten(2).mT[:, None]  # (batch, one head, pixels, width)
        query, key, value = self.query_key_value(tokens).chunk(3, -1)
        tokens = tokens + self.attended(F.scaled_dot_product_attention(query, key, value))
        tokens = tokens + self.cross(condition)[:, None, None]
        value, gate = self.gated(tokens).chunk(2, -1)
        tokens = tokens + self.fed(value * F.gelu(gate))
        return x + self.leave(tokens.mT.reshape(x.shape))


def _reflecting(inputs: int, outputs: int, size: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, padding_mode="reflect", bias=False)


def _activated(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU(inplace=True))
