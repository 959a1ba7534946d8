"""Labelling frames as they arrive."""
