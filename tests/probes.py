"""Classes that tests pass by class path: a user's own parts, and callbacks that watch or break."""

import os
import signal
from typing import ClassVar

import torch
from lightning import Callback

from spillover import Attack
from spillover.attacks.estimators import Views
from spillover.attacks.views import Colour


class SmallNetwork(torch.nn.Sequential):
    def __init__(self, classes):
        layers = [torch.nn.Conv2d(3, classes, 3), torch.nn.BatchNorm2d(classes)]
        super().__init__(*layers, torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten())


class RecordRank(Callback):
    """Saves what this process trained on and ended with, as `rank-N.pt`."""

    def on_train_start(self, trainer, module):
        self.images, self.text = [], []
        module.network.backbone.unet.register_forward_pre_hook(self.note_text)

    def note_text(self, unet, inputs):
        if torch.is_grad_enabled():
            self.text += inputs[2].sum((1, 2)).tolist()

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.images += batch.clean.sum((1, 2, 3)).tolist()

    def on_train_end(self, trainer, module):
        seen = {
            "images": self.images,
            "text": self.text,
            "weights": module.trained_weights().weights,
        }
        torch.save(seen, f"rank-{trainer.global_rank}.pt")


class KillAt(Callback):
    def __init__(self, update: int):
        self.update = update

    def on_before_optimizer_step(self, trainer, module, optimizer):
        if trainer.global_step + 1 == self.update:
            os.kill(os.getpid(), signal.SIGKILL)


class KillAtBatch(Callback):
    def __init__(self, batch: int):
        self.batch = batch

    def on_test_batch_start(self, trainer, module, batch, batch_idx, dataloader_idx=0):
        if batch_idx == self.batch:
            os.kill(os.getpid(), signal.SIGKILL)

    on_predict_batch_start = on_test_batch_start


class NanAt(Callback):
    def __init__(self, update: int):
        self.update = update

    def on_train_start(self, trainer, module):
        module.network.backbone.unet.conv_out.register_forward_hook(
            lambda _, __, output: (
                output * torch.nan if trainer.global_step + 1 == self.update else output
            )
        )


class Tinted(Attack):
    def __init__(self, model, copies: int = 20, **loop):
        super().__init__(model, Views(Colour(), copies), **loop)


class Variant(SmallNetwork):
    """Equal parameters for every argument, and another function for each."""

    def __init__(self, shift: float = 0.0, squashed: bool = False, bits: int = 0):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            super().__init__(10)
        self[1].running_mean[:5] = shift
        self.squashed, self.bits = squashed, bits

    def forward(self, images):
        logits = super().forward((images * self.bits).round() / self.bits if self.bits else images)
        return (8 * logits).sin() if self.squashed else logits


class Gain(torch.nn.Module):
    """A defence with weights."""

    def __init__(self, weights: str):
        super().__init__()
        self.register_buffer("gain", torch.load(weights))

    def forward(self, images):
        return self.gain * images


class SignalAt(Callback):
    """Sends a signal as a batch starts: to one process, or as a scheduler does to its whole
    group."""

    def __init__(self, batch: int, name: str = "SIGTERM", rank: int = 0, group: bool = False):
        self.batch, self.number, self.rank, self.group = batch, signal.Signals[name], rank, group

    def on_train_batch_start(self, trainer, module, batch, batch_idx, dataloader_idx=0):
        if (batch_idx, trainer.global_rank) == (self.batch, self.rank):
            os.kill(0 if self.group else os.getpid(), self.number)

    on_test_batch_start = on_predict_batch_start = on_train_batch_start


class RecordDtype(Callback):
    seen: ClassVar[set] = set()

    def on_test_start(self, trainer, module):
        self.seen.clear()
        self.hook = torch.nn.modules.module.register_module_forward_hook(self.note)

    def note(self, layer, inputs, output):
        if isinstance(layer, torch.nn.Linear):
            self.seen.add((output.requires_grad, output.dtype))

    def on_test_end(self, trainer, module):
        self.hook.remove()
