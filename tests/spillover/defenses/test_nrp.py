import torch
import torch.nn.functional as F

from spillover.defenses import NRP, load_defense
from tests.stand_ins import nrp_state, random_images


def test_the_published_layout_computes_the_published_network():
    state, images = nrp_state(), random_images(2, side=8)
    torch.save(state, "NRP.pth")

    def conv(name, *inputs):
        return F.conv2d(
            torch.cat(inputs, 1), state[f"{name}.weight"], state[f"{name}.bias"], padding=1
        )

    x = conv("conv_first", images)
    for block in range(23):
        y = x
        for name in (f"RRDB_trunk.{block}.RDB{i}.conv" for i in (1, 2, 3)):
            grown = [y]
            for i in range(1, 5):
                grown.append(F.leaky_relu(conv(f"{name}{i}", *grown), 0.2))
            y = y + 0.2 * conv(f"{name}5", *grown)
        x = x + 0.2 * y
    expected = conv("trunk_conv", x).clamp(0, 1)
    assert expected.std() > 0.01
    torch.testing.assert_close(NRP("NRP.pth", dynamic=False)(images), expected)

    dynamic = load_defense("nrp:NRP.pth")
    assert not torch.allclose(dynamic(images), expected)
    torch.testing.assert_close(dynamic(images[1:]), dynamic(images)[1:])
