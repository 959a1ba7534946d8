"""Exports, tables, figures and the review page."""
