"""Labelling recordings, archives and live feeds."""
