"""Each benchmark takes a `Setup` and yields lines of results."""
