"""`python -m surgformer_hf`, the form of the command that `accelerate launch -m` needs."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
