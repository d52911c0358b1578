"""What `table` writes: one grid as Markdown, CSV, LaTeX and a plot."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from spillover.errors import printable
from spillover.evaluation.rates import wilson_interval
from spillover.files import write_csv, write_text
from spillover.reports.figures import drawing
from spillover.reports.markup import Best, latex_table, markdown_table

MEAN = "Mean"
_CSV_COLUMNS = (
    *("surrogate", "attack", "column", "white_box", "n", "asr", "asr_ci95_low", "asr_ci95_high"),
    *("paper_asr", "spread", "gradients", "seconds", "gain", "p_value"),
)


@dataclass(frozen=True, kw_only=True)
class Cell:
    asr: float
    spread: float | None
    """The standard deviation over seeds."""
    n: int
    white_box: bool
    paper: float | None

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.asr, self.n)

    def __str__(self) -> str:
        around = (
            "({:.0f}–{:.0f})".format(*self.interval)
            if self.spread is None
            else f"± {self.spread:.1f}"
        )
        return f"{self.asr:.1f}{'*' * self.white_box} {around}"


@dataclass(frozen=True, kw_only=True)
class Line:
    surrogate: str
    attack: str
    series: str
    """The attack's name without the swept `value`."""
    value: object
    cells: dict[str, Cell]
    gradients: float | None
    seconds: float | None
    gain: float | None = None
    p_value: float | None = None

    @property
    def headline(self) -> float:
        """What the plot shows."""
        shown = [cell for cell in self.cells.values() if not cell.white_box] or list(
            self.cells.values()
        )
        return self.cells[MEAN].asr if MEAN in self.cells else fmean(cell.asr for cell in shown)


@dataclass(frozen=True, kw_only=True)
class Grid:
    title: str
    lines: list[Line]
    conditions: str
    notes: list[str]
    seeds: int
    baseline: str | None
    parameter: str | None

    @property
    def has_paper(self) -> bool:
        return any(cell.paper is not None for line in self.lines for cell in line.cells.values())

    def legend(self) -> str:
        around = (
            "Brackets hold 95% Wilson intervals."
            if self.seeds == 1
            else f"± is the standard deviation over {self.seeds} seeds."
        )
        sentences = [self.conditions, around, "* marks white-box, and bold the best."]
        sentences.append("Gradients and seconds are the attack's own, for each image and target.")
        if self.baseline:
            sentences.append(
                f"Gain is over {self.baseline}, "
                "and p is from an exact paired test with Holm's correction."
            )
        if self.has_paper:
            sentences.append(
                "Rows marked 'paper' are the published figures, from the paper's own images."
            )
        return " ".join(sentences)


def write_grid(stem: Path, grid: Grid) -> None:
    def beside(suffix: str) -> Path:
        return stem.with_name(stem.name + suffix)

    columns = sorted(
        dict.fromkeys(name for line in grid.lines for name in line.cells), key=MEAN.__eq__
    )
    names = ["Surrogate", "Attack", *["Source"] * grid.has_paper]
    header = [*names, *columns, "Gradients", "Seconds", *["Gain", "p"] * bool(grid.baseline)]
    texts, notes = [header, *_texts(grid, columns, len(header))], [grid.legend(), *grid.notes]
    markdown = markdown_table(grid.title, texts, notes)
    write_text(beside(".md"), markdown)
    write_text(
        beside(".tex"),
        latex_table(" ".join([f"{grid.title}.", *notes]), stem.name, texts, len(names)),
    )
    write_csv(
        beside(".csv"),
        _CSV_COLUMNS,
        (
            (
                line.surrogate,
                line.attack,
                name,
                c.white_box,
                c.n,
                c.asr,
                *c.interval,
                c.paper,
                c.spread,
                line.gradients,
                line.seconds,
                line.gain,
                line.p_value,
            )
            for line in grid.lines
            for name, c in line.cells.items()
        ),
    )
    _plot(beside(".png"), grid)
    print(f"\n{markdown}\nWritten to {printable(str(stem))}.md, .csv, .tex and .png")


def _texts(grid: Grid, columns: list[str], width: int) -> Iterator[list[str]]:
    for line in grid.lines:
        # Rivals share a surrogate and, where several attacks are swept, the swept value.
        rivals = [
            other
            for other in grid.lines
            if (other.surrogate, other.value) == (line.surrogate, line.value)
        ]
        rivals = (
            rivals
            if len(rivals) > 1
            else [other for other in grid.lines if other.surrogate == line.surrogate]
        )
        ours = [_cell_text(line, name, rivals) for name in columns]
        costs = [
            "" if line.gradients is None else f"{line.gradients:.0f}",
            "" if line.seconds is None else f"{line.seconds:.3g}",
        ]
        test = [] if line.gain is None else [f"{line.gain:+.1f}", f"{line.p_value:.2g}"]
        row = [line.surrogate, line.attack, *["ours"] * grid.has_paper, *ours, *costs, *test]
        yield row + [""] * (width - len(row))
        cells = [line.cells.get(name) for name in columns]
        if any(papers := [f"{c.paper:.1f}" if c and c.paper is not None else "" for c in cells]):
            yield ["", "", "paper", *papers] + [""] * (width - 3 - len(papers))


def _cell_text(line: Line, column: str, rivals: list[Line]) -> str:
    if (cell := line.cells.get(column)) is None:
        return ""
    best = max(other.cells[column].asr for other in rivals if column in other.cells)
    return Best(cell) if len(rivals) > 1 and cell.asr == best and not cell.white_box else str(cell)


def _plot(path: Path, grid: Grid) -> None:
    """Success against the swept value if that is a number, and otherwise against the
    attack's time."""
    swept = all(isinstance(line.value, int | float) for line in grid.lines)
    several = len({line.surrogate for line in grid.lines}) > 1
    series: dict[str, list[tuple[Any, float]]] = defaultdict(list)
    for line in grid.lines:
        name = f"{line.surrogate}: " * several + (line.series if swept else line.attack)
        series[name].append((line.value if swept else line.seconds or float("nan"), line.headline))
    ranked = sorted(series, key=lambda name: -fmean(success for _, success in series[name]))
    with drawing(path, 7.5, max(4, 0.2 * len(series) + 1)) as figure:
        axes = figure.subplots()
        handles = [
            axes.plot(
                *zip(*sorted(series[name]), strict=True),
                marker="os^Dv"[place // 10 % 5],
                linestyle="-" if swept else "",
            )[0]
            for place, name in enumerate(ranked)
        ]
        if swept:
            axes.set(
                xlabel=grid.parameter or "Swept value",
                xticks=sorted({value for points in series.values() for value, _ in points}),
            )
        else:
            axes.set(xlabel="The attack's seconds for each image", xlim=(0, None))
        axes.set(ylabel="Black-box success, %", ylim=(-2, 102), title=printable(grid.title))
        axes.grid(alpha=0.3)
        figure.legend(handles, list(map(printable, ranked)), loc="outside right upper")
