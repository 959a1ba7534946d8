"""Labelling whole recordings, archives and live feeds."""
