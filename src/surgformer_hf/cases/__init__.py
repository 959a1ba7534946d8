"""What a case is, finding cases, and dividing them into splits and folds."""
