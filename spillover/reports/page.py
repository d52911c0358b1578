"""Self-contained HTML: a test's report, an audit's, and their tables for a notebook."""

from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from spillover.data.datasets import NO_CLASS
from spillover.evaluation.audit.findings import NEVER, THREATS, Audit
from spillover.evaluation.rates import wilson_interval
from spillover.evaluation.report import Report

THREAT_NAMES = {
    "noise": "Random noise",
    "transfer": "Without access",
    "white_box": "With access",
    "worst_case": "Worst case",
}


def results_page(report: Report, made: Mapping[str, Any]) -> str:
    return _render("results.html", report=report, gallery=list(_gallery(report)), **_settings(made))


def results_fragment(report: Report) -> str:
    return _render("results-fragment.html", report=report)


def audit_page(audit: Audit, made: Mapping[str, Any], command: str | None) -> str:
    return _render(
        "audit.html",
        audit=audit,
        examples=list(_examples(audit)),
        command=command,
        **_settings(made),
    )


def audit_fragment(audit: Audit) -> str:
    return _render("audit-fragment.html", audit=audit)


def _render(template: str, **values: object) -> str:
    # File, model and class names are the user's text, so everything is escaped.
    templates = Environment(
        loader=PackageLoader("spillover.reports"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["rate"] = lambda value: "–" if value is None else f"{value:.1f}"
    templates.globals |= {"interval": wilson_interval, "threats": THREAT_NAMES}
    return templates.get_template(template).render(values)


def _settings(made: Mapping[str, Any]) -> dict[str, object]:
    return {
        "made": made,
        "config": yaml.safe_dump(made["settings"], sort_keys=False, allow_unicode=True),
    }


def _gallery(report: Report) -> Iterator[dict[str, object]]:
    records, success = report.records, report.success
    rows = records.image.tolist()
    for image, pictures in sorted(records.pictures.items()):
        if image not in rows:  # A loader's padding.
            continue
        row, goal = rows.index(image), int(pictures["goal"])
        target = int(records.target[row, goal])
        yield {
            "file": report.file_name(image),
            "label": report.class_name(int(records.label[row])),
            "target": None if target == NO_CLASS else report.class_name(target),
            "pictures": {kind: uri for kind, uri in pictures.items() if kind != "goal"},
            "predictions": [
                {
                    "victim": seat.victim,
                    "before": report.class_name(int(records.clean_prediction[row, v])),
                    "after": report.class_name(int(records.prediction[row, goal, 0, v])),
                    "success": bool(success[row, goal, 0, v]),
                }
                for v, seat in enumerate(report.seats)
                if seat.defense is None
            ],
        }


def _examples(audit: Audit) -> Iterator[dict[str, object]]:
    """The pictured images that were right when clean, each at the least budget that broke it."""
    falls = audit.falls
    for image, pictures in sorted(falls.pictures.items()):
        row = falls.image.tolist().index(image)
        budgets, mistakes = falls.budget[row, 0].tolist(), falls.mistake[row, 0].tolist()
        broken = [
            {
                "threat": THREAT_NAMES[threat],
                "epsilon": budget,
                "seen": audit.class_name(mistake),
                "uri": pictures[threat],
            }
            for threat, budget, mistake in zip(THREATS, budgets, mistakes, strict=True)
            if 0 < budget < NEVER and threat != "noise"
        ]
        if broken:
            yield {
                "label": audit.class_name(int(falls.label[row])),
                "clean": pictures["clean"],
                "broken": broken,
            }
