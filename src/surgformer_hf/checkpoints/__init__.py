"""Conversion from other weights, model cards and publishing."""
