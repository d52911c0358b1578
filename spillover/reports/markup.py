"""Tables in Markdown and LaTeX, in which the user's text stays text."""

import re
import unicodedata
from collections.abc import Sequence

from spillover.errors import printable

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "–": "--", "†": r"$\dagger$"},
    **{"λ": r"$\lambda$", "ε": r"$\epsilon$", "±": r"$\pm$", "×": r"$\times$", '"': "''"},
}


class Best(str):
    """A cell that is set in bold."""


def markdown_table(title: str, grid: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    def plain(text: str) -> str:
        escaped = re.sub(r"([\\|<>`\[\]&]|\*(?=\S)|\b_|_\b|^#)", r"\\\1", printable(text))
        return f"**{escaped}**" if isinstance(text, Best) else escaped

    header, *body = (f"| {' | '.join(map(plain, row))} |" for row in grid)
    table = "\n".join([header, "|---" * len(grid[0]) + "|", *body])
    return "\n\n".join([f"### {plain(title)}", table, *map(plain, notes)]) + "\n"


def latex_table(caption: str, label: str, grid: Sequence[Sequence[str]], text_columns: int) -> str:
    """It needs the packages booktabs and graphicx, and shrinks to the line's width if it must."""

    def plain(text: str) -> str:
        escaped = "".join(map(_latex_character, printable(text)))
        return rf"\textbf{{{escaped}}}" if isinstance(text, Best) else escaped

    # The empty group stops a leading * from being read as part of the previous line break.
    header, *body = ("{}" + " & ".join(map(plain, row)) + r" \\" for row in grid)
    return "\n".join(
        [
            r"% \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{plain(caption)}}}",
            rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', label)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * text_columns}{'r' * (len(grid[0]) - text_columns)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def _latex_character(character: str) -> str:
    """pdfLaTeX stops at a letter that it has no glyph for, so that is given by its number."""
    if character in _LATEX:
        return _LATEX[character]
    is_latin = character.isascii() or (
        ord(character) < 256 and unicodedata.decomposition(character)[:2] == "00"
    )
    return character if is_latin else f"U+{ord(character):04X}"
