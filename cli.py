"""Spillover's command line: `python cli.py --help`."""

import gc


def main() -> None:
    # The libraries make a million lasting objects. Collecting among them is a third of start-up.
    gc.disable()
    from spillover import commands

    gc.freeze()
    gc.enable()
    commands.main()


if __name__ == "__main__":
    main()
