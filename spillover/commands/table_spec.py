"""What a table is: its rows, its columns and the paper's figures."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from spillover.commands.parsing import Parser
from spillover.commands.presets import read_configs
from spillover.errors import explain_failure, require
from spillover.evaluation.metrics import Input

_RUN_FLAGS = ("--model.", "--data.", "--trainer.", "--fit.", "--seed_everything")


@dataclass
class Method:
    """
    Args:
        config: The preset of a method that is trained first.
        set: Flags for all its runs, without the dashes.
        sampling: Flags for after its training.
        input: What the victims are shown.
        start: The method whose trained weights it fine-tunes.
        per_target: Train one network for each target, and average their success.
        surrogates: The only surrogates that it runs on.
        parameter: The flag that `sweep` sets; by default the table's.
        sweep: Values of the parameter, a row for each; by default the table's.
        label: A swept row's name, with {} for the value.
    """

    config: str | None = None
    set: dict = field(default_factory=dict)
    sampling: dict = field(default_factory=dict)
    input: Input = "adversarial"
    start: str | None = None
    per_target: bool = False
    surrogates: list[str] | None = None
    parameter: str | None = None
    sweep: list | None = None
    label: str | None = None


@dataclass
class Column:
    """The mean success over `victims`; without the surrogate itself, unless `white_box`."""

    victims: list[str]
    defense: str | None = None
    white_box: bool = False


@dataclass
class Row:
    surrogate: str
    name: str
    method_name: str
    method: Method


@dataclass
class Table:
    """Run surrogates × attacks × victims × defences, and write Markdown, CSV and LaTeX.

    Any --model.*, --data.* or --trainer.* flag goes to the runs, and --fit.FLAG to training.

    Args:
        name: The stem of the table's files; by default the last config's.
        output: The folder for tables, images and weights. Work that is already in it is reused.
        title: The table's heading.
        notes: Lines to print below it.
        surrogates: Models by name.
        attacks: Short names of attacks, or keys of `methods`.
        victims: The columns: models by name, or keys of `groups`.
        defenses: Each adds every column again, behind that defence.
        parameter: A flag to sweep, without the dashes.
        sweep: Values of the parameter, a row for each.
        retrain: Whether a swept value applies to training too.
        mean: Add the mean of the black-box columns.
        save_images: Keep the adversarial images, so that later columns need no new attack.
        settings: Flags for every run, without the dashes.
        methods: Rows that need more than a short name.
        groups: Columns that average several victims.
        models: Specifications for your own model names, or replacements for the papers'.
        weights: Trained weights to use instead of training, by SURROGATE/METHOD.
        paper_columns: The columns of `paper`.
        paper: Published figures, by surrogate and row.
    """

    name: str = "table"
    output: str = "runs/tables"
    title: str = "Attack success"
    notes: list[str] = field(default_factory=list)
    surrogates: list[str] = field(default_factory=lambda: ["RN-18"])
    attacks: list[str] = field(default_factory=lambda: ["mumodig"])
    victims: list[str] = field(default_factory=lambda: ["RN-18", "DN-121", "ViT-B", "Swin-T"])
    defenses: list[str] = field(default_factory=list)
    parameter: str | None = None
    sweep: list | None = None
    retrain: bool = True
    mean: bool = True
    save_images: bool = True
    settings: dict = field(default_factory=dict)
    methods: dict[str, Method] = field(default_factory=dict)
    groups: dict[str, Column] = field(default_factory=dict)
    models: dict = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)
    paper_columns: list[str] = field(default_factory=list)
    paper: dict = field(default_factory=dict)

    def method(self, name: str) -> Method:
        return self.methods.get(name) or Method(set={"model.attack": name})

    def model(self, name: str) -> Any:
        spec = self.models.get(name, name)
        return spec | {"name": name} if isinstance(spec, dict) else spec

    def rows(self) -> Iterator[Row]:
        for surrogate in self.surrogates:
            for name in self.attacks:
                method = self.method(name)
                if method.surrogates is None or surrogate in method.surrogates:
                    for label, swept in self._sweep(name, method):
                        yield Row(surrogate, label, name, swept)

    def _sweep(self, name: str, method: Method) -> Iterator[tuple[str, Method]]:
        values, parameter = method.sweep or self.sweep, self.parameter or method.parameter
        if values is None:
            yield name, method
            return
        require(parameter, f"There are values to sweep, but no parameter for {name}.")
        label = method.label or f"{name}, {str(parameter).rpartition('.')[2]} = {{}}"
        where = "set" if self.retrain else "sampling"
        for value in values:
            changed: dict[str, Any] = {where: getattr(method, where) | {parameter: value}}
            yield (
                label.replace("{}", str(value)),
                replace(method, parameter=parameter, sweep=[value], **changed),
            )

    def columns(self) -> dict[str, Column]:
        plain = {
            name: self.groups.get(name) or Column([name], white_box=True) for name in self.victims
        }
        defended = {
            f"{name}, {defense}": replace(column, defense=defense)
            for defense in self.defenses
            for name, column in plain.items()
            if column.defense is None
        }
        return plain | defended

    def paper_figure(self, row: Row, column: str) -> float | None:
        figures = self.paper.get(row.surrogate, {}).get(row.name, [])
        return dict(zip(self.paper_columns, figures, strict=False)).get(column)


def parse_table(arguments: Sequence[str]) -> tuple[Table, dict[str, Any]]:
    """The table, and the flags that are meant for its runs."""
    splitter = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    splitter.add_argument("-c", "--config", action="append", default=[])
    for flag in dict.fromkeys(word.partition("=")[0] for word in arguments):
        if flag.startswith(_RUN_FLAGS):
            splitter.add_argument(flag, dest=flag[2:])
    split, own = splitter.parse_known_args(arguments)
    run_flags = vars(split)
    configs = run_flags.pop("config")

    description = str(Table.__doc__).partition("Args:")[0]
    parser = Parser(prog="spillover table [--config PRESET]", description=description)
    parser.add_class_arguments(Table)
    named = {"name": Path(configs[-1]).stem} if configs else {}
    given = parser.parse_args(own, parser.parse_object(named | read_configs(configs)))
    table = Table(**vars(parser.instantiate(given)))
    require(
        table.name == Path(table.name).name, f"name must be a plain file name, not {table.name!r}."
    )
    with explain_failure("A flag's value is not valid YAML"):
        return table, {flag: yaml.safe_load(text) for flag, text in run_flags.items()}
