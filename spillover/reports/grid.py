"""What `table` writes: one grid as Markdown, CSV and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from callbacks.run_folder import write_csv
from spillover.evaluation.metrics import wilson_interval
from spillover.files import replacing

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "–": "--", "†": r"$\dagger$"},
    **{"λ": r"$\lambda$", "ε": r"$\epsilon$"},
}


@dataclass(frozen=True)
class Cell:
    asr: float
    n: int
    white_box: bool
    paper: float | None

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.asr, self.n)


@dataclass(frozen=True)
class Line:
    surrogate: str
    attack: str
    cells: dict[str, Cell]


def write_grid(stem: Path, title: str, lines: Sequence[Line], notes: Sequence[str]) -> None:
    columns = list(dict.fromkeys(name for line in lines for name in line.cells))
    n = lines[0].cells[columns[0]].n
    legend = f"Success in percent on {n} images, with 95% Wilson intervals. * marks white-box."
    if any(cell.paper is not None for line in lines for cell in line.cells.values()):
        legend += " Rows marked 'paper' are the published figures, from the paper's own images."
    grid = [["Surrogate", "Attack", "Source", *columns], *_texts(lines, columns)]
    markdown = markdown_table(title, grid, [legend, *notes])
    for suffix, text in ((".md", markdown), (".tex", _latex(title, grid, [legend, *notes]))):
        with replacing(stem.with_name(stem.name + suffix)) as scratch:
            scratch.write_text(text, encoding="utf-8")
    write_csv(
        stem.with_name(f"{stem.name}.csv"),
        "surrogate attack column white_box n asr asr_ci95_low asr_ci95_high paper_asr".split(),  # noqa: SIM905
        (
            (line.surrogate, line.attack, name, c.white_box, c.n, c.asr, *c.interval, c.paper)
            for line in lines
            for name, c in line.cells.items()
        ),
    )
    print(f"\n{markdown}\nWritten to {stem}.md, .csv and .tex")


def _texts(lines: Sequence[Line], columns: list[str]) -> Iterator[list[str]]:
    for line in lines:
        cells = [line.cells.get(name) for name in columns]
        ours = [
            f"{c.asr:.1f}{'*' * c.white_box} ({c.interval[0]:.0f}–{c.interval[1]:.0f})" if c else ""
            for c in cells
        ]
        yield [line.surrogate, line.attack, "ours", *ours]
        papers = [f"{c.paper:.1f}" if c and c.paper is not None else "" for c in cells]
        if any(papers):
            yield ["", "", "paper", *papers]


def markdown_table(title: str, grid: list[list[str]], notes: list[str]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\|<>`\[\]]|\*(?=\S))", r"\\\1", text)

    header, *body = (f"| {' | '.join(map(plain, row))} |" for row in grid)
    table = "\n".join([header, "|---" * len(grid[0]) + "|", *body])
    return "\n\n".join([f"### {plain(title)}", table, *map(plain, notes)]) + "\n"


def _latex(title: str, grid: list[list[str]], notes: list[str]) -> str:
    def plain(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in text)

    # The empty group stops a leading * from being read as part of the previous line break.
    header, *body = ("{}" + " & ".join(map(plain, row)) + r" \\" for row in grid)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{plain(' '.join([title + '.', *notes]))}}}",
            rf"\begin{{tabular}}{{lll{'r' * (len(grid[0]) - 3)}}}",
            *(r"\hline", header, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )
