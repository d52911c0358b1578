"""With τ = 0.25 and N = 5, the grid is the first quarter of diffusers' 20 trailing steps."""

from itertools import pairwise

import pytest
import torch
from diffusers import (
    AutoencoderTiny,
    DDIMInverseScheduler,
    DDIMScheduler,
    DDPMScheduler,
    StableDiffusionPipeline,
)

from spillover import InputError
from spillover.budget import to_levels
from spillover.models.identity import Identity
from spillover.trained import TrainedWeights
from tests.stand_ins import numbered_draws, random_images, save_tiny_autoencoder


@pytest.fixture(params=["stable_diffusion", "stable_diffusion_2"])
def folder(request):
    return request.getfixturevalue(request.param)


def schedule(kind, pipeline):
    scheduler = kind.from_config(
        pipeline.scheduler.config,
        clip_sample=False,
        set_alpha_to_one=True,
        timestep_spacing="trailing",
    )
    scheduler.set_timesteps(20)
    return scheduler


def embedding(pipeline, prompt):
    return pipeline.encode_prompt([prompt] * 2, "cpu", 1, False)[0]


@torch.no_grad()
def test_both_flows_are_diffusers_ddim(make_flow, folder, surrogate, tmp_path):
    """Algorithm 2 against diffusers alone, which gets the adapter from its exported file."""
    flow, images = make_flow(folder, trained=True), random_images(2)
    pipeline = StableDiffusionPipeline.from_pretrained(folder)
    scale = pipeline.vae.config.scaling_factor
    latents = pipeline.vae.encode(2 * images - 1).latent_dist.mode() * scale
    inverse = schedule(DDIMInverseScheduler, pipeline)
    for t in inverse.timesteps[:5]:
        output = pipeline.unet(latents, t, embedding(pipeline, "")).sample
        latents = inverse.step(output, t, latents).prev_sample
    ours = flow.forward_flow(flow.backbone.encode(images), flow.grid)[-1]
    torch.testing.assert_close(
        ours * inverse.alphas_cumprod[249].sqrt(), latents, atol=1e-5, rtol=1e-4
    )

    TrainedWeights.of(flow.backbone, flow.recipe, Identity.of(surrogate)).write(
        tmp_path / "a.safetensors"
    )
    pipeline.load_lora_weights(tmp_path, weight_name="a.safetensors")
    reverse = schedule(DDIMScheduler, pipeline)
    for t in reverse.timesteps[-5:]:
        output = pipeline.unet(latents, t, embedding(pipeline, "a photo of a dog")).sample
        latents = reverse.step(output, t, latents).prev_sample
    expected = (pipeline.vae.decode(latents / scale).sample + 1) / 2
    (sample,) = flow.sample(to_levels(images), [torch.tensor([7, 7])])
    torch.testing.assert_close(sample, expected, atol=1e-4, rtol=0)
    (fresh,) = make_flow(folder).sample(to_levels(images), [torch.tensor([7, 7])])
    assert (fresh - expected).abs().max() > 1e-2


