import pytest
import torch

from spillover.precision import float32_products, strict_float32

CUDA = torch.backends.cuda.matmul


@pytest.mark.parametrize("switch", ["overall", "backend"])
def test_scoring_turns_tf32_off_and_gives_the_callers_choice_back(switch):
    with float32_products("highest"):  # So that this test, too, leaves no trace.
        if switch == "overall":
            torch.set_float32_matmul_precision("high")
        else:
            CUDA.fp32_precision = "tf32"
        with strict_float32(torch.device("cpu")):
            assert CUDA.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert CUDA.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "tf32"
        assert switch == "backend" or torch.get_float32_matmul_precision() == "high"
