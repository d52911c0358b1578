"""The command line: `fit`, `test`, `predict` and `table`."""

import logging
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from lightning.pytorch.utilities import disable_possible_user_warnings

from lightning_modules.commands.runs import SpilloverCLI
from lightning_modules.commands.table import make_table
from spillover.errors import InputError


def _silence_libraries() -> None:
    """Hide advice that is meant for this program's authors rather than its users."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    for start in ("LightningCLI's args", "The `local_dir_use_symlinks`", r"`isinstance\(treespec"):
        warnings.filterwarnings("ignore", start)


def main(arguments: Sequence[str] | None = None) -> None:
    _silence_libraries()
    # Class paths may name modules in the working directory. Last, so that none shadows a library.
    sys.path.append(str(Path.cwd()))
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words[:1] == ["table"]:
            make_table(words[1:])
        else:
            SpilloverCLI(words).run()
    except (ValueError, OSError) as error:
        cause: BaseException | None = error
        # jsonargparse wraps what a constructor raises.
        while cause and not isinstance(cause, InputError | OSError):
            cause = cause.__cause__
        if cause is None:
            raise
        sys.exit(f"error: {cause}")
