import pytest
import torch

from spillover import InputError
from tests.stand_ins import random_images


@pytest.fixture
def backbone(make_flow, ddpm, clip):
    return make_flow(ddpm, trained=True, text_encoder=clip).backbone


def test_the_codec_is_lossless(backbone):
    images = torch.rand(2, 3, 37, 50)
    assert torch.equal(backbone.decode(backbone.encode(images), images), images)


def test_a_latent_pixel_changes_one_pixel_in_every_tile(backbone):
    images = random_images(1, side=40)
    latents = backbone.encode(images)
    latents[0, 1, 2, 3] += 1
    changed = (backbone.decode(latents, images) != images).nonzero().tolist()
    assert changed == [[0, 1, y, x] for y in (2, 18, 34) for x in (3, 19, 35)]


def test_training_leaves_the_forward_flow_alone(make_flow, ddpm, clip):
    x = torch.randn(2, 3, 16, 16)
    fresh, trained = (make_flow(ddpm, trained=flag, text_encoder=clip) for flag in (False, True))
    assert torch.equal(
        fresh.forward_flow(x, fresh.grid)[-1], trained.forward_flow(x, fresh.grid)[-1]
    )
    first, second = (trained.backbone.velocity(x, 250, torch.tensor([c, c])) for c in (0, 1))
    assert not torch.allclose(first, second)


@pytest.mark.parametrize("encoder", [None, "ViT-B-32"])
def test_it_never_runs_on_an_untrained_text_encoder(make_flow, ddpm, encoder):
    with pytest.raises(InputError, match="text_encoder"):
        make_flow(ddpm, text_encoder=encoder)
