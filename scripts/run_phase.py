"""Train, validate and test Surgformer: `accelerate launch scripts/run_phase.py --help`."""

import sys

from surgformer_hf.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