@torch.no_grad()
def test_the_stochastic_step_is_diffusers_ddpm(make_flow, folder, monkeypatch):
    flow, pipeline = make_flow(folder), StableDiffusionPipeline.from_pretrained(folder)
    scheduler, x = schedule(DDPMScheduler, pipeline), torch.randn(2, 4, 4, 4)
    noise = numbered_draws(2).normal(4, 4, 4)
    monkeypatch.setattr("diffusers.schedulers.scheduling_ddpm.randn_tensor", lambda *_, **__: noise)
    now, then = scheduler.alphas_cumprod[[249, 199]].sqrt()
    output = pipeline.unet(now * x, 249, embedding(pipeline, "a photo of a cat")).sample
    expected = scheduler.step(output, 249, now * x)
    state, estimate = flow.reverse_step(x, 250, 200, torch.tensor([0, 0]), numbered_draws(2))
    torch.testing.assert_close(then * state, expected.prev_sample, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(estimate, expected.pred_original_sample, atol=1e-5, rtol=1e-4)


def test_the_papers_grid_reaches_tau_evenly(make_flow):
    grid = make_flow(steps=6).grid
    assert (grid[0], grid[-1], len(grid)) == (0, 250, 7)
    assert {later - t for t, later in pairwise(grid)} == {41, 42}


def test_eight_targets_take_54_unet_passes(make_flow):
    flow, passes = make_flow(steps=6), []
    flow.backbone.unet.register_forward_hook(lambda _, inputs, output: passes.extend(inputs[0]))
    assert len(list(flow.sample(to_levels(random_images(1)), [torch.tensor([1])] * 8))) == 8
    assert len(passes) == 54


@pytest.mark.parametrize("resolution", [None, 48])
def test_sides_that_the_autoencoder_cannot_take_come_back_within_budget(make_flow, resolution):
    images = random_images(2, side=(43, 35))
    adversarial = make_flow(resolution=resolution, epsilon=8)(images, 1, steps=2)
    assert adversarial.shape == images.shape
    assert ((adversarial - images) * 255).abs().max().round() == 8


@pytest.mark.parametrize(
    ("variant", "sampler"), [("cascading-ode", "ddpm"), ("random-sde", "ddim")]
)
def test_noise_belongs_to_the_image(make_flow, variant, sampler):
    flow, levels = make_flow(variant=variant), to_levels(random_images(2))

    def last_image(rows, seed):
        targets = torch.ones(len(levels[rows]), dtype=torch.long)
        return next(flow.sample(levels[rows], [targets], sampler=sampler, seed=seed))[-1]

    together = last_image(slice(None), seed=0)
    torch.testing.assert_close(last_image(slice(1, 2), seed=0), together, atol=1e-4, rtol=0)
    assert (last_image(slice(None), seed=1) - together).abs().max() > 1e-2


def test_untrained_targets_are_refused(make_flow):
    with pytest.raises(InputError, match="targets 1, 7, not 3"):
        make_flow()(random_images(1), 3)


@pytest.mark.parametrize("sampler", ["ddim", "ddpm"])
def test_targets_that_share_a_pass_do_not_mix(make_flow, sampler):
    flow, levels = make_flow(trained=True), to_levels(random_images(2))
    sets = [torch.tensor([1, 7]), torch.tensor([7, 7]), torch.tensor([7, 1])]
    apart = [next(flow.sample(levels, [targets], sampler=sampler)) for targets in sets]
    together = list(flow.sample(levels, sets, sampler=sampler))
    torch.testing.assert_close(together, apart, atol=1e-4, rtol=0)


def test_weights_stored_in_bf16_stay_close_to_float32(make_flow):
    flow, levels, targets = make_flow(), to_levels(random_images(2)), [torch.tensor([1, 7])]
    (exact,) = flow.sample(levels, targets)
    flow.backbone.store_in_bf16()
    with torch.autocast("cpu"):
        (rounded,) = flow.sample(levels, targets)
    assert 0 < (rounded - exact).abs().mean() < 0.1 * exact.std()
    assert {p.dtype for p in flow.backbone.trained_parameters().values()} == {torch.float32}


@torch.no_grad()
def test_a_tiny_autoencoder_makes_diffusers_round_trip(make_flow, tmp_path):
    folder, images = save_tiny_autoencoder(tmp_path / "tiny"), random_images(2)
    backbone, tiny = make_flow(autoencoder=folder).backbone, AutoencoderTiny.from_pretrained(folder)
    expected = (tiny.decode(tiny.encode(2 * images - 1).latents).sample + 1) / 2
    torch.testing.assert_close(backbone.decode(backbone.encode(images), images), expected)


def test_an_autoencoder_that_does_not_fit_is_refused(make_flow, stable_diffusion, tmp_path):
    for folder, message in (
        (save_tiny_autoencoder(tmp_path / "wide", latent_channels=16), "16 channels"),
        (f"{stable_diffusion}/unet", "is a UNet2DConditionModel"),
        ("nowhere/at-all", "Cannot load the autoencoder"),
    ):
        with pytest.raises(InputError, match=message):
            make_flow(autoencoder=folder)
