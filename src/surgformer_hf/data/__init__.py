"""Data set presets, annotation readers, the frame store and the `datasets` builder."""
