"""Cutting the stretches of a phase out of many operations."""
