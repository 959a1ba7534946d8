"""Whole-or-nothing writes, output folders, the identity of recordings, and the cache."""
