"""What the libraries may say to a user of the command line."""

import io
import logging
import sys
import warnings
from functools import cache

from lightning.pytorch.utilities import disable_possible_user_warnings

_HIDDEN_WARNINGS = (
    "LightningCLI's args",
    "The `local_dir_use_symlinks`",
    r"`isinstance\(treespec",
    "The `srun` command is available",
    "Experiment logs directory",
    "Total length of `list` across ranks",  # Training without validation.
)


def silence_libraries() -> None:
    """Hide advice that is meant for this program's authors rather than its users."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe's encoding may have no ε.
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    retries = logging.getLogger("huggingface_hub.utils._http")
    retries.setLevel(logging.WARNING)
    retries.addFilter(_mention_the_first_retry)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", module="PIL")  # Its size limit is above ours.
    for start in _HIDDEN_WARNINGS:
        warnings.filterwarnings("ignore", start)


def _mention_the_first_retry(record: logging.LogRecord) -> bool:
    if record.getMessage().startswith("Retrying"):
        _say_once("Hugging Face does not answer. Trying again for up to a minute; Ctrl-C stops.")
    return record.levelno >= logging.ERROR


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)
