"""Stopping at a safe point on SIGTERM or Ctrl-C."""

import os
import signal
import threading
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from spillover.errors import Interrupted

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class SafeStop(Callback):
    """Raises `Interrupted` in every process at the end of the same batch. A second Ctrl-C does so
    at once.

    List it last, so that the other callbacks have kept that batch. It replaces Lightning's
    handler, which exits with status 0 and broadcasts out of turn with DDP's own collectives.
    """

    def __init__(self) -> None:
        self.received = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.received = signal.SIGTERM if trainer.received_sigterm else 0
        self._pid = os.getpid()
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:  # Lightning puts the earlier handlers back at the end.
                signal.signal(number, self._note)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        received = torch.tensor(self.received, device=pl_module.device)
        if number := int(trainer.strategy.reduce(received, reduce_op="max")):
            raise Interrupted(number, at_safe_point=True)

    on_test_start = on_predict_start = on_train_start
    on_test_batch_end = on_predict_batch_end = on_train_batch_end

    def _note(self, number: int, frame: object) -> None:
        if os.getpid() != self._pid:  # A loader's worker that has only just been forked.
            return
        if self.received and number == signal.SIGINT:
            raise Interrupted(number)
        self.received = number
        os.write(2, b"\nStopping at the end of this batch.\n")
