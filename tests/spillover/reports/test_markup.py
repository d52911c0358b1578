import shutil
import subprocess
from pathlib import Path

import pytest

from spillover.reports.markup import Best, latex_table, markdown_table

AWKWARD = "a|b\n_c_ \x1b[31m 50% $x$ {y} \\z ~^#& <b> é 写 ε ± *d*"


def test_a_name_stays_one_harmless_markdown_cell():
    text = markdown_table("Title", [["Name", "Rate"], [AWKWARD, Best("1.0")]], [])
    row = text.splitlines()[4]
    assert len(text.splitlines()) == 5
    assert row.replace("\\\\", "").replace("\\|", "").count("|") == 3
    assert "\x1b" not in row
    assert row.endswith("| **1.0** |")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no LaTeX")
def test_the_latex_compiles_as_it_is():
    grid = [
        ["Name", *"ABCDEFGHIJKL"],
        [AWKWARD, *[Best("100.0* (96–100)")] * 12],
        ["[x]", *"*" * 12],
    ]
    table = latex_table(AWKWARD, "my table_1", grid, 1)
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text(f"{document}\n{table}\\ref{{tab:my-table-1}}\\end{{document}}")
    log = subprocess.check_output(
        ["pdflatex", "-halt-on-error", "paper.tex"], stdin=subprocess.DEVNULL
    )
    assert b"Overfull" not in log
    assert r"\newlabel{tab:my-table-1}" in Path("paper.aux").read_text()
