"""`fit`, `test` and `predict`: the same command with the same folder starts, continues or
is done."""

import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from lightning import Callback

from spillover.commands.parts import Parts
from spillover.commands.settings import RunCLI
from spillover.errors import printable, require
from spillover.evaluation.panel import by_label
from spillover.evaluation.records import Attempts, Records, Rows
from spillover.evaluation.shelf import Shelf
from spillover.runs import format1
from spillover.runs.folder import ANSWERS, CHECKPOINT, RunFolder, folder_for
from spillover.runs.images import holds_all_images
from spillover.runs.journal import Journal
from spillover.runs.results import holds_all_results
from spillover.runs.roles import Benchmarker, Consumer, Supplier, Trainee, in_role
from spillover.runs.signature import Signature
from spillover.runs.training_state import TrainingState
from spillover.trained import TrainedWeights

_LENGTHS = ("max_steps", "max_epochs", "max_time", "limit_train_batches", "fast_dev_run")
_OPTIMIZER = ("learning_rate", "weight_decay", "max_gradient_norm")


class Run(ABC):
    """Construction only parses, so that a table can look at a run before it starts it."""

    command: ClassVar[str]
    stage: ClassVar[str]
    """Lightning's name for its loop."""

    def __init__(self, parts: Parts, words: Sequence[str], shelf: Shelf | None = None) -> None:
        self.parts, self.words = parts, list(words)
        self.cli = cli = RunCLI(parts, self.command, words)
        self.folder = RunFolder(folder_for(cli.config.output, self.command))
        self.checkpoint: str | None = cli.config.ckpt_path
        self.settings = cli.settings()
        self.trainer = cli.make_trainer(self.folder.path, [*self.callbacks(), parts.safe_stop()])
        self.module, self.data = in_role(cli.model, Consumer), in_role(cli.datamodule, Supplier)
        self.module.use(shelf or Shelf(self.folder.path / ANSWERS, self.trainer.world_size))
        # As the Trainer will, so that every mistake is met before a file is written or a
        # process started.
        self.trainer.strategy.connect(cli.model)
        cli.model.trainer = cli.datamodule.trainer = self.trainer
        self.trainer.datamodule = cli.datamodule  # type: ignore[attr-defined]

    @abstractmethod
    def callbacks(self) -> list[Callback]: ...

    @abstractmethod
    def is_finished(self) -> bool: ...

    @abstractmethod
    def loop(self) -> None: ...

    def take_weights(self) -> None:
        if self.checkpoint:
            self.trainee().start_from(self.checkpoint, resuming=False)

    def trainee(self) -> Trainee:
        require(
            isinstance(self.module, Trainee),
            "An iterative attack has no weights to train or load. For Dual-Flow, "
            "pass --config dualflow.yaml or --config dualflow-cpu.yaml.",
        )
        return in_role(self.module, Trainee)

    @cached_property
    def signature(self) -> Signature:
        """It loads the data and the classifiers, but builds no attack."""
        self.take_weights()
        self.cli.datamodule.setup(self.stage)
        self.module.load_models(self.stage)
        return self.module.signature(self.stage)

    def prepare(self) -> None:
        """Build and check all the rest."""
        _ = self.signature
        self.cli.model.setup(self.stage)
        if isinstance(self.module, Benchmarker):
            self.module.benchmark()

    def execute(self) -> None:
        self.folder.require_usable()
        with self._advising(), ExitStack() as held:
            leading = self.trainer.is_global_zero
            if leading and self.folder.path.exists():
                held.enter_context(lock := self.folder.locked())
            else:
                lock = None
            self.take_weights()
            self.cli.datamodule.setup(self.stage)
            self.say(self.found())
            self.folder.require_same_run(self.signature, self._differences_from_format_1)
            if self.is_finished():
                self.say(f"{self.folder.path} already holds this run, finished.")
                return
            self.prepare()
            if leading and not lock:  # Another command may have come and gone meanwhile.
                held.enter_context(self.folder.locked())
                self.folder.require_same_run(self.signature, self._differences_from_format_1)
            if leading:
                self.folder.begin(self.signature, self.settings)
            if self.cli.config.output is None and self.trainer.world_size > 1:
                sys.argv.append(f"--output={self.folder.path}")  # DDP repeats the command.
            self.loop()

    def found(self) -> str:
        return self.data.evaluation().listing.summary()

    def say(self, line: str) -> None:
        if self.trainer.is_global_zero:
            print(printable(line), flush=True)

    def described_as_format_1(self) -> format1.Description:
        module = in_role(self.module, Benchmarker)
        cast, images = module.load_models(self.stage), self.data.evaluation()
        given = self.settings["model"]["init_args"]
        return format1.Description(
            command=self.command,
            settings=self.settings | {"ckpt_path": self.checkpoint},
            attack=module.attack_settings(),
            listing=images.listing,
            task=cast.task,
            surrogate=cast.surrogate,
            victims=cast.victims,
            defenses=by_label(given["defenses"]),
            files=[path for group in images.files.paths for path in group]
            if images.files
            else None,
            batch=self.data.images_in_a_batch(),
        )

    def _differences_from_format_1(self, stored: Mapping[str, Any]) -> list[str]:
        if self.command == "audit" or bool(stored) == (self.command == "fit"):
            return ["command"]
        return self.described_as_format_1().differences(stored, self.folder.stored_settings())

    @contextmanager
    def _advising(self) -> Iterator[None]:
        """Whatever stops the run carries the way to continue it."""
        try:
            yield
        except BaseException as stop:
            flag = (
                ""
                if self.cli.config.output
                else f" with --output {shlex.quote(str(self.folder.path))}"
            )
            if self.folder.path.exists():
                stop.add_note(f"Finished work is kept. To continue, repeat the command{flag}.")
            raise


