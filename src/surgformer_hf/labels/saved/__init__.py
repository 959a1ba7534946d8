"""The labels that the app saves, with their earlier versions."""
