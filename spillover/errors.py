"""The errors that the command line shows without a traceback."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """A setting, file or model that the user supplied cannot be used."""


class Interrupted(BaseException):
    """A signal stopped the run: between two batches and in every process, if `at_safe_point`."""

    def __init__(self, signal_number: int, at_safe_point: bool = False) -> None:
        super().__init__(signal_number)
        self.signal_number, self.at_safe_point = signal_number, at_safe_point


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


@contextmanager
def explain_failure(what: str) -> Iterator[None]:
    """Report whatever a library's loader raises as `what: its first line`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        root: BaseException = error
        while type(root) is ValueError and root.__cause__ and "\n" in str(root):
            root = root.__cause__  # jsonargparse wraps what a constructor raises.
        if isinstance(root, InputError):
            raise root from None
        cause = str(root).strip().partition("\n")[0] or type(root).__name__
        raise InputError(f"{what}: {cause}") from error


def is_out_of_memory(error: BaseException) -> bool:
    """torch reports a CPU's lack of memory as a plain RuntimeError."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    )


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence to append to the error about a misspelt name, or nothing."""
    return "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known, n=1))


def look_up(name: str, known: Mapping[str, T], kind: str) -> T:
    require(
        name in known,
        f"Unknown {kind} {name!r}.{suggestion(name, list(known))} Choose from: {', '.join(known)}.",
    )
    return known[name]


def first_few(names: Sequence[object], shown: int = 5) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + rest


def require_count(name: str, value: int, most: int, least: int = 1) -> None:
    require(least <= value <= most, f"{name} must be from {least} to {most:,}, not {value}.")


def printable(text: str) -> str:
    """The user's text on one line, without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
