"""The error that the command line shows without a traceback."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """A setting, file or model that the user supplied cannot be used."""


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
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{what}: {cause}") from error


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
