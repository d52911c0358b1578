"""Iterative attacks: one momentum loop, and the parts from which a method is chosen."""

from spillover.attacks.loop import Attack
from spillover.attacks.methods import METHODS, create_attack
from spillover.attacks.mumodig import MuMoDIG

__all__ = ["METHODS", "Attack", "MuMoDIG", "create_attack"]
