"""Reading and writing label files, and the phases that they name."""
