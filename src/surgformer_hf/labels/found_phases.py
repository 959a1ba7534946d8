"""Kept until `cases.labelled` calls `read_labels`."""

from .annotations import _named_phases as find_phases

__all__ = ["find_phases"]
