"""The results table in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from spillover.evaluation.metrics import Result, black_box_mean
from spillover.runs.manifest import Origin

_MOST_TARGETS_SHOWN = 8


def print_results(results: Sequence[Result], origin: Origin, notes: Sequence[str]) -> None:
    goal = "untargeted" if origin.targets is None else "targeted"
    title = (
        f"{origin.attack['name']}, {goal}, surrogate {origin.surrogate.weights}, "
        f"ε = {origin.epsilon}, {results[0].n} images"
    )
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Victim", overflow="fold")
    for heading in ("Clean\nacc. %", "Success\n%", "95%\ninterval", "On\ncorrect", "L∞"):
        table.add_column(heading, justify="right", no_wrap=True)
    by_target = isinstance(origin.targets, list) and 1 < len(origin.targets) <= _MOST_TARGETS_SHOWN
    for row in results:
        if row.target is None or by_target:
            table.add_row(
                _row_name(row),
                f"{row.clean_accuracy:.1f}" if row.target is None else "",
                f"{row.asr:.1f}",
                "{:.1f}–{:.1f}".format(*row.asr_ci95),
                "–" if row.asr_on_correct is None else f"{row.asr_on_correct:.1f}",
                str(row.max_linf),
            )
    if (mean := black_box_mean(results)) is not None:
        table.add_row(
            "Black-box mean" + ", undefended" * any(row.defense for row in results),
            "",
            f"{mean:.1f}",
            style="bold",
        )
    # No markup: names and paths are the user's text.
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"\n{title}", soft_wrap=True)
    console.print(table)
    if any(row.white_box for row in results):
        notes = ["* White-box: the surrogate itself, left out of the mean.", *notes]
    console.print("\n".join(notes), soft_wrap=True)


def _row_name(row: Result) -> str:
    if row.target is not None:
        return f"  target {row.target}"
    # A bare architecture is shown with the weights that it resolved to.
    name = (
        (row.weights if row.weights.startswith(row.victim) else row.victim)
        + " *" * row.white_box
        + (f" behind {row.defense}" if row.defense else "")
    )
    return name if row.input == "adversarial" else f"{name} ({row.input}, outside the budget)"
