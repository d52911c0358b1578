"""A table's finished work, filed under a hash of everything that it depends on."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

import spillover
from spillover.commands.flags import as_words
from spillover.commands.parts import Parts
from spillover.commands.runs import Evaluation, Fit, Predict, Run, Test
from spillover.digests import digest
from spillover.errors import Interrupted, require
from spillover.evaluation.shelf import Shelf
from spillover.files import read_json, write_json
from spillover.models.identity import Identity
from spillover.runs.folder import ANSWERS, CHECKPOINT
from spillover.runs.results import Outcome, StoredRun

Flags = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Score:
    """One victim's, behind one defence, on one adversarial set."""

    asr: float
    n: int
    white_box: bool
    own_vocabulary: bool
    successes: list[int]
    """For each image, over its targets."""
    attack: dict[str, Any]
    epsilon: int
    targets: list[int] | str | None
    size: list[int]
    gradients: float | None
    seconds: float | None
    notes: list[str]

    @classmethod
    def of(cls, run: StoredRun, outcome: Outcome) -> "Score":
        result, goals = outcome.result, len(outcome.successes) // outcome.result.n
        return cls(
            asr=result.asr,
            n=result.n,
            white_box=result.white_box,
            own_vocabulary=result.clean_accuracy is None,
            successes=[
                sum(outcome.successes[i * goals : (i + 1) * goals]) for i in range(result.n)
            ],
            attack=run.attack,
            epsilon=run.epsilon,
            targets=run.targets,
            size=run.data["size"],
            gradients=run.gradients,
            seconds=run.attack_seconds,
            notes=run.notes,
        )


class Store:
    def __init__(self, parts: Parts, folder: Path) -> None:
        self.parts, self.folder = parts, folder
        self.shelf = Shelf(folder / ANSWERS)

    def parsed(self, kind: type[Run], flags: Flags) -> Any:
        return kind(self.parts, as_words(flags), self.shelf)

    def launch(self, kind: type[Run], flags: Flags) -> None:
        run = self.parsed(kind, flags)
        if run.trainer.world_size == 1:
            run.execute()
        else:  # DDP starts its processes by repeating the command, which must not be the table.
            _run_apart([run.command, *as_words(flags)])

    def model_key(self, identity: Identity) -> str:
        """Identities are compared within rounding, so each is filed under the first that it
        matched."""
        for path in sorted((self.folder / "models").glob(f"{identity.contents}-*.json")):
            if (stored := read_json(path)) and identity.is_unchanged(Identity.from_json(stored)):
                return path.stem
        key = f"{identity.contents}-{digest([asdict(one) for one in identity.responses])}"
        write_json(self.folder / "models" / f"{key}.json", asdict(identity))
        return key

    def trained(self, flags: Flags) -> Path:
        """The checkpoint of this training run, which is started or resumed if need be."""
        run: Fit = self.parsed(Fit, flags)
        backbone = run.settings["model"]["init_args"].get("backbone")
        with self._claim(
            "weights", run, [run.schedule(), backbone, run.trainer.precision]
        ) as folder:
            earlier = folder.with_name(run.described_as_format_1().table_key())
            if (earlier / CHECKPOINT).is_file() and not folder.exists():
                earlier.rename(folder)
            self.launch(Fit, flags | {"output": str(folder)})
        return folder / CHECKPOINT

    @contextmanager
    def adversarial_set(self, flags: Flags) -> Iterator["AdversarialSet"]:
        run: Evaluation = self.parsed(Predict, flags)
        trial = [
            run.settings["trainer"][name]
            for name in ("fast_dev_run", "limit_test_batches", "limit_predict_batches")
        ]
        with self._claim("sets", run, [trial]) as folder:
            yield AdversarialSet(self, folder, flags, is_trial=any(trial))

    @contextmanager
    def _claim(self, kind: str, run: Run, more: list[object]) -> Iterator[Path]:
        """Another table that needs the same folder waits for this one."""
        surrogates = list(map(self.model_key, run.signature.models["surrogate"]))
        key = digest([run.signature.digests, surrogates, more])
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / kind / f".{key}.lock"):
            yield self.folder / kind / key


class AdversarialSet:
    """One row's images, with their scores by victim, defence and input."""

    def __init__(self, store: Store, folder: Path, flags: Flags, is_trial: bool) -> None:
        self.store, self.folder, self.flags, self.is_trial = store, folder, flags, is_trial
        self.path = folder / "cells.json"
        self.scores = {key: Score(**fields) for key, fields in (read_json(self.path) or {}).items()}

    @staticmethod
    def key(victim: str, defense: str | None, shown: str) -> str:
        return f"{victim}|{defense}|{shown}"

    def score(
        self, victims: Mapping[str, Any], defenses: Mapping[str, Any], shown: str, save: bool
    ) -> None:
        """Add the scores of these specifications, which are given by their keys."""
        scoring: Flags = {
            "model.victims": list(victims.values()),
            "model.defenses": list(defenses.values()),
        }
        if shown != "adversarial":  # Neither of these is saved, and one pass gives both.
            scoring["model.inputs"] = ["perturbation", "unclipped"]
        elif save and not self.is_trial:
            scoring["data.adversarial"] = str(self.folder / "adversarial")
            self.store.launch(Predict, self.flags | {"output": scoring["data.adversarial"]})
        output = (
            self.folder
            / f"scores-{digest([list(victims), list(defenses), shown == 'adversarial', save])}"
        )
        self.store.launch(Test, self.flags | scoring | {"output": str(output)})
        run, seats = StoredRun.read(output), [(v, d) for d in (None, *defenses) for v in victims]
        for place, outcome in enumerate(
            run.outcomes
        ):  # The victims vary fastest, and the inputs slowest.
            self.scores[self.key(*seats[place % len(seats)], outcome.result.input)] = Score.of(
                run, outcome
            )
        write_json(self.path, {key: asdict(score) for key, score in self.scores.items()})


def _run_apart(words: list[str]) -> None:
    home = Path(spillover.__file__).parents[1]
    path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(home))))
    command = [sys.executable, "-m", "spillover.cli", *words]
    # In a session of its own, so that each signal reaches it once, through this process.
    with subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": path}, start_new_session=True
    ) as process:
        try:
            process.wait()
        except Interrupted:
            process.send_signal(signal.SIGTERM)
            process.wait()
            raise
    if process.returncode in (128 + signal.SIGTERM, 128 + signal.SIGINT):
        raise Interrupted(process.returncode - 128)
    require(process.returncode == 0, f"The table's {words[0]} run failed.")
