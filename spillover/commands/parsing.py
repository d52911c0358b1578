"""An argument parser whose errors are one line, and whose default lists can be added to."""

import re
from typing import Any, NoReturn

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from spillover.errors import InputError

_SCAFFOLDING = ("Does not validate", "Subtypes:", "Errors:", "Given value", "Problem with given")


class Parser(LightningArgumentParser):
    def get_defaults(self, *args: Any, **kwargs: Any) -> Namespace:
        """`--flag+ VALUE` adds to a list, but would drop a tuple."""
        defaults = super().get_defaults(*args, **kwargs)
        for key, value in list(defaults.items()):
            if isinstance(value, tuple):
                defaults[key] = list(value)
        return defaults

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # A nested parser, whose failure its parent handles.
            super().error(message, ex)
        lines = [line.strip(" -") for line in message.splitlines()]
        keys = dict.fromkeys(re.findall(r'Parser key "([^"]+)"', message))
        causes = [
            line
            for line in lines
            if line
            and not line.startswith(("Parser key", *_SCAFFOLDING))
            and "NoneType" not in line
        ]
        where = f"{'.'.join(keys)}: " if keys else ""
        raise InputError(f"{where}{causes[0] if causes else lines[0]} (see --help)")
