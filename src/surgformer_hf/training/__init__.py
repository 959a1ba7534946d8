"""Recipes, augmentation, layer decay and the Trainer."""
