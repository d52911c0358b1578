"""An argument parser whose errors are one line."""

import re
from typing import NoReturn

from lightning.pytorch.cli import LightningArgumentParser

from spillover.errors import InputError

_SCAFFOLDING = ("Does not validate", "Subtypes:", "Errors:", "Given value", "Problem with given")


class Parser(LightningArgumentParser):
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
