"""Classes that tests pass by class path: a user's own parts, and callbacks that watch or break."""

import os
import signal

import torch
from lightning import Callback


class SmallNetwork(torch.nn.Sequential):
    def __init__(self, classes):
        layers = [torch.nn.Conv2d(3, classes, 3), torch.nn.BatchNorm2d(classes)]
        super().__init__(*layers, torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten())


class RecordRank(Callback):
    """Saves what this process trained on and ended with, as `rank-N.pt`."""

    def on_train_start(self, trainer, module):
        self.images, self.text = [], []
        module.flow.backbone.unet.register_forward_pre_hook(self.note_text)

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
        module.flow.backbone.unet.conv_out.register_forward_hook(
            lambda _, __, output: (
                output * torch.nan if trainer.global_step + 1 == self.update else output
            )
        )
