"""What `audit` writes: `audit.json`, `records.csv` and `report.html`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spillover.evaluation.audit.findings import NEVER, THREATS, Audit, Remaining, Setup
from spillover.files import read_json, write_csv, write_json, write_text
from spillover.reports.page import audit_page

FORMAT = 1
FILE_NAME = "audit.json"


def write_audit(folder: Path, audit: Audit, made: Mapping[str, Any], command: str | None) -> None:
    """`made` is the run's provenance, and `command` repeats it."""
    header = ["filename", "label", "defense", "clean_prediction", "threat", "fell_at", "prediction"]
    write_csv(folder / "records.csv", header, _record_rows(audit))
    write_text(folder / "report.html", audit_page(audit, made, command))
    undefended, *defended = map(asdict, audit.setups)
    del undefended["defense"]
    fields = {
        "format": FORMAT,
        "model": audit.model,
        "n": audit.data.n,
        **undefended,
        "defenses": defended,
        "summary": f"{audit.sentence} {audit.caveat}",
        "surrogates": audit.surrogates,
        "attacks": audit.attacks,
        "data": asdict(audit.data),
        "notes": audit.notes,
        **made,
    }
    write_json(folder / FILE_NAME, fields)  # Last: it marks the run as finished.


def read_setups(folder: Path, count: int | None = None) -> list[Setup] | None:
    """None unless the audit is finished, and covers `count` images if that is given."""
    stored = read_json(folder / FILE_NAME)
    if not stored or count not in (None, stored["n"]):
        return None
    return [
        Setup(
            defense=one.get("defense"),
            clean_accuracy=one["clean_accuracy"],
            budgets=[Remaining(**budget) for budget in one["budgets"]],
            masked_gradients=one["masked_gradients"],
        )
        for one in (stored, *stored["defenses"])
    ]


def _record_rows(audit: Audit) -> Iterator[tuple[object, ...]]:
    falls, listing = audit.falls, audit.task.listing
    assert listing
    for row, image in enumerate(falls.image.tolist()):
        for s, setup in enumerate(audit.setups):
            for t, threat in enumerate(THREATS):
                if threat != "white_box" or setup.budgets[0].white_box is not None:
                    classes = (
                        falls.label[row],
                        falls.clean_prediction[row, s],
                        falls.mistake[row, s, t],
                    )
                    label, before, after = (audit.class_name(int(one)) for one in classes)
                    budget = int(falls.budget[row, s, t])
                    yield (
                        listing.names[image],
                        label,
                        setup.defense,
                        before,
                        threat,
                        None if budget == NEVER else budget,
                        after,
                    )
