"""Every attack by its short name."""

from typing import Any

from torch import nn

from spillover.attacks.feature_rivals import BFA, CFM, ILPD, NAA, SU
from spillover.attacks.loop import Attack
from spillover.attacks.mumodig import MIG, MuIG, MuMoDIG
from spillover.attacks.rivals import (
    BSR,
    GRA,
    L2T,
    MIM,
    OPS,
    PAM,
    PGN,
    S4ST,
    SIA,
    SSA,
    VMI,
    Admix,
    DeCowA,
    PNAPatchOut,
)
from spillover.attacks.rules import RULES
from spillover.attacks.warped_path import WarpedPath
from spillover.attacks.white_box import APGD, PGD, Noise
from spillover.errors import look_up

Preset = tuple[type[Attack], dict[str, Any]]
"""A class, and the arguments that differ from its defaults."""

_DIM, _TIM, _SIM = {"diversity": 0.5}, {"smoothing": 15}, {"scales": 5}
_TARGETED = {"loss": "logit", "steps": 300, "step_size": 2.0, "smoothing": 5}
_LOGIT = _TARGETED | {"diversity": 0.7}

METHODS: dict[str, Preset] = {
    "mumodig": (MuMoDIG, {}),
    "spillover-fast": (WarpedPath, {"steps": 7, "smoothing": 3}),
    "spillover-plus": (WarpedPath, {}),
    "spillover-targeted": (WarpedPath, {"start": 0.8, "temperature": 2.0}),
    "mumodig-all": (MuMoDIG, {"all_paths": True}),
    "mumoig": (MuMoDIG, {"transformations": 0, "baselines": 6, "points": 6}),
    "muig": (MuIG, {}),
    "mig": (MIG, {}),
    "mim": (MIM, {}),
    "dim": (MIM, _DIM),
    "tim": (MIM, _TIM),
    "sim": (MIM, _SIM),
    "ti-dim": (MIM, _TIM | _DIM),
    "si-dim": (MIM, _SIM | _DIM),
    "si-ti-dim": (MIM, _SIM | _TIM | _DIM),
    "vmi": (VMI, {}),
    "admix": (Admix, {}),
    "pgn": (PGN, {}),
    "decowa": (DeCowA, {}),
    "l2t": (L2T, {}),
    "gra": (GRA, {}),
    "ssa": (SSA, {}),
    "sia": (SIA, {}),
    "bsr": (BSR, {}),
    "ops": (OPS, {}),
    "pam": (PAM, {}),
    "naa": (NAA, {}),
    "bfa": (BFA, {}),
    "ilpd": (ILPD, {"steps": 100, "step_size": 1.0}),
    "tgr": (MIM, {"rules": ["tgr"]}),
    "sgm": (MIM, {"rules": ["sgm"]}),
    "bpa": (MIM, {"rules": ["bpa"]}),
    "pnapo": (PNAPatchOut, {}),
    "logit": (MIM, _LOGIT | {"update": "unnormalised"}),
    "su": (SU, _LOGIT),
    "cfm": (CFM, _TARGETED),
    "ftm": (CFM, _TARGETED | {"tuning": 0.01}),
    "s4st": (S4ST, _TARGETED | {"loss": "scaled-cross-entropy", "steps": 900}),
    "fgsm": (MIM, {"steps": 1}),
    "pgd": (PGD, {}),
    "apgd": (APGD, {}),
    "noise": (Noise, {}),
}


def find_method(name: str) -> Preset:
    """The class and arguments for a short name, with any rules after it: `mumodig+sgm`."""
    first, *rules = name.lower().replace("_", "-").split("+")
    method, arguments = look_up(first, METHODS, "attack")
    for rule in rules:
        look_up(rule, RULES, "rule")
    return method, arguments | {"rules": [*arguments.get("rules", []), *rules]}


def create_attack(name: str, model: nn.Module, **arguments: Any) -> Attack:
    method, defaults = find_method(name)
    return method(model, **with_arguments(defaults, arguments))


def with_arguments(defaults: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments replace a method's defaults, except that rules join those that its name gives."""
    given = list(arguments.get("rules", []))
    named = [rule for rule in defaults.get("rules", []) if rule not in given]
    return defaults | arguments | ({"rules": named + given} if named else {})
