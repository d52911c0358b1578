"""`table`: a grid of runs, each made once, as one table."""

from collections.abc import Iterator, Sequence
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

from spillover.commands.parts import Parts
from spillover.commands.presets import Configs
from spillover.commands.runs import Fit, Predict, Test
from spillover.commands.store import AdversarialSet, Flags, Score, Store
from spillover.commands.table_lines import build_grid
from spillover.commands.table_spec import Row, Table, parse_table
from spillover.errors import explain_failure, first_few, printable, require
from spillover.evaluation.assembly import Cast
from spillover.evaluation.panel import load_defenses
from spillover.models.papers import PAPER_MODELS
from spillover.reports.grid import write_grid
from spillover.runs.folder import mark
from spillover.runs.starting import PAPER_TARGETS

_SHARED_WITH_TRAINING = ("data.size", "data.num_workers")


def make_table(parts: Parts, words: Sequence[str]) -> None:
    table, user_flags, departures = parse_table(parts.presets, words)
    runner = Runner(parts, table, user_flags)
    runner.check()
    folder = Path(table.output)
    if folder.resolve() != Path.cwd():
        mark(folder, "table")
    scores = [[runner.scores(row, seed) for seed in runner.seeds] for row in runner.rows]
    write_grid(
        folder / table.name, build_grid(table, runner.rows, scores, [*departures, *runner.notes])
    )


