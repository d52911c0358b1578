"""The command line: `fit`, `test`, `predict`, `table`, `compare` and `explain`."""

import errno
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from spillover.commands.compare import compare
from spillover.commands.explain import explain
from spillover.commands.messages import silence_libraries
from spillover.commands.runs import SpilloverCLI
from spillover.commands.table import make_table
from spillover.errors import InputError

_OTHER_COMMANDS = {"table": make_table, "compare": compare, "explain": explain}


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
    except torch.OutOfMemoryError:
        sys.exit(
            "error: The GPU is out of memory. Lower --data.batch_size or "
            "--model.attack.chunk_size, or for Dual-Flow set --model.gradient_checkpointing true."
        )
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
