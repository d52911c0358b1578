"""`compare`: several runs side by side, on the images that they share."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from spillover.commands.parsing import Parser
from spillover.commands.parts import Parts
from spillover.errors import require
from spillover.evaluation.paired import sign_flip_p_value
from spillover.reports.comparison import Comparison, write_comparison
from spillover.runs.folder import mark, new_folder
from spillover.runs.results import Outcome, StoredRun, Trial

Paired = list[Outcome]
"""One victim's outcome in each run."""


def make_parser() -> Parser:
    parser = Parser(prog="spillover compare")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--output", type=str | None)
    return parser


def compare(parts: Parts, words: Sequence[str]) -> None:
    given = make_parser().parse_args(words)
    require(len(given.runs) >= 2, "compare needs two or more run folders.")
    runs = [StoredRun.read(Path(folder)) for folder in given.runs]
    folder = new_folder(given.output, "compare")

    firsts = [outcome for outcome in runs[0].outcomes if outcome.result.input == "adversarial"]
    found = [[first, *(_counterpart(first, run) for run in runs[1:])] for first in firsts]
    columns = [[one for one in column if one] for column in found if all(column)]
    require(columns, "The runs have no victim in common.")
    trials = sorted(set.intersection(*(set(outcome.trials) for outcome in columns[0])))
    require(trials, "The runs share no image at the same size with the same label and target.")

    groups = [(_name(column), [column]) for column in columns]
    if black_box := [c for c in columns if all(one.result.counts_as_black_box for one in c)]:
        groups.append(("Black-box mean", black_box))
    rows = [row for name, group in groups for row in _compare(runs, name, group, trials)]
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    if len(budgets := [run.epsilon for run in runs]) != budgets.count(budgets[0]):
        notes.append(f"The runs' budgets differ: {budgets}.")
    if len(columns) < len(firsts):
        unpaired = [
            first.result.victim
            for first, column in zip(firsts, found, strict=True)
            if not all(column)
        ]
        notes.append(
            f"Left out, as not the same in every run: {', '.join(dict.fromkeys(unpaired))}."
        )
    mark(folder, "compare")
    write_comparison(folder, rows, notes)


def _counterpart(first: Outcome, run: StoredRun) -> Outcome | None:
    same = [other for other in run.outcomes if _is_same_column(first, other)]
    return min(same, key=lambda other: other.result.victim != first.result.victim, default=None)


def _is_same_column(first: Outcome, other: Outcome) -> bool:
    if other.result.input != first.result.input:
        return False
    if first.identity and other.identity:
        return (
            first.defense_identity == other.defense_identity
            and first.identity.computes_the_same(other.identity)
        )
    # Format 1 kept only names, so the clean predictions must bear them out.
    shared = first.clean_predictions.keys() & other.clean_predictions.keys()
    agreeing = sum(first.clean_predictions[key] == other.clean_predictions[key] for key in shared)
    names = [(one.result.weights, one.result.defense) for one in (first, other)]
    return names[0] == names[1] and agreeing >= 0.99 * len(shared)


def _name(column: Paired) -> str:
    result, white_box = column[0].result, any(one.result.white_box for one in column)
    return result.weights + " *" * white_box + f" behind {result.defense}" * bool(result.defense)


def _compare(
    runs: list[StoredRun], name: str, group: list[Paired], trials: list[Trial]
) -> list[Comparison]:
    """An image's trials are not independent, so the test counts images."""
    tallies = []
    for outcomes in zip(*group, strict=True):
        successes = [dict(zip(one.trials, one.successes, strict=True)) for one in outcomes]
        by_image: dict[str, int] = defaultdict(int)
        for trial in trials:
            by_image[trial.pixels] += sum(success[trial] for success in successes)
        tallies.append(list(by_image.values()))
    rows, percent = [], 100 / (len(trials) * len(group))
    for run, tally in zip(runs, tallies, strict=True):
        gains = [ours - theirs for ours, theirs in zip(tally, tallies[0], strict=True)]
        gain, p = (
            (None, None) if run is runs[0] else (percent * sum(gains), sign_flip_p_value(gains))
        )
        rows.append(Comparison(name, str(run.folder), len(tally), percent * sum(tally), gain, p))
    return rows
