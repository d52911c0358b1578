"""`audit`: how exposed one classifier is."""

import shlex
import sys
from collections.abc import Sequence

from lightning import Callback

from spillover.commands.flags import CONFIG_FLAGS, pairs
from spillover.commands.parts import Parts
from spillover.commands.runs import Evaluation
from spillover.errors import require
from spillover.evaluation.audit.findings import Falls, shortfalls
from spillover.runs.audits import read_setups

REQUIREMENT_MISSED = 3
"""The exit status."""

_OWN_FLAGS = ("epsilons", "defenses", "surrogates", "attacks", "allow_chance")


class AuditRun(Evaluation):
    command, stage = "audit", "test"
    rows = Falls

    def __init__(self, parts: Parts, words: Sequence[str]) -> None:
        given = list(pairs(words))
        require(
            any(flag in ("--model", "--model.victim", *CONFIG_FLAGS) for flag, _ in given),
            "Name the classifier to audit as --model MODEL.",
        )
        kept = [
            word for pair in given if pair[0] != "--output" for word in pair if word is not None
        ]
        self.repeating = shlex.join(["spillover", "audit", *kept])
        super().__init__(
            parts,
            [_in_full(flag) + ("" if value is None else f"={value}") for flag, value in given],
        )

    def writers(self) -> list[Callback]:
        return [self.parts.audit_writer(self.folder.path, self.settings, self.repeating)]

    def is_finished(self) -> bool:
        return read_setups(self.folder.path, len(self.data.evaluation())) is not None


def _in_full(flag: str) -> str:
    if flag == "--model":
        return "--model.victim"
    return f"--model.{flag[2:]}" if flag[2:].removesuffix("+") in _OWN_FLAGS else flag


def audit(parts: Parts, words: Sequence[str]) -> None:
    run = AuditRun(parts, words)
    required, epsilons = run.cli.config.require or {}, run.settings["model"]["epsilons"]
    for epsilon, least in required.items():
        require(
            epsilon in epsilons, f"--require names {epsilon} levels, which is not among --epsilons."
        )
        require(
            least == 0 or 1 <= least <= 100,
            f"--require takes accuracy in percent (50 means half), not {least:g}.",
        )
    require(not (required and run.is_trial), "--require cannot be judged on a trial's few batches.")
    run.execute()
    if run.trainer.is_global_zero and (
        missed := shortfalls(read_setups(run.folder.path) or [], required)
    ):
        print(*missed, sep="\n", file=sys.stderr)
        sys.exit(REQUIREMENT_MISSED)
