"""Every attack by its short name."""

from typing import Any

from torch import nn

from spillover.attacks.loop import Attack
from spillover.attacks.mumodig import MIG, MuIG, MuMoDIG
from spillover.attacks.rivals import BSR, GRA, MIM, NAA, OPS, PAM, SIA, SSA, SU, PNAPatchOut
from spillover.attacks.rules import RULES
from spillover.attacks.warped_path import WarpedPath
from spillover.errors import look_up

Method = tuple[type[Attack], dict[str, Any]]

_DIM, _TIM, _SIM = {"diversity": 0.5}, {"smoothing": 15}, {"scales": 5}
_LOGIT = {"loss": "logit", "steps": 300, "step_size": 2.0, "smoothing": 5, "diversity": 0.7}

METHODS: dict[str, Method] = {
    "mumodig": (MuMoDIG, {}),
    "spillover-fast": (WarpedPath, {"steps": 20}),
    "spillover-plus": (WarpedPath, {"steps": 70}),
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
    "gra": (GRA, {}),
    "ssa": (SSA, {}),
    "sia": (SIA, {}),
    "bsr": (BSR, {}),
    "ops": (OPS, {}),
    "pam": (PAM, {}),
    "naa": (NAA, {}),
    "sgm": (MIM, {"rules": ["sgm"]}),
    "bpa": (MIM, {"rules": ["bpa"]}),
    "pnapo": (PNAPatchOut, {}),
    "logit": (MIM, _LOGIT | {"update": "unnormalised"}),
    "su": (SU, _LOGIT),
}


def find_method(name: str) -> Method:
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
