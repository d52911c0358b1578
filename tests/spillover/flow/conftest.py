import pytest
import torch

from spillover.flow import DualFlow, Recipe


@pytest.fixture
def make_flow(stable_diffusion):
    def make(backbone=stable_diffusion, trained=False, **settings):
        """`trained` gives the adapter random weights, where a fresh one changes nothing."""
        torch.manual_seed(0)
        flow = DualFlow(Recipe({1: "cat", 7: "dog"}, backbone, **{"steps": 5} | settings))
        for parameter in flow.backbone.trained_parameters().values() if trained else ():
            parameter.data.normal_(std=0.1)
        return flow

    return make
