"""Training a memory model on stored features."""
