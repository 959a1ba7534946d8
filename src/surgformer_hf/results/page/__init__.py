"""The stand-alone page of a result, whose scripts the app shares."""
