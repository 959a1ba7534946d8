"""Checking a recipe on every labelled operation, each predicted by a model that has not seen it."""

from .plan import Plan
from .run import Outcome, cross_validate

__all__ = ["Outcome", "Plan", "cross_validate"]