class Evaluation(Run, ABC):
    rows: ClassVar[type[Rows]]

    @abstractmethod
    def writers(self) -> list[Callback]: ...

    @property
    def is_trial(self) -> bool:
        """A trial neither reads the journal nor keeps one."""
        trainer = self.settings["trainer"]
        limit = trainer[f"limit_{self.stage}_batches"]
        return bool(trainer["fast_dev_run"]) or not (
            limit is None or (limit == 1 and isinstance(limit, float))
        )

    def callbacks(self) -> list[Callback]:
        return self.writers() + (
            [] if self.is_trial else [self.parts.journal_keeper(self.folder.path)]
        )

    def loop(self) -> None:
        if not self.is_trial:
            kept = Journal(self.folder.path).read(self.rows)
            self.module.continue_from(kept)
            self.data.skip({image for rows in kept for image in rows.image.tolist()})
        if self.stage == "test":
            self.trainer.test(self.cli.model, datamodule=self.cli.datamodule, verbose=False)
        else:
            self.trainer.predict(
                self.cli.model, datamodule=self.cli.datamodule, return_predictions=False
            )


class Test(Evaluation):
    command = stage = "test"
    rows = Records

    def writers(self) -> list[Callback]:
        settings = self.settings | {"ckpt_path": self.checkpoint}
        return [self.parts.results_writer(self.folder.path, settings), self.parts.pictures()]

    def is_finished(self) -> bool:
        return holds_all_results(self.folder.path, len(self.data.evaluation()))


class Predict(Evaluation):
    command = stage = "predict"
    rows = Attempts

    def writers(self) -> list[Callback]:
        return [self.parts.image_writer(self.folder.path)]

    def is_finished(self) -> bool:
        return holds_all_images(self.folder.path, len(self.data.evaluation()))


class Fit(Run):
    command = stage = "fit"

    def callbacks(self) -> list[Callback]:
        self._stored_run: dict[str, Any] = {"schedule": self.schedule()}
        folder, callbacks = (
            self.folder.path,
            [self.parts.monitor(self.folder.path), self.parts.pictures()],
        )
        if self.cli.config.trainer.enable_checkpointing is not False:
            callbacks.append(
                self.parts.checkpoints(folder, self.cli.config.checkpoint_every, self._stored_run)
            )
        return callbacks

    def schedule(self) -> dict[str, Any]:
        """What may change when a run resumes."""
        trainer, model = self.settings["trainer"], self.settings["model"]["init_args"]
        return {
            "length": [trainer[name] for name in _LENGTHS],
            "optimizer": [model.get(name) for name in _OPTIMIZER],
        }

    @cached_property
    def resumed(self) -> Path | None:
        """The folder's own checkpoint comes first, so that one command serves every time."""
        own = self.folder.path / CHECKPOINT
        return own if own.is_file() else Path(self.checkpoint) if self.checkpoint else None

    def take_weights(self) -> None:
        trainee = self.trainee()
        if self.resumed:
            trainee.start_from(self.resumed, resuming=True)

    def found(self) -> str:
        summary, held = self.data.training().summary(), len(self.data.evaluation())
        return f"{summary} Another {held:,} are for validation." if held else summary

    def is_finished(self) -> bool:
        processes, batch = self.trainer.world_size, self.data.images_in_a_batch()
        require(
            batch >= processes,
            f"{processes} processes cannot share a batch of {batch}. Pass --data.batch_size 1.",
        )
        if self.resumed is None:
            return False
        self.prepare()  # Whether the weights fit comes before whether they are done.
        state, trainee = TrainingState.read(self.resumed), self.trainee()
        state.require_same_run(self.signature)
        if state.signature is None and (
            stored := RunFolder(self.resumed.parent.parent).stored_settings()
        ):
            differing = self.described_as_format_1().differences({}, stored)
            require(
                not differing,
                f"{self.resumed} is of a run that differs in: {', '.join(differing)}.",
            )
        if not state.is_finished(
            self.schedule(), trainee.planned_updates(), trainee.updates_per_batch()
        ):
            return False
        require(
            self.resumed == self.folder.path / CHECKPOINT,
            f"{self.resumed} has had all its {state.updates:,} updates. "
            "Raise --trainer.max_steps to train on.",
        )
        if self.trainer.is_global_zero:  # A run of format 1 could be killed between its two files.
            recipe = trainee.trained_weights().recipe
            TrainedWeights.read(self.resumed, type(recipe)).write(
                self.folder.path / recipe.file_name
            )
        return True

    def described_as_format_1(self) -> format1.Description:
        return replace(super().described_as_format_1(), listing=self.data.training())

    def loop(self) -> None:
        self._stored_run["signature"] = self.signature.to_json()
        self.trainer.fit(
            self.cli.model,
            datamodule=self.cli.datamodule,
            ckpt_path=self.resumed,
            weights_only=True,
        )
        if self.cli.config.trainer.enable_checkpointing is not False:
            weights = self.folder.path / self.trainee().trained_weights().recipe.file_name
            config, weights_word = (
                shlex.quote(str(self.folder.path / "config.yaml")),
                shlex.quote(str(weights)),
            )
            self.say(
                f"Wrote {weights} and its checkpoint after {self.trainer.global_step:,} "
                "updates. Score it with: "
                f"spillover test --config {config} --ckpt_path {weights_word} --data.root DIR"
            )


def fit(parts: Parts, words: Sequence[str]) -> None:
    Fit(parts, words).execute()


def test(parts: Parts, words: Sequence[str]) -> None:
    Test(parts, words).execute()


def predict(parts: Parts, words: Sequence[str]) -> None:
    Predict(parts, words).execute()
