"""Opening what earlier releases stored. Nothing else in the package knows an old format."""
