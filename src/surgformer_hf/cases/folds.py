"""Moved to `operations`."""

from .operations import Link, group_by_operation, group_k_fold, subfolders

__all__ = ["Link", "group_by_operation", "group_k_fold", "subfolders"]
