"""How far a stored training run has come, and whether a command would only repeat it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from spillover.errors import first_few, require
from spillover.runs.signature import Signature
from spillover.trained import read_own_checkpoint

STATE_KEY = "spillover_run"


@dataclass(frozen=True)
class TrainingState:
    path: Path
    updates: int
    signature: Signature | None
    """Format 1 and plain Trainers store neither this nor `schedule`."""
    schedule: dict[str, Any] | None
    ended: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        checkpoint = read_own_checkpoint(path)
        run = checkpoint.get(STATE_KEY, {})
        signature = run.get("signature") and Signature.from_json(run["signature"])
        return cls(
            path, checkpoint["global_step"], signature, run.get("schedule"), run.get("ended", False)
        )

    def require_same_run(self, signature: Signature) -> None:
        differing = signature.differences(self.signature) if self.signature else []
        require(
            not differing,
            f"{self.path} is of a run that differs in: {first_few(differing)}. "
            f"To train on from its weights, pass it as --model.weights.",
        )

    def is_finished(self, schedule: dict[str, Any], planned: int | None, per_batch: int) -> bool:
        """`schedule` holds what may change on resuming: the run's `length` and its `optimizer`."""
        if self.ended and self.schedule == schedule:
            return True
        if planned is None or self.updates < planned:
            return False
        require(
            self.updates < planned + per_batch,
            f"{self.path} has had {self.updates:,} updates, "
            f"which is more than the {planned:,} asked for.",
        )
        require(
            self.schedule is None or self.schedule["optimizer"] == schedule["optimizer"],
            f"{self.path} has had all its updates, with other optimiser settings. Use another "
            f"--output, or raise --trainer.max_steps to train on with these.",
        )
        return True
