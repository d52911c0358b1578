import math

import pytest
import torch

from spillover.evaluation.distortion import linf, psnr, ssim


def test_flat_images_have_closed_forms():
    clean = torch.full((2, 3, 16, 16), 100, dtype=torch.uint8)
    changed = clean - torch.tensor([0, 16], dtype=torch.uint8).view(2, 1, 1, 1)
    assert linf(changed, clean).tolist() == [0, 16]
    assert psnr(changed, clean).tolist() == pytest.approx([math.inf, 20 * math.log10(255 / 16)])
    luminance = (2 * 100 * 84 + 2.55**2) / (100**2 + 84**2 + 2.55**2)
    assert ssim(changed, clean).tolist() == pytest.approx([1, luminance], abs=1e-3)
