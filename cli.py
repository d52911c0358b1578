"""Spillover's command line: `python cli.py {fit,test,predict} --help`."""

from lightning_modules.command_line import main

if __name__ == "__main__":
    main()
