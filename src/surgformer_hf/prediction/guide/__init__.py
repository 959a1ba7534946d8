"""Guided labelling: a person names the phase at a few well-chosen seconds, and an HMM infers the rest."""
