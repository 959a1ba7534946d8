"""A project: one folder with a team's settings, recordings, labels, model and results."""

from .project import Project

__all__ = ["Project"]