class Runner:
    """Finds or makes every row's scores."""

    def __init__(self, parts: Parts, table: Table, user_flags: Flags) -> None:
        self.parts, self.table, self.user_flags = parts, table, user_flags
        self.rows, self.columns = list(table.rows()), table.columns()
        self.victims = list(dict.fromkeys(v for c in self.columns.values() for v in c.victims))
        self.defenses = list(dict.fromkeys(c.defense for c in self.columns.values() if c.defense))
        self.store = Store(parts, Path(table.output))
        first = (table.settings | user_flags).get("seed_everything", 0)
        self.seeds = range(first, first + table.seeds)
        self.notes: dict[str, None] = {}
        self._casts: dict[str, Cast] = {}
        self._previewed: set[str] = set()

    def check(self) -> None:
        """Load every model and parse every run before the first attack starts."""
        require(self.rows and self.columns, "The table has no rows or no columns.")
        for flag in ("model.surrogate", "model.victims", "model.defenses"):
            plural = flag.removeprefix("model.").removesuffix("s") + "s"
            require(flag not in self.user_flags, f"A table takes --{plural}, not --{flag}.")
        asked = [
            *self.user_flags,
            *filter(None, [self.table.parameter]),
            *["model.gradients"] * bool(self.table.gradients),
        ]
        unused = [
            flag
            for flag in asked
            if not any(
                self._accepts(row.method.config, flag.removeprefix("fit.")) for row in self.rows
            )
        ]
        require(not unused, f"No row of this table has the setting {first_few(unused)}.")
        for row in self.rows:
            if row.surrogate not in self._casts:
                self._load_models(row)
            self._check_row(row, next(self._target_sets(row)))

    def scores(self, row: Row, seed: int) -> dict[str, list[Score]]:
        """For each column, a score for each of its victims and of the row's sets of targets."""
        print(
            "\n"
            + printable(f"{row.surrogate}: {row.name}" + f", seed {seed}" * (len(self.seeds) > 1))
        )
        sets = [
            self._score_set(row, targets | {"seed_everything": seed})
            for targets in self._target_sets(row)
        ]
        return {
            name: [scores[victim, column.defense] for scores in sets for victim in column.victims]
            for name, column in self.columns.items()
        }

    def _preview_run(self, row: Row) -> Test:
        """The row's images and all the victims, behind an attack that costs nothing to build."""
        flags = self._flags(Row(row.surrogate, "", "", self.table.method("noise")), "test", {})
        kept = {
            k: v
            for k, v in flags.items()
            if not k.startswith("model.") or k in ("model.surrogate", "model.allow_chance")
        }
        victims = {repr(self.table.model(name)): self.table.model(name) for name in self.victims}
        return self.store.parsed(
            Test,
            kept
            | {
                "model.attack": "noise",
                "model.victims": list(victims.values()),
                "model.defenses": self.defenses,
            },
        )

    def _load_models(self, row: Row) -> None:
        run = self._preview_run(row)
        _ = run.signature
        self._casts[row.surrogate] = cast = run.cli.model.load_models("test")
        for name in (row.surrogate, *self.victims):
            if name in self.table.models and name in PAPER_MODELS:
                model = cast.shelf.victim(self.table.model(name), cast.task.data_classes)
                self.notes[f"{name} is {model.name} here, not the paper's weights."] = None

    def _preview(self, row: Row) -> None:
        """Meet broken models or labels before any long work, if there is any."""
        if row.surrogate not in self._previewed:
            self._preview_run(row).prepare()
            self._previewed.add(row.surrogate)

    def _check_row(self, row: Row, targets: Flags) -> None:
        scoring = self._flags(row, "test", targets) | {"model.allow_chance": True}
        if row.method.config is None:
            self.store.parsed(Predict, scoring).prepare()
        elif given := self._given_weights(row):
            self.store.parsed(Predict, scoring | {"ckpt_path": given}).prepare()
        else:
            self.store.parsed(Predict, scoring)
            training = self.store.parsed(Fit, self._flags(row, "fit", targets))
            if row.method.start:
                training.cli.datamodule.setup("fit")
                self._check_row(self._parent(row), {})
            else:
                training.prepare()
                training.module.demand()

    def _score_set(self, row: Row, chosen: Flags) -> dict[tuple[str, str | None], Score]:
        flags, cast = self._flags(row, "test", chosen), self._casts[row.surrogate]
        if row.method.config:
            flags["ckpt_path"] = self._weights(row, chosen)
        classes = cast.task.data_classes or (cast.surrogate.classes if cast.surrogate else None)
        models = {name: cast.shelf.victim(self.table.model(name), classes) for name in self.victims}
        victims = {
            name: self.store.model_key(cast.shelf.identity(m, cast.task.size))
            for name, m in models.items()
        }
        defenses: dict[str | None, str] = {
            name: one.contents for name, one in load_defenses(self.defenses, cast.task.size).items()
        }
        keys = {
            (victim, column.defense): AdversarialSet.key(
                victims[victim], defenses.get(column.defense), row.method.input
            )
            for column in self.columns.values()
            for victim in column.victims
        }
        with self.store.adversarial_set(flags) as made:
            if missing := [cell for cell, key in keys.items() if key not in made.scores]:
                self._preview(row)
                made.score(
                    {victims[victim]: self.table.model(victim) for victim, _ in missing},
                    {defenses[defense]: defense for _, defense in missing if defense},
                    row.method.input,
                    self.table.save_images,
                )
            return {cell: made.scores[key] for cell, key in keys.items()}

    def _weights(self, row: Row, chosen: Flags) -> str:
        if given := self._given_weights(row):
            return given
        self._preview(row)
        flags = self._flags(row, "fit", chosen)
        if row.method.start:
            flags["model.weights"] = self._weights(
                self._parent(row), {"seed_everything": chosen["seed_everything"]}
            )
        return str(self.store.trained(flags))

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
            targets = range(len(self._casts[row.surrogate].task.names))
        require(not isinstance(targets, str), f"{row.name} needs a list of targets, not {targets}.")
        yield from ({"model.targets": [target]} for target in targets or PAPER_TARGETS)

    def _flags(self, row: Row, stage: str, chosen: Flags) -> Flags:
        """From weakest to strongest: the table, the method, the user, then the row's own values."""
        method, table = row.method, self.table
        shared = (
            table.settings
            | ({"model.gradients": table.gradients} if table.gradients else {})
            | method.set
        )
        if stage == "fit":
            flags = shared | self.user_flags | (row.swept if table.retrain else {})
            flags = {
                k: v
                for k, v in flags.items()
                if not k.startswith("data.") or k in _SHARED_WITH_TRAINING
            }
            flags |= {k.removeprefix("fit."): v for k, v in flags.items() if k.startswith("fit.")}
        else:
            flags = {"data.root": None} | shared | method.sampling | self.user_flags | row.swept
        surrogate = table.model(row.surrogate)
        members = surrogate if isinstance(surrogate, list) else [surrogate]
        flags |= chosen | {"model.surrogate": surrogate, "model.victims": members}
        kept = {
            k: v
            for k, v in flags.items()
            if not k.startswith("fit.") and self._accepts(method.config, k)
        }
        return ({"config": method.config} if method.config else {}) | kept

    def _accepts(self, config: str | None, flag: str) -> bool:
        """Whether the module of this preset has the setting that a `model.` flag names."""
        section, _, setting = flag.partition(".")
        if section != "model":
            return True
        path = (
            Configs(self.parts.presets).merged([config]).get("model", {}).get("class_path")
            if config
            else None
        )
        with explain_failure(f"Cannot import the module {path!r} of {config}"):
            module = resolve_name(self.parts.importable(path)) if path else self.parts.attack_module
        return setting.removeprefix("init_args.").partition(".")[0] in signature(module).parameters
