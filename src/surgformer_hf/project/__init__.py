"""A project: one folder with a team's settings, recordings, labels, model and results."""

from .project import Project, find_project, require_project

__all__ = ["Project", "find_project", "require_project"]
