"""Moved to `operations`."""

from .operations import natural_order, operation_of

__all__ = ["natural_order", "operation_of"]
