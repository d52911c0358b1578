"""Spillover's command line: `python cli.py --help`."""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spillover.commands.help import print_help

if TYPE_CHECKING:
    from spillover.commands.parts import Parts


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if print_help(words):
        return
    # The libraries make a million lasting objects. Collecting among them is a third of start-up.
    gc.disable()
    from spillover.commands.dispatch import dispatch

    parts = lightning_parts()
    if arguments is None:
        gc.freeze()
    gc.enable()
    dispatch(parts, words)


def lightning_parts() -> "Parts":
    """The commands know the three Lightning folders and the presets only through this."""
    from spillover.commands.parts import Parts

    if TYPE_CHECKING:
        import callbacks
        import datamodules
        import lightning_modules
    else:  # The names that they have both here and when installed.
        from spillover import callbacks, datamodules, lightning_modules

    return Parts(
        presets=Path(__file__).with_name("configs"),
        base_module=lightning_modules.BenchmarkModule,
        attack_module=lightning_modules.MuMoDIGAttackModule,
        trained_modules=(lightning_modules.DualFlowModule, lightning_modules.GeneratorModule),
        audit_module=lightning_modules.AuditModule,
        data_module=datamodules.ImageDataModule,
        results_writer=callbacks.ResultsWriter,
        audit_writer=callbacks.AuditWriter,
        image_writer=callbacks.ImageWriter,
        journal_keeper=callbacks.JournalKeeper,
        checkpoints=callbacks.Checkpoints,
        monitor=callbacks.TrainingMonitor,
        pictures=callbacks.Pictures,
        progress_bar=callbacks.ProgressBar,
        safe_stop=callbacks.SafeStop,
    )


if __name__ == "__main__":
    main()
