"""A victim that gives only labels: a Python function, or its owner's HTTP endpoint."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from uuid import uuid4

from PIL.Image import Image
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from spillover.digests import code_digests, digest
from spillover.errors import explain_failure, require
from spillover.models.classes import checked_names
from spillover.models.endpoint import Endpoint
from spillover.models.identity import Identity
from spillover.models.own import from_mapping, read_names

Answer = list[int | str]
"""Labels, the likeliest first."""

MOST_LABELS = 20
_LABEL_KEYS = (
    *("label", "labels", "class", "class_name", "prediction", "predictions", "name"),
    *("description", "keyword", "result", "results"),
)
_SCORE_KEYS = ("score", "confidence", "probability")


@dataclass(kw_only=True)
class ServiceSettings:
    """
    Args:
        function: The path of a function from one Pillow image to an answer.
        answer: The dotted key of the labels within a reply, if they are nested.
        classes: The names of its classes, in the order of any indices that it answers with.
        version: Change it when the model behind the service changes, to have it asked afresh.
        name: What the results call it.
    """

    function: str | None = None
    answer: str | None = None
    classes: str | Sequence[str] | None = None
    version: str | int | float | None = None
    name: str | None = None


class Service:
    """Asks about each image once, and remembers the answer by the image's pixels."""

    size = None

    def __init__(self, ask: Callable[[Image], object], settings: ServiceSettings) -> None:
        self.ask, self.settings = ask, settings
        self.classes = checked_names(read_names(settings.classes))
        if isinstance(ask, Endpoint):
            source, behind = ask.url, [ask.url]
        else:
            source = settings.function or getattr(ask, "__name__", type(ask).__name__)
            behind = [source, *code_digests([ask])]
        self.name = f"{settings.name} ({source})" if settings.name else source
        self._key = digest([behind, settings.answer, settings.version])
        self.identity = Identity(self.name, self._key, digest([self._key, self.classes]))
        self._answers: dict[str, Answer] = {}
        self._log: Path | None = None

    @classmethod
    def load(cls, spec: Mapping[str, Any]) -> "Service":
        if "url" not in spec:
            return cls(resolve_name(spec["function"]), from_mapping(ServiceSettings, spec))
        shared = {k: v for k, v in spec.items() if k in ServiceSettings.__annotations__}
        require("function" not in shared, "A service has a function or a url, not both.")
        endpoint = from_mapping(Endpoint, {k: v for k, v in spec.items() if k not in shared})
        return cls(endpoint, ServiceSettings(**shared))

    def share(self, folder: Path | None, processes: int) -> None:
        """Keep answers in `folder`, and stay within the endpoint's limits among `processes`."""
        if isinstance(self.ask, Endpoint):
            self.ask.share_among(processes)
        if folder is None:
            return
        self._log = folder / f"{self._key}-{uuid4().hex}.jsonl"  # One for each process.
        for log in sorted(folder.glob(f"{self._key}-*.jsonl")):
            for line in log.read_bytes().splitlines():
                with suppress(ValueError):  # The last line of a run that was killed.
                    self._answers.update(json.loads(line))

    def answers(self, levels: Tensor, again: bool = False) -> list[Answer]:
        """`again` asks a second time, to see whether the answers repeat."""
        return [self._answer(image, again) for image in levels.cpu()]

    def _answer(self, levels: Tensor, again: bool) -> Answer:
        pixels = hashlib.sha256(levels.contiguous().numpy().data).hexdigest()[:32]
        key = f"{pixels}-{levels.shape[1]}" + "-again" * again
        if key not in self._answers:
            with explain_failure(f"{self.name} failed, so the image was not scored"):
                reply: Any = self.ask(to_pil_image(levels))
                for step in self.settings.answer.split(".") if self.settings.answer else ():
                    reply = reply[int(step) if step.isdecimal() else step]
                self._answers[key] = labels_in(reply)[:MOST_LABELS]
            if self._log:
                self._log.parent.mkdir(parents=True, exist_ok=True)
                with self._log.open("a") as log:
                    print(json.dumps({key: self._answers[key]}), file=log)
        return self._answers[key]


def labels_in(reply: object) -> Answer:
    """From a label, a list of labels, records with a label and a score, or scores by label."""
    if hasattr(reply, "tolist"):
        reply = reply.tolist()
    if isinstance(reply, int | str) and reply != "":
        return [reply]
    if isinstance(reply, Mapping):
        if key := next((key for key in _LABEL_KEYS if key in reply), None):
            return labels_in(reply[key])
        if len(reply) > 1 and all(isinstance(score, float) for score in reply.values()):
            return sorted(reply, key=reply.__getitem__, reverse=True)
    elif isinstance(reply, list | tuple) and reply:
        if len(reply) == 2 and isinstance(reply[1], float):  # A label with its score.
            return labels_in(reply[0])
        return [
            label for item in sorted(reply, key=_score, reverse=True) for label in labels_in(item)
        ]
    # Not the reply itself, which may repeat a token.
    raise ValueError(
        f"its answer, a {type(reply).__name__}, holds no label. It must be a name, an index or a "
        f"list of them; if they are nested, give their key as `answer`"
    )


def _score(item: object) -> float:
    scores = [item[key] for key in _SCORE_KEYS if key in item] if isinstance(item, Mapping) else []
    return float(scores[0]) if scores else 0.0
