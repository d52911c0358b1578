"""`table`: a grid of runs, each made once, as one table."""

from collections.abc import Iterator, Sequence
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from statistics import fmean
from typing import Any

from lightning_modules.mumodig import MuMoDIGAttackModule
from lightning_modules.trained import PAPER_TARGETS
from spillover.commands.presets import read_configs
from spillover.commands.runs import SpilloverCLI
from spillover.commands.signature import behaviour
from spillover.commands.store import Cells, Flags, Store, words
from spillover.commands.table_spec import Column, Row, Table, parse_table
from spillover.defenses import load_defense
from spillover.errors import first_few, require
from spillover.models import load_classifier
from spillover.models.papers import PAPER_MODELS
from spillover.reports.grid import Cell, Line, write_grid

_SHARED_WITH_TRAINING = ("data.size", "data.num_workers")


def make_table(arguments: Sequence[str]) -> None:
    grid = Grid(*parse_table(arguments))
    grid.check()
    lines = [grid.line(row) for row in grid.rows]
    table = grid.table
    write_grid(Path(table.output, table.name), table.title, lines, [*grid.notes, *table.notes])


class Grid:
    def __init__(self, table: Table, user_flags: Flags) -> None:
        self.table, self.user_flags = table, user_flags
        self.rows, self.columns = list(table.rows()), table.columns()
        self.victims = list(dict.fromkeys(v for c in self.columns.values() for v in c.victims))
        self.store = Store(Path(table.output))
        self.fingerprints: dict[str, str] = {}
        self.class_counts: dict[str, int] = {}
        self.notes: dict[str, None] = {}

    def check(self) -> None:
        """Load every model and parse every run before the first attack starts."""
        require(self.rows and self.columns, "The table has no rows or no columns.")
        for flag in ("model.surrogate", "model.victims", "model.defenses"):
            plural = flag.removeprefix("model.").removesuffix("s") + "s"
            require(flag not in self.user_flags, f"A table takes --{plural}, not --{flag}.")
        unused = [
            flag
            for flag in self.user_flags
            if not any(_accepts(row.method.config, flag.removeprefix("fit.")) for row in self.rows)
        ]
        require(not unused, f"No row of this table has the setting {first_few(unused)}.")
        for name in dict.fromkeys([*(row.surrogate for row in self.rows), *self.victims]):
            classifier = load_classifier(self.table.model(name))
            if name in self.table.models and name in PAPER_MODELS:
                self.notes[f"{name} is {classifier.name} here, not the paper's weights."] = None
            self.fingerprints[name] = behaviour(classifier)
            self.class_counts[name] = classifier.class_count()
        for defense in {column.defense for column in self.columns.values()} - {None}:
            load_defense(str(defense))
        for row in self.rows:
            self._check_row(row, next(self._target_sets(row)))

    def _check_row(self, row: Row, targets: Flags) -> None:
        def parsed(stage: str, **more: str) -> SpilloverCLI:
            return SpilloverCLI(words(stage, self._flags(row, stage, targets) | more))

        if row.method.config is None:
            parsed("test").prepare()
        elif given := self._given_weights(row):
            parsed("test", ckpt_path=given).prepare()
        else:
            parsed("test").datamodule.setup("test")
            if row.method.start:
                parsed("fit").datamodule.setup("fit")
                self._check_row(self._parent(row), {})
            else:
                parsed("fit").prepare()

    def line(self, row: Row) -> Line:
        print(f"\n{row.surrogate}: {row.name}")
        sets = [self._scores(row, targets) for targets in self._target_sets(row)]
        cells = {}
        for name, column in self.columns.items():
            found = [known[key] for known in sets for _, key in self._keys(row, column)]
            counted = [r for r in found if column.white_box or not r["white_box"]] or found
            self.notes |= dict.fromkeys(note for result in found for note in result["notes"])
            cells[name] = Cell(
                asr=fmean(result["asr"] for result in counted),
                n=counted[0]["n"],
                white_box=all(result["white_box"] for result in counted),
                paper=self.table.paper_figure(row, name),
            )
        if self.table.mean and (black_box := [c for c in cells.values() if not c.white_box]):
            papers = [cell.paper for cell in black_box if cell.paper is not None]
            paper = fmean(papers) if len(papers) == len(black_box) else None
            cells["Mean"] = Cell(fmean(c.asr for c in black_box), black_box[0].n, False, paper)
        return Line(row.surrogate, row.name, cells)

    def _keys(self, row: Row, column: Column) -> list[tuple[str, str]]:
        prints = self.fingerprints
        return [(v, Cells.key(prints[v], column.defense, row.method.input)) for v in column.victims]

    def _scores(self, row: Row, targets: Flags) -> dict[str, Any]:
        flags = self._flags(row, "test", targets)
        if row.method.config:
            flags["ckpt_path"] = self._weights(row, targets)
        with self.store.cells(flags, self.fingerprints[row.surrogate]) as cells:
            missing = [
                (victim, column)
                for column in self.columns.values()
                for victim, key in self._keys(row, column)
                if key not in cells.known
            ]
            if missing:
                cells.score(
                    {self.fingerprints[victim]: self.table.model(victim) for victim, _ in missing},
                    sorted({column.defense for _, column in missing if column.defense}),
                    row.method.input,
                    self.table.save_images,
                )
            return cells.known

    def _weights(self, row: Row, targets: Flags) -> str:
        if given := self._given_weights(row):
            return given
        flags = self._flags(row, "fit", targets)
        if row.method.start:
            flags["model.weights"] = self._weights(self._parent(row), {})
        return str(self.store.trained(flags, self.fingerprints[row.surrogate]))

    def _given_weights(self, row: Row) -> str | None:
        return self.table.weights.get(f"{row.surrogate}/{row.method_name}")

    def _parent(self, row: Row) -> Row:
        name = str(row.method.start)
        return Row(row.surrogate, name, name, self.table.method(name))

    def _target_sets(self, row: Row) -> Iterator[Flags]:
        if not row.method.per_target:
            yield {}
            return
        targets = (self.table.settings | row.method.set | self.user_flags).get("model.targets")
        if targets == "all":
            targets = range(self.class_counts[row.surrogate])
        require(not isinstance(targets, str), f"{row.name} needs a list of targets, not {targets}.")
        yield from ({"model.targets": [target]} for target in targets or PAPER_TARGETS)

    def _flags(self, row: Row, stage: str, targets: Flags) -> Flags:
        """From weakest to strongest: the table, the method, the user, then the row's own values."""
        method, surrogate = row.method, self.table.model(row.surrogate)
        shared = self.table.settings | method.set
        if stage == "fit":
            flags = shared | self.user_flags
            flags = {
                k: v
                for k, v in flags.items()
                if not k.startswith("data.") or k in _SHARED_WITH_TRAINING
            }
            flags |= {k.removeprefix("fit."): v for k, v in flags.items() if k.startswith("fit.")}
            own = method.set
        else:
            flags = {"data.root": None} | shared | method.sampling | self.user_flags
            own = method.set | method.sampling
        if method.sweep and method.parameter in own:
            flags[method.parameter] = own[method.parameter]
        members = surrogate if isinstance(surrogate, list) else [surrogate]
        flags |= targets | {"model.surrogate": surrogate, "model.victims": members}
        kept = {
            k: v
            for k, v in flags.items()
            if not k.startswith("fit.") and _accepts(method.config, k)
        }
        return ({"config": method.config} if method.config else {}) | kept


def _accepts(config: str | None, flag: str) -> bool:
    """Whether the module of this preset has the setting that a `model.` flag names."""
    section, _, setting = flag.partition(".")
    if section != "model":
        return True
    path = read_configs([config]).get("model", {}).get("class_path") if config else None
    return (
        setting.partition(".")[0]
        in signature(resolve_name(path) if path else MuMoDIGAttackModule).parameters
    )
