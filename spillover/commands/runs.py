"""`fit`, `test` and `predict`: LightningCLI with presets and run folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger

from callbacks import (
    Checkpoints,
    ImageWriter,
    Pictures,
    ResultsWriter,
    RunFolder,
    TrainingMonitor,
    results,
)
from callbacks.run_folder import SIGNATURE, new_folder, require_same_run
from datamodules import ImageDataModule
from lightning_modules.benchmark import BenchmarkModule
from spillover.commands.parsing import Parser
from spillover.commands.presets import expand_arguments
from spillover.commands.signature import generation_parts, scoring_parts
from spillover.errors import require
from spillover.precision import has_native_bf16
from spillover.runs import manifest

_PRECISIONS = ("32-true", "bf16-mixed", "32", "bf16")  # With Lightning's short forms.
_LAST_WRITTEN = {"test": results.FILE_NAME, "predict": manifest.FILE_NAME}


class SpilloverCLI(LightningCLI):
    """Train and benchmark transferable adversarial attacks on image classifiers.

    The other commands are table, compare and explain; each has its own --help.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        if arguments and arguments[0] in self.subcommands():
            # As the parser's default, it would pass its surrogate and victims to other modules.
            command, *flags = arguments
            arguments = [command, "--model=lightning_modules.MuMoDIGAttackModule", *flags]
        super().__init__(
            BenchmarkModule,
            ImageDataModule,
            subclass_mode_model=True,
            args=expand_arguments(arguments),
            parser_kwargs={"description": type(self).__doc__},
            parser_class=Parser,
            seed_everything_default=0,
            trainer_defaults={"enable_model_summary": False, "num_sanity_val_steps": 0},
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        fixed = {"model", "dataloaders", "train_dataloaders", "val_dataloaders", "datamodule"}
        fixed |= {"weights_only", "verbose", "return_predictions"}
        return dict.fromkeys(("fit", "test", "predict"), fixed)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--output", type=str | None, help="The run folder; by default a new one under runs/."
        )
        parser.add_argument(
            "--extends", type=str | None, help="In a config file: a config to apply before it."
        )
        parser.add_argument(
            "--checkpoint_every", type=int, default=600, help="Optimiser updates between saves."
        )

    def _parse_ckpt_path(self) -> None:
        """Take no settings from a checkpoint: they would override flags, and can import code."""

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        config, given = self.config[self.subcommand], self.config_init[self.subcommand].trainer
        config.trainer.precision = given.precision or _default_precision(given.accelerator)
        require(
            str(config.trainer.precision) in _PRECISIONS,
            f"precision must be 32-true or bf16-mixed, not {config.trainer.precision}.",
        )
        self.folder = folder = self._run_folder(config.output, config.ckpt_path)
        # Without its folder and checkpoint, the saved config serves any later command as it is.
        dump = self._parser(self.subcommand).dump(config, skip_none=False)
        settings = yaml.safe_load(dump) | {"output": None, "extends": None, "ckpt_path": None}
        self.settings = settings | {"ckpt_path": config.ckpt_path and str(config.ckpt_path)}

        callbacks = given.callbacks if isinstance(given.callbacks, list) else [given.callbacks]
        self.run_folder = RunFolder(settings)
        callbacks = [self.run_folder, *filter(None, callbacks), *self._stage_callbacks()]
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if given.enable_progress_bar is not False and not has_bar:
            callbacks.append(TQDMProgressBar())
        logger = given.logger
        if logger in (None, True):
            logger = TensorBoardLogger(folder, name="", version="", default_hp_metric=False)
        return super().instantiate_trainer(
            default_root_dir=folder,
            precision=config.trainer.precision,
            callbacks=callbacks,
            logger=logger,
            enable_checkpointing=any(isinstance(c, Checkpoint) for c in callbacks),
        )

    def _stage_callbacks(self) -> list[Callback]:
        config = self.config[self.subcommand]
        if self.subcommand == "predict":
            return [ImageWriter()]
        if self.subcommand == "test":
            return [ResultsWriter(self.settings), Pictures()]
        saving = config.trainer.enable_checkpointing is not False
        return [TrainingMonitor(), Pictures(), *[Checkpoints(config.checkpoint_every)] * saving]

    def _run_folder(self, output: str | None, checkpoint: str | None) -> Path:
        """A new folder, or one whose run this command may be continuing."""
        hint = ""
        if output is not None:
            folder = Path(output).expanduser()
            last = folder / Checkpoints.LAST
            if self.subcommand != "fit" and (folder / SIGNATURE).is_file():
                return folder
            if self.subcommand == "fit" and last.is_file():
                if checkpoint and Path(checkpoint).resolve() == last.resolve():
                    return folder
                hint = f" Or resume with --ckpt_path {last}."
        return new_folder(output, str(self.subcommand), hint)

    def _run_subcommand(self, subcommand: str) -> None:
        """Construction only parses, so that a table can look at a run before it starts it."""

    def prepare(self) -> None:
        """Meet every mistake here, before a file is written or another process is started."""
        self.model.accept(self.subcommand, self.settings["ckpt_path"])
        self.model.trainer, self.trainer.datamodule = self.trainer, self.datamodule  # type: ignore[attr-defined]
        self.datamodule.setup(self.subcommand)
        self.model.setup(self.subcommand)

    def generation_parts(self) -> dict[str, str]:
        stage, processes = str(self.subcommand), self.trainer.world_size
        return generation_parts(stage, self.settings, self.model, self.datamodule, processes)

    def run(self) -> None:
        self.prepare()
        stage = str(self.subcommand)
        if stage != "fit":
            signature = self.generation_parts() | scoring_parts(stage, self.settings, self.model)
            require_same_run(self.folder, signature)
            self.run_folder.signature = signature
            if (self.folder / _LAST_WRITTEN[stage]).exists():
                print(f"{self.folder} already holds this run, finished.")
                return
        options: dict[str, dict[str, Any]] = {
            "fit": {"ckpt_path": self.settings["ckpt_path"], "weights_only": True},
            "test": {"verbose": False},
            "predict": {"return_predictions": False},
        }
        getattr(self.trainer, stage)(self.model, datamodule=self.datamodule, **options[stage])


def _default_precision(accelerator: object) -> str:
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        device = "cuda"
    elif accelerator == "cpu" or not torch.accelerator.is_available():
        device = "cpu"
    else:
        return "32-true"
    return "bf16-mixed" if has_native_bf16(torch.device(device)) else "32-true"
