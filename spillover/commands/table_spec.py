"""What a table is: its rows, its columns and the paper's figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from spillover.commands.flags import CONFIG_FLAGS, pairs
from spillover.commands.parsing import Parser
from spillover.commands.presets import Configs, parse_yaml
from spillover.errors import require, require_count, suggestion
from spillover.evaluation.records import Input

_MOST_SEEDS = 100
# These say where and how quickly a table runs, and change none of its figures.
_PRACTICAL = (
    "root",
    "num_workers",
    "devices",
    "accelerator",
    "compile",
    "chunk_size",
    "logger",
    "enable_progress_bar",
)
_RUN_FLAGS = ("--model.", "--data.", "--trainer.", "--fit.", "--seed_everything")


@dataclass(kw_only=True)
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
        parameter: The flag that its own `sweep` sets, or the table's if the table names no flag.
        sweep: Values of that parameter, a row for each.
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
    swept: dict[str, Any] = field(default_factory=dict)
    """The flags that sweeps set."""
    series: str = ""
    """Its name without the last swept value."""

    @property
    def value(self) -> object:
        return next(reversed(self.swept.values()), None)


@dataclass(kw_only=True)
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
        gradients: Hold every iterative attack to this many gradients for each image.
        seeds: Repeat every row with this many seeds, and give the mean and its spread.
        baseline: The attack with which the other rows are compared.
        mean: Add the mean of the undefended black-box columns.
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
    gradients: int | None = None
    seeds: int = 1
    baseline: str | None = None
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
                    yield from self._swept_rows(Row(surrogate, name, name, method))

    def _swept_rows(self, row: Row) -> Iterator[Row]:
        """Each value goes to its own parameter: the method's to its, and the table's to the
        table's."""
        method, sweeps = row.method, {}
        if self.sweep is not None:
            sweeps[self.parameter or method.parameter] = self.sweep
        if method.sweep is not None:
            sweeps = {method.parameter or self.parameter: method.sweep} | {
                flag: values
                for flag, values in sweeps.items()
                if flag != (method.parameter or self.parameter)
            }
        require(None not in sweeps, f"There are values to sweep, but no parameter for {row.name}.")
        for values in product(*sweeps.values()):
            swept, name, series = (
                dict(zip(map(str, sweeps), values, strict=True)),
                row.name,
                row.name,
            )
            for flag, value in swept.items():
                labelled = method.label and flag == (method.parameter or self.parameter)
                series = name
                name = (
                    str(method.label).replace("{}", str(value))
                    if labelled
                    else f"{name}, {flag.rpartition('.')[2]} = {value}"
                )
            yield replace(row, name=name, swept=swept, series=series)

    def baseline_of(self, row: Row, rows: Sequence[Row]) -> int | None:
        """The place of the row that has the baseline's name, or its method and this row's
        values."""
        for place, other in enumerate(rows):
            alike = other.method_name == self.baseline and other.value == row.value
            if other.surrogate == row.surrogate and (alike or other.name == self.baseline):
                return place
        return None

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


def make_parser() -> Parser:
    parser = Parser(prog="spillover table")
    parser.add_class_arguments(Table)
    return parser


def parse_table(presets: Path, words: Sequence[str]) -> tuple[Table, dict[str, Any], list[str]]:
    """The table; the flags that are meant for its runs; and a note on those that depart
    from presets."""
    configs, run_flags, own = [], {}, []
    for flag, value in pairs(words):
        if flag in CONFIG_FLAGS and value:
            configs.append(value)
        elif flag.startswith(_RUN_FLAGS):
            require(value is not None, f"{flag} needs a value.")
            is_path = flag.endswith((".root", ".weights", ".backbone")) and value != "null"
            run_flags[flag[2:]] = value if is_path else parse_yaml(str(value), flag)
        else:
            own.append(flag if value is None else f"{flag}={value}")
    parser = make_parser()
    named = {"name": Path(configs[-1]).stem} if configs and "{" not in configs[-1] else {}
    given = parser.parse_args(own, parser.parse_object(named | Configs(presets).merged(configs)))
    table = Table(**vars(parser.instantiate(given)))
    _check(table)
    changed = [f"{k} = {v}" for k, v in run_flags.items() if k.rpartition(".")[2] not in _PRACTICAL]
    return (
        table,
        run_flags,
        [f"Settings other than the presets': {', '.join(changed)}."] * bool(changed),
    )


def _check(table: Table) -> None:
    require(
        table.name == Path(table.name).name, f"name must be a plain file name, not {table.name!r}."
    )
    require_count("seeds", table.seeds, _MOST_SEEDS)
    rows = list(table.rows())
    require(
        table.parameter is None or any(row.swept for row in rows),
        f"There is a parameter, {table.parameter}, but no values to sweep.",
    )
    names = [name for row in rows for name in (row.method_name, row.name)]
    require(
        table.baseline in (None, *names),
        f"No row is called {table.baseline!r}.{suggestion(str(table.baseline), names)}",
    )
    known = [f"{surrogate}/{name}" for surrogate in table.surrogates for name in table.methods]
    for key in table.weights:
        require(
            key in known,
            f"There are weights for {key!r}, "
            f"which is no SURROGATE/METHOD here.{suggestion(key, known)}",
        )
