"""From a table's scores to its cells: means, spreads, costs and paired tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np

from spillover.commands.store import Score
from spillover.commands.table_spec import Column, Row, Table
from spillover.errors import first_few
from spillover.evaluation.paired import holm, sign_flip_p_value
from spillover.reports.grid import MEAN, Cell, Grid, Line

Scores = dict[str, list[Score]]
"""One seed's, by column."""


def build_grid(
    table: Table, rows: Sequence[Row], scores: Sequence[Sequence[Scores]], notes: Sequence[str]
) -> Grid:
    """`scores` has a list for each row, with an entry for each seed."""
    columns = table.columns()
    counted = [
        [{name: _counted(one[name], c) for name, c in columns.items()} for one in seeds]
        for seeds in scores
    ]
    lines = [_line(table, row, seeds) for row, seeds in zip(rows, counted, strict=True)]
    if table.baseline:
        lines = list(_compared(table, rows, lines, counted))
    everything = [
        score for seeds in scores for one in seeds for column in one.values() for score in column
    ]
    own_notes = dict.fromkeys(note for score in everything for note in score.notes)
    return Grid(
        title=table.title,
        lines=lines,
        conditions=_conditions(table, everything),
        notes=[*notes, *own_notes, *table.notes],
        seeds=table.seeds,
        baseline=table.baseline,
        parameter=(table.parameter or "").rpartition(".")[2] or None,
    )


def _counted(scores: list[Score], column: Column) -> list[Score]:
    return [score for score in scores if column.white_box or not score.white_box] or scores


def _in_the_mean(table: Table, scores: Scores) -> list[str]:
    """As in `test` and `compare`: the undefended columns that are not white-box."""
    return [
        name
        for name, column in table.columns().items()
        if not column.defense and not all(s.white_box or s.own_vocabulary for s in scores[name])
    ]


def _line(table: Table, row: Row, seeds: Sequence[Scores]) -> Line:
    def cell(names: list[str], white_box: bool, paper: float | None) -> Cell:
        rates = [fmean(fmean(score.asr for score in one[name]) for name in names) for one in seeds]
        spread = stdev(rates) if len(rates) > 1 else None
        return Cell(asr=fmean(rates), spread=spread, n=first.n, white_box=white_box, paper=paper)

    first = next(iter(seeds[0].values()))[0]
    cells = {
        name: cell([name], all(score.white_box for score in scores), table.paper_figure(row, name))
        for name, scores in seeds[0].items()
    }
    if table.mean and (names := _in_the_mean(table, seeds[0])):
        papers = [paper for name in names if (paper := cells[name].paper) is not None]
        cells[MEAN] = cell(names, False, fmean(papers) if len(papers) == len(names) else None)
    made = [next(iter(one.values()))[0] for one in seeds]
    return Line(
        surrogate=row.surrogate,
        attack=row.name,
        series=row.series,
        value=row.value,
        cells=cells,
        gradients=_mean([score.gradients for score in made]),
        seconds=_mean([score.seconds for score in made]),
    )


def _mean(costs: list[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return fmean(known) if known else None


def _compared(
    table: Table, rows: Sequence[Row], lines: list[Line], scores: Sequence[Sequence[Scores]]
) -> Iterator[Line]:
    """Each row against the baseline's that has its surrogate and swept value, on the mean's
    columns."""
    tests = {}
    for place, row in enumerate(rows):
        base = table.baseline_of(row, rows)
        if base is not None and base != place:
            names = _in_the_mean(table, scores[base][0]) or list(scores[base][0])
            (ours, trials), (theirs, their_trials) = (
                _tally(scores[i], names) for i in (place, base)
            )
            if trials == their_trials and len(ours) == len(theirs):
                gains = ours - theirs
                tests[place] = (100 * gains.mean() / trials, sign_flip_p_value(gains.tolist()))
    corrected = dict(zip(tests, holm([p for _, p in tests.values()]), strict=True))
    for place, line in enumerate(lines):
        yield (
            replace(line, gain=tests[place][0], p_value=corrected[place])
            if place in tests
            else line
        )


def _tally(seeds: Sequence[Scores], names: list[str]) -> tuple[np.ndarray, int]:
    """Each image's successes, and its trials. They are not independent, so the test counts
    images."""
    scores = [score for one in seeds for name in names for score in one[name]]
    trials = sum(len(score.targets) if isinstance(score.targets, list) else 1 for score in scores)
    return np.sum([score.successes for score in scores], 0), trials


def _conditions(table: Table, scores: list[Score]) -> str:
    def distinct(values: Iterator[object]) -> str:
        return first_few(list(dict.fromkeys(values)), 8)

    targets = distinct(
        t
        for s in scores
        for t in (s.targets if isinstance(s.targets, list) else [s.targets])
        if t is not None
    )
    goal = {"": "untargeted", "data": "towards each image's own target"}.get(
        targets, f"towards the classes {targets}"
    )
    held = f" Each attack is held to {table.gradients} gradients an image." * bool(table.gradients)
    return (
        f"Success in percent at ε = {distinct(s.epsilon for s in scores)} levels, {goal}, on "
        f"{distinct(s.n for s in scores)} images of "
        f"{distinct(' × '.join(map(str, s.size)) for s in scores)} px.{held}"
    )
