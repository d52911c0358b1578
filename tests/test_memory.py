"""The tensors alive during a run must not grow with its steps, images or targets."""

import gc

import torch

from spillover import MuMoDIG
from spillover.critic import Critic
from spillover.data import adversarial
from spillover.flow import DualFlow, Recipe, Training
from spillover.models import Classifier
from tests.commands import run
from tests.stand_ins import numbered_draws, random_images, save_image

IMAGE_BYTES = 3 * 32 * 32


def live_bytes():
    gc.collect()
    tensors = (thing for thing in gc.get_objects() if type(thing) is torch.Tensor)
    return sum({t.data_ptr(): t.nbytes for t in tensors if t.device.type == "cpu"}.values())


def test_ten_times_the_steps(surrogate):
    def at_the_last_step(steps):
        attack, calls = MuMoDIG(surrogate, steps=steps, bf16=False), []
        attack.surrogate.register_forward_hook(
            lambda *_: calls.append(len(calls) >= steps - 1 and live_bytes())
        )
        attack(random_images(1), torch.tensor([0]))
        return calls[-1]

    # Views differ in what they hold, but one float image kept for each step would be 90.
    assert at_the_last_step(100) - at_the_last_step(10) < 10 * 4 * IMAGE_BYTES


def test_ten_times_the_images(flags, monkeypatch, tmp_path):
    for i, image in enumerate(random_images(200)):
        save_image(tmp_path / "many" / f"{i}.png", image)
    sizes = []
    monkeypatch.setattr(
        "spillover.reports.terminal.results_text", lambda _: sizes.append(live_bytes()) or ""
    )
    quick = ("--model.attack", "mim", "--model.attack.steps", "1", "--data.root", "many")
    for count in (20, 200):
        run("test", *flags, *quick, "--data.limit", count)
    assert sizes[1] - sizes[0] < 180 * IMAGE_BYTES / 10  # A record is some 100 bytes.


def test_a_thousand_targets_cost_training_only_their_text(stable_diffusion):
    def saved_for_backward(count):
        flow = DualFlow(Recipe({c: f"class {c}" for c in range(count)}, stable_diffusion, steps=1))
        surrogate, sizes = Classifier(torch.nn.Flatten()), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.nbytes), print):
            next(Training().steps(flow, Critic(surrogate), random_images(2), numbered_draws(2)))
        return sum(sizes)

    assert saved_for_backward(1000) == saved_for_backward(2) > 0


def test_targets_are_attacked_one_at_a_time(flags, imagenet_model_name, monkeypatch):
    sizes = []
    monkeypatch.setattr(
        MuMoDIG,
        "__call__",
        lambda self, images, labels, targets, epsilon: (
            sizes.append(len(sizes) % 999 == 0 and live_bytes()) or images + 0.1
        ),
    )
    models = ("--model.surrogate", imagenet_model_name, "--model.victims", [imagenet_model_name])
    run("test", *flags, *models, "--model.targets", "all", "--data.limit", "1")
    assert len(sizes) == 1000
    assert sizes[-1] - sizes[0] < 1000 * IMAGE_BYTES / 4


def test_saved_files_are_read_a_target_at_a_time(flags, monkeypatch):
    quick = ("--model.attack", "mim", "--model.attack.steps", "1", "--model.targets", "all")
    run("predict", *flags, *quick, "--data.limit", "2", "--output", "files")
    events, read, predict = [], adversarial.read_image, Classifier.predict
    monkeypatch.setattr(adversarial, "read_image", lambda *a: (events.append("r"), read(*a))[1])
    monkeypatch.setattr(Classifier, "predict", lambda *a: (events.append("p"), predict(*a))[1])
    run("test", *flags, "--data.limit", "2", "--data.adversarial", "files")
    assert (
        "".join(events) == "pp" + "rrpp" * 10
    )  # The clean images first; two images and two victims.
