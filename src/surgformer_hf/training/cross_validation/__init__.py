"""Checking a recipe on every labelled operation, each predicted by a model that has not seen it."""

from .run import cross_validate

__all__ = ["cross_validate"]
