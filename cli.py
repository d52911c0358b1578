"""Spillover's command line: `python cli.py {fit,test,predict,table} --help`."""

from lightning_modules.commands import main

if __name__ == "__main__":
    main()
