"""Running a command, and turning whatever stops it into one line."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException

from spillover.commands.audit import audit
from spillover.commands.compare import compare
from spillover.commands.explain import explain
from spillover.commands.messages import silence_libraries
from spillover.commands.parts import Parts
from spillover.commands.runs import fit, predict, test
from spillover.commands.table import make_table
from spillover.errors import InputError, Interrupted, is_out_of_memory, look_up, printable

COMMANDS: dict[str, Callable[[Parts, Sequence[str]], None]] = {
    "fit": fit,
    "test": test,
    "predict": predict,
    "audit": audit,
    "table": make_table,
    "compare": compare,
    "explain": explain,
}


def dispatch(parts: Parts, words: Sequence[str]) -> None:
    silence_libraries()
    # Class paths may name modules in the working directory. Last, so that none shadows a library.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        with _stopped_by_signals():
            look_up(words[0], COMMANDS, "command")(parts, words[1:])
    except Interrupted as stop:
        _exit_stopped(stop.signal_number, getattr(stop, "__notes__", []))
    except SIGTERMException as stop:
        _exit_stopped(signal.SIGTERM, getattr(stop, "__notes__", []))
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        sys.exit(f"error: {printable(message)}")


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """Outside the loops there is nothing to save, so a signal stops the command at once."""
    pid = os.getpid()

    def stop(number: int, frame: object) -> None:
        if os.getpid() == pid:  # Not in a loader's worker that has only just been forked.
            raise Interrupted(number)

    in_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, stop) for n in (signal.SIGTERM, signal.SIGINT) if in_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _exit_stopped(number: int, advice: Sequence[str]) -> NoReturn:
    if rank_zero_only.rank:  # type: ignore[attr-defined]
        sys.exit(0)  # Or Lightning would kill the first process, which speaks for them all.
    how = advice[-1] if advice else "Repeat the command to continue."
    print(f"\nStopped by {signal.Signals(number).name}. {printable(how)}", file=sys.stderr)
    sys.exit(128 + number)


def _explain(error: Exception) -> str | None:
    """None for a fault of the program's, which deserves its traceback."""
    cause: BaseException | None = error
    while cause:  # jsonargparse wraps what a constructor raises.
        if is_out_of_memory(cause):
            return (
                "Out of memory. Lower --data.batch_size, --data.size or --model.attack.chunk_size, "
                "or for Dual-Flow set --model.gradient_checkpointing true."
            )
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            how = getattr(error, "__notes__", ["Repeat the command to continue."])[-1]
            return f"The disk is full. Free some space. {how}"
        if isinstance(cause, InputError | OSError | MisconfigurationException):
            return " ".join(str(cause).split("\n"))
        cause = cause.__cause__
    return None
