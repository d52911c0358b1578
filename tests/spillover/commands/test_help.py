import subprocess
import sys

import pytest

from cli import lightning_parts
from spillover.commands import audit, compare, dispatch, explain, runs, table_spec
from spillover.commands.help import PAGES
from tests.commands import REPOSITORY, run

PLACEHOLDERS = {
    "N": "8",
    "X": "0.1",
    "NAME": "mumodig",
    "MODEL": "resnet18",
    "FILE": "f",
    "DIR": "d",
}
PARSERS = {"compare": compare, "explain": explain, "table": table_spec}


def settings(command, words):
    """Every setting by its flag, as the real parser reads them."""
    if command in PARSERS:
        own = [
            word
            for word in words
            if not word.startswith(("--config", "--data.root=d") if command == "table" else "?")
        ]
        return (
            PARSERS[command]
            .make_parser()
            .parse_args(["run"] * (command == "compare") + own)
            .as_flat()
            .__dict__
        )
    start = {"audit": ["--model=m"], "fit": ["--model=GeneratorModule"]}.get(command, [])
    kind = {"audit": audit.AuditRun, "fit": runs.Fit, "test": runs.Test, "predict": runs.Predict}[
        command
    ]
    found = kind(lightning_parts(), [*start, *words]).settings
    model = found["model"].get("init_args", found["model"])
    return found | model | {f"model.{key}": value for key, value in model.items()}


def test_every_command_has_a_page():
    assert PAGES.keys() == dispatch.COMMANDS.keys()


@pytest.mark.parametrize("command", PAGES)
def test_every_flag_is_real_and_so_is_its_default(command):
    flags = PAGES[command].flags
    spelt = [flag.spelling.replace("'", "").split(" ", 1) for flag in flags]
    settings(
        command,
        [f"{name}={PLACEHOLDERS.get(value, value)}" for name, value in spelt if name != "--config"],
    )
    defaults = settings(command, [])
    for (name, _), flag in zip(spelt, flags, strict=True):
        assert flag.default is None or defaults[name[2:]] == flag.default


@pytest.mark.parametrize("command", PAGES)
def test_a_page_fits_a_screen(command, capsys):
    run(command, "--help")
    lines = capsys.readouterr().out.splitlines()
    assert 4 < len(lines) <= 40
    assert max(map(len, lines)) <= 100


def test_help_imports_no_library():
    code = "import sys, cli; cli.main(['test', '--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY, text=True)
    assert not {"torch", "numpy", "jsonargparse"} & set(loaded.split())
