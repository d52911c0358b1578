"""A run's settings: parsed by LightningCLI, and turned into a module, data and a Trainer."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from spillover.commands.flags import expand
from spillover.commands.parsing import Parser
from spillover.commands.parts import Parts, Settings
from spillover.draws import require_seed
from spillover.errors import explain_failure, require
from spillover.precision import has_native_bf16

_PRECISIONS = {
    "32-true": "32-true",
    "32": "32-true",
    "bf16-mixed": "bf16-mixed",
    "bf16": "bf16-mixed",
}


class RunCLI(LightningCLI):
    """Parses and builds. The Trainer comes later, from `make_trainer`, and nothing runs here."""

    def __init__(self, parts: Parts, command: str, words: Sequence[str]) -> None:
        self.parts, self.command = parts, command
        auditing = command == "audit"
        # As the parser's default, this module would pass its settings on to the others.
        default = [] if auditing else [f"--model={parts.attack_module.__name__}"]
        with explain_failure("The settings cannot be used"):
            super().__init__(
                parts.audit_module if auditing else parts.base_module,
                parts.data_module,
                subclass_mode_model=not auditing,
                args=expand(parts, [*default, *words]),
                parser_kwargs={"prog": f"spillover {command}"},
                parser_class=Parser,
                seed_everything_default=0,
                trainer_defaults={"enable_model_summary": False, "num_sanity_val_steps": 0},
                save_config_callback=None,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
                run=False,
            )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--output", type=str | None, help="The run folder; by default a new one under runs/."
        )
        parser.add_argument(
            "--ckpt_path", type=str | None, help="Weights to score, or a checkpoint to resume."
        )
        parser.add_argument(
            "--checkpoint_every", type=int, default=600, help="Optimiser updates between saves."
        )
        if self.command == "audit":
            parser.add_argument(
                "--require", type=dict[int, float] | None, help="The least worst case, by budget."
            )
        parser.link_arguments(
            "seed_everything",
            "model.seed" if self.command == "audit" else "model.init_args.seed",
            _seed,
        )
        parser.link_arguments("seed_everything", "data.seed", _seed)

    def before_instantiate_classes(self) -> None:
        trainer = self.config.trainer
        precision = str(trainer.precision or _default_precision(trainer.accelerator))
        require(
            precision in _PRECISIONS, f"precision must be 32-true or bf16-mixed, not {precision}."
        )
        trainer.precision = _PRECISIONS[precision]
        require(
            trainer.default_root_dir is None,
            "The run's folder is --output, not trainer.default_root_dir.",
        )
        require(
            not trainer.overfit_batches,
            "trainer.overfit_batches is not supported; use --data.limit.",
        )

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        """Not yet: its callbacks need the settings, and its folder may not be this
        command's to use."""

    def settings(self) -> Settings:
        """Without its folder and checkpoint, a saved config serves any later command as it is."""
        settings = yaml.safe_load(self.parser.dump(self.config, skip_none=False))
        if "class_path" in settings["model"]:
            settings["model"]["class_path"] = self.parts.stored(settings["model"]["class_path"])
        return settings | {"output": None, "ckpt_path": None}

    def make_trainer(self, folder: Path, own: list[Callback]) -> Trainer:
        given = self.config_init.trainer
        callbacks = [*_as_list(given.callbacks), *own]
        if given.enable_progress_bar is not False and not any(
            isinstance(c, ProgressBar) for c in callbacks
        ):
            callbacks.insert(0, self.parts.progress_bar())
        logger = given.logger
        if logger in (None, True):
            logger = TensorBoardLogger(folder, name="", version="", default_hp_metric=False)
        plugins, tasks = _as_list(given.plugins), int(os.environ.get("SLURM_NTASKS", 0))
        on_slurm = (
            SLURMEnvironment.detect() and not plugins and "TORCHELASTIC_RUN_ID" not in os.environ
        )
        if on_slurm:
            # A job of one task starts its own processes. A requeued one continues by its --output.
            plugins = [
                LightningEnvironment() if tasks == 1 else SLURMEnvironment(auto_requeue=False)
            ]
        with explain_failure("The trainer's settings cannot be used"):
            trainer = super().instantiate_trainer(
                default_root_dir=folder,
                callbacks=callbacks,
                logger=logger,
                plugins=plugins or None,
                enable_checkpointing=any(isinstance(c, Checkpoint) for c in callbacks),
            )
        wanted = trainer.num_devices * trainer.num_nodes
        require(
            not on_slurm or tasks in (wanted, 1 if trainer.num_nodes == 1 else wanted),
            f"The job has {tasks} SLURM task(s), and the trainer {wanted} process(es). Ask for a "
            f"task for each device, or on one machine for a single task.",
        )
        return trainer


def _seed(given: bool | int) -> int:
    require(given is not True, "seed_everything must be a number, so that the run can be repeated.")
    require_seed(int(given))
    return int(given)


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def _default_precision(accelerator: object) -> str:
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        device = "cuda"
    elif accelerator == "cpu" or not torch.accelerator.is_available():
        device = "cpu"
    else:
        return "32-true"
    return "bf16-mixed" if has_native_bf16(torch.device(device)) else "32-true"
