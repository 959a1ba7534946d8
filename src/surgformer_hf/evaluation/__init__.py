"""Scores for phase recognition: NumPy in, numbers out."""
