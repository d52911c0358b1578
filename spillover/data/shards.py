"""Each process's share of the images, and the workers that decode them."""

import math
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator

from torch.utils.data import DistributedSampler


class EvaluationShard(DistributedSampler[int]):
    """Rounds of one batch for each process, without the rounds that are already done.

    Lightning leaves a `DistributedSampler` alone, and would shard any other a second time. Padding
    gives every process as many batches, even with one image; duplicates are dropped later.
    """

    def __init__(
        self, count: int, *, batch_size: int, processes: int, rank: int, done: Collection[int]
    ) -> None:
        step = batch_size * processes
        rounds = [range(start, min(start + step, count)) for start in range(0, count, step)]
        waiting = [one for one in rounds if not all(image in done for image in one)] or rounds[-1:]
        images = [image for one in waiting for image in one]
        self.images = (images + images[-1:] * (-len(images) % processes))[rank::processes]
        super().__init__(self.images, 1, 0)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return iter(self.images)


class TrainingShard(DistributedSampler[int]):
    """This process's places in the stream's next epoch of whole batches, from where training is."""

    def __init__(
        self, count: int, *, total: int, processes: int, rank: int, start: Callable[[], int]
    ) -> None:
        self.offsets, self.total, self.start = range(rank, total, processes), total, start
        self.batches = math.ceil(count / total)
        super().__init__(range(self.batches * len(self.offsets)), 1, 0)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        start = self.start()
        for batch in range(self.batches):
            yield from (start + batch * self.total + offset for offset in self.offsets)


def outlive_signals(worker: int) -> None:
    """A terminal or a scheduler signals every process of a job. The workers must go on decoding
    until training has saved, so they stop only when their own parent says."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):  # Linux has it.
        return
    parent = os.getppid()

    def wait_for_parent() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait_for_parent, daemon=True).start()
