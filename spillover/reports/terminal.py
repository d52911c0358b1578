"""Results as text for a terminal."""

import io
import shutil
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table

from spillover.errors import printable
from spillover.evaluation.audit.findings import Audit
from spillover.evaluation.rates import Result, wilson_interval
from spillover.evaluation.report import Report

_MOST_TARGETS_SHOWN = 8


def results_text(report: Report) -> str:
    origin, results = report.origin, report.results
    goal = "untargeted" if origin.targets is None else "targeted"
    surrogate = origin.surrogate.weights if origin.surrogate else "unknown"
    title = (
        f"{origin.attack['name']}, {goal}, surrogate {surrogate}, ε = {origin.epsilon}, "
        f"{report.data.n} images"
    )
    services = any(seat.labels_only for seat in report.seats)
    headings = ["Clean\nacc. %", "Success\n%", "95%\ninterval", "On\ncorrect", "L∞"]
    table = _table("Victim", headings + ["Top label\nchanged", "Left the\ntop k"] * services)
    by_target = isinstance(origin.targets, list) and 1 < len(origin.targets) <= _MOST_TARGETS_SHOWN
    for row in results:
        if row.target is None or by_target:
            table.add_row(
                printable(_row_name(report, row)),
                _rate(row.clean_accuracy) if row.target is None else "",
                _rate(row.asr),
                _interval(row.asr, row.n),
                _rate(row.asr_on_correct),
                str(row.max_linf),
                *[_rate(row.top_label_changed), _rate(row.left_top_k)] * services,
            )
    if (mean := report.black_box_mean) is not None:
        name = "Black-box mean" + ", undefended" * bool(report.defenses)
        table.add_row(name, "", _rate(mean), _interval(mean, report.data.n))
    legend = ["* White-box: the surrogate itself, left out of the mean."]
    return _text([title, table, *legend * any(row.white_box for row in results), *report.notes])


def audit_text(audit: Audit) -> str:
    parts: list[str | Table] = [audit.sentence, audit.caveat]
    for setup in audit.setups:
        behind = f" behind {setup.defense}" if setup.defense else ""
        table = _table("Levels", ["Noise", "Transfer", "White-box", "Worst case"])
        for one in setup.budgets:
            table.add_row(
                str(one.epsilon),
                *map(_rate, (one.noise, one.transfer, one.white_box, one.worst_case)),
            )
        parts += [
            "",
            f"Accuracy that remains{behind}, %, "
            f"from {_rate(setup.clean_accuracy)} on {audit.data.n} clean images",
            table,
        ]
    return _text([*parts, *audit.notes])


def _table(first: str, headings: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _text(parts: Iterable[str | Table]) -> str:
    # No markup: names and paths are the user's text.
    width, text = max(shutil.get_terminal_size().columns, 80), io.StringIO()
    console = Console(
        file=text,
        width=width,
        markup=False,
        highlight=False,
        emoji=False,
        force_jupyter=False,
        color_system=None,
    )
    for part in parts:
        console.print(
            printable(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str)
        )
    return text.getvalue().rstrip()


def _rate(value: float | None) -> str:
    return "–" if value is None else f"{value:.1f}"


def _interval(rate: float, n: int) -> str:
    return "{:.1f}–{:.1f}".format(*wilson_interval(rate, n))


def _row_name(report: Report, row: Result) -> str:
    if row.target is not None:
        return f"  {report.class_name(row.target)}"
    # A bare architecture is shown with the weights that it resolved to.
    name = (
        (row.weights if row.weights.startswith(row.victim) else row.victim)
        + " *" * row.white_box
        + (f" behind {row.defense}" if row.defense else "")
    )
    return name if row.input == "adversarial" else f"{name} ({row.input}, outside the budget)"
