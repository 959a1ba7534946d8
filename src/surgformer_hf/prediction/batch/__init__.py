"""Labelling many cases into a folder."""
