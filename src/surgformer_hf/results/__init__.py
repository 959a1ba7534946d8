"""Predictions and scores as files, tables, figures and clips."""
