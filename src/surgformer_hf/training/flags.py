"""The rule for flags that every command and every recipe's parser follows."""

import argparse
from typing import Any


class FlagParser(argparse.ArgumentParser):
    """A flag that takes a list adds up when it is repeated. Any other is refused, as argparse would drop the first."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Abbreviated flags would stop working whenever a new flag began the same way.
        options["allow_abbrev"] = False
        super().__init__(*arguments, **options)
        for name in (None, "store"):
            self.register("action", name, _Store)

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        self.given: set[str] = set()
        return super().parse_known_args(*arguments, **options)


class _Store(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        if flag and self.dest in parser.given:
            earlier = getattr(namespace, self.dest)
            if self.nargs in ("+", "*"):
                values = [*earlier, *values]
            elif earlier != values:
                raise argparse.ArgumentError(self, "is given twice, and takes one value")
        parser.given.add(self.dest)
        setattr(namespace, self.dest, values)
