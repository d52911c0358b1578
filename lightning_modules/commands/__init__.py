"""The command line: `fit`, `test`, `predict`, `table`, `compare` and `explain`."""

import errno
import logging
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from lightning.pytorch.utilities import disable_possible_user_warnings

from lightning_modules.commands.compare import compare
from lightning_modules.commands.explain import explain
from lightning_modules.commands.runs import SpilloverCLI
from lightning_modules.commands.table import make_table
from spillover.errors import InputError

_OTHER_COMMANDS = {"table": make_table, "compare": compare, "explain": explain}


def silence_libraries() -> None:
    """Hide advice that is meant for this program's authors rather than its users."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", module="PIL")  # Its size limit is above ours.
    for start in ("LightningCLI's args", "The `local_dir_use_symlinks`", r"`isinstance\(treespec"):
        warnings.filterwarnings("ignore", start)


def main(arguments: Sequence[str] | None = None) -> None:
    silence_libraries()
    # Class paths may name modules in the working directory. Last, so that none shadows a library.
    sys.path.append(str(Path.cwd()))
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words and words[0] in _OTHER_COMMANDS:
            _OTHER_COMMANDS[words[0]](words[1:])
        else:
            SpilloverCLI(words).run()
    except (ValueError, OSError) as error:
        cause: BaseException | None = error
        # jsonargparse wraps what a constructor raises.
        while cause and not isinstance(cause, InputError | OSError):
            cause = cause.__cause__
        if cause is None:
            raise
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            sys.exit(
                "error: The disk is full. Finished work is kept: free some space, then repeat the "
                "command with the same --output (and, for fit, its checkpoint as --ckpt_path)."
            )
        sys.exit(f"error: {cause}")
