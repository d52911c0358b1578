"""What `compare` writes: a table as Markdown and CSV, and a plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spillover.errors import printable
from spillover.evaluation.rates import wilson_interval
from spillover.files import write_csv, write_text
from spillover.reports.figures import drawing
from spillover.reports.markup import markdown_table


class Comparison(NamedTuple):
    victim: str
    run: str
    n: int
    asr: float
    gain: float | None
    """Over the first run, in points."""
    p_value: float | None


def write_comparison(folder: Path, rows: Sequence[Comparison], notes: Sequence[str]) -> None:
    grid = [["Victim", "Run", "Success, %", "95% interval", "Gain", "p"]]
    for row in rows:
        test = ["", ""] if row.gain is None else [f"{row.gain:+.1f}", f"{row.p_value:.2g}"]
        interval = "{:.1f}–{:.1f}".format(*wilson_interval(row.asr, row.n))
        grid.append([row.victim, row.run, f"{row.asr:.1f}", interval, *test])
    legend = (
        "Gain is over the first run. p is from an exact paired test, not corrected for the number "
        "of rows. * marks a victim that is white-box in any run."
    )
    title = f"Attack success on {rows[0].n} shared images"
    text = markdown_table(title, grid, [legend, *notes])
    write_csv(folder / "comparison.csv", Comparison._fields, rows)
    write_text(folder / "comparison.md", text)
    _plot(folder / "comparison.png", title, rows)
    print(f"{text}\nWritten to {printable(str(folder))}")


def _plot(path: Path, title: str, rows: Sequence[Comparison]) -> None:
    runs = next((i for i, row in enumerate(rows) if i and row.gain is None), len(rows))
    victims = [printable(row.victim) for row in rows[::runs]]
    with drawing(path, 8, 1.6 + 0.22 * (len(rows) + len(victims))) as figure:
        axes, handles = figure.subplots(), []
        for i in range(runs):
            own = rows[i::runs]
            ends = [wilson_interval(row.asr, row.n) for row in own]
            errors = [
                [abs(row.asr - end[side]) for row, end in zip(own, ends, strict=True)]
                for side in (0, 1)
            ]
            places = [v + (i - (runs - 1) / 2) * 0.7 / runs for v in range(len(victims))]
            handles.append(axes.errorbar([row.asr for row in own], places, xerr=errors, fmt="o"))
        axes.set_yticks(range(len(victims)), victims)
        axes.set(
            xlim=(-2, 102), ylim=(len(victims) - 0.5, -0.5), xlabel="Success, %, with 95% intervals"
        )
        axes.grid(axis="x", alpha=0.3)
        figure.suptitle(title)
        figure.legend(
            handles,
            [row.run for row in rows[:runs]],
            loc="outside lower center",
            ncols=min(runs, 3),
        )
