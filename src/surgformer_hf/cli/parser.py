"""The one parser. It is made from a command's settings, and leaves their values as text for `settings.build`."""

import argparse
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from ..errors import InputError, counted, setting_name
from ..settings import REQUIRED, Declared, Given, Layer, declarations, known_name, plain_name, refuse_unknown

Flags = dict[str, Any]
"""A command line's `Layer`, which a verb of `Project` takes in place of any of its keywords."""

_FLAG = re.compile(r"--[A-Za-z][\w-]*(?==|$)")
_NEGATION = "no_"


@dataclass(frozen=True)
class Command:
    """What a command takes.

    Attributes:
        groups: Its classes of settings.
        epilog: Printed as it is written, so that an example keeps its lines.
        main: The settings that `--help` lists, if not all but the rare ones.
        without: Settings of those groups that it does not take.
        takes_trainer_flags: Whether flags that no group has are passed on, for transformers' Trainer.
    """

    groups: Sequence[type]
    epilog: str
    main: Collection[str] = ()
    without: Collection[str] = ()
    takes_trainer_flags: bool = False

    @cached_property
    def settings(self) -> dict[str, Declared]:
        return {name: declared for name, declared in declarations(*self.groups).items() if name not in self.without}

    def spell(self, name: str) -> str:
        """A setting as help and messages show it. Beside the Trainer's flags, ours are spelt as those are."""
        if (declared := self.settings.get(name)) and declared.positional:
            return declared.metavar or name
        return f"--{name if self.takes_trainer_flags else name.replace('_', '-')}"

    def parse(self, name: str, purpose: str, argv: Sequence[str]) -> Layer:
        """The settings that the arguments give. If they ask for help, print it and exit."""
        flags = [found[0] for word in _before_double_dash(argv) if (found := _FLAG.match(word))]
        wants_all = "help_all" in map(plain_name, flags)
        if wants_all or {"-h", "--help"} & set(_before_double_dash(argv)):
            self._help(name, purpose, wants_all).print_help()
            if wants_all and self.takes_trainer_flags:
                from ..training.settings import trainer_parser

                print("\nFor Surgformer, also the Trainer's", trainer_parser().format_help().partition("\n\n")[2])
            raise SystemExit(0)

        # Only the flags that were typed are added, each as it was spelt.
        parser, layer = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS), Layer()
        for flag in dict.fromkeys(flags):
            parser.add_argument(flag, action=_Collect, layer=layer, **self._meaning(flag))
        for declared in self._positionals:
            parser.add_argument(declared.name, **_positional_options(declared))
        argv = list(self._with_truth_values(argv))
        parsed = parser.parse_args(argv) if "--" in argv else parser.parse_intermixed_args(argv)
        for declared in self._positionals:
            if value := getattr(parsed, declared.name, None):
                layer[declared.name] = Given(value, declared.metavar or declared.name)
        return layer

    @property
    def _positionals(self) -> list[Declared]:
        return [declared for declared in self.settings.values() if declared.positional]

    def _switch(self, flag: str) -> tuple[str, bool] | None:
        """The true-or-false setting that a flag such as `--smooth` or `--no-smooth` names, and what it makes it."""
        name = plain_name(flag)
        for each, value in ((name, True), (name.removeprefix(_NEGATION), False)):
            if each in self.settings and self.settings[each].kind is bool:
                return each, value
        return None

    def _with_truth_values(self, argv: Sequence[str]) -> Iterator[str]:
        """Give each bare switch its value, or it would take a file's name that follows it."""
        flags = _before_double_dash(argv)
        for word, following in zip(flags, [*flags[1:], "--"], strict=False):
            switch = _FLAG.fullmatch(word) and self._switch(word)
            is_value = following.lower() in ("true", "false") if self._positionals else not following.startswith("--")
            yield f"{word}={switch[1]}" if switch and not (switch[1] and is_value) else word
        yield from argv[len(flags) :]

    def _meaning(self, flag: str) -> dict[str, Any]:
        """The setting that a flag gives, and the words that it takes."""
        if switch := self._switch(flag):
            return {"dest": switch[0], "depth": 0}
        flagged = {name for name, declared in self.settings.items() if not declared.positional}
        if (name := known_name(flag, flagged)) not in flagged:
            if not self.takes_trainer_flags:
                refuse_unknown({name: Given(None, flag)}, flagged, "see --help-all")
            return {"dest": name, "nargs": "*", "depth": 0}
        declared = self.settings[name]
        return {"dest": name, "nargs": self._words(declared), "depth": declared.depth}

    def _words(self, declared: Declared) -> int | str | None:
        if declared.depth == 0:
            return None
        if not self._positionals:
            return "*" if declared.choices else "+"
        return declared.count or (1 if declared.repeated else "*" if declared.choices else "+")

    def _help(self, name: str, purpose: str, is_whole: bool) -> argparse.ArgumentParser:
        needed = [each for each in self.settings.values() if each.positional or each.default is REQUIRED]
        parser = argparse.ArgumentParser(
            usage=" ".join([f"surgformer {name} [options]", *map(usage_of, needed)]),
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=self.epilog,
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=34),
        )
        hidden = [each for each in self.settings.values() if not (is_whole or self._is_main(each))]
        for declared in self.settings.values():
            text = declared.help[0].lower() + declared.help[1:] if _is_sentence(declared.help) else declared.help
            text = argparse.SUPPRESS if declared in hidden else text.removesuffix(".").replace("%", "%%")
            if declared.positional:
                parser.add_argument(declared.name, help=text, **_positional_options(declared))
            elif declared.kind is bool:
                parser.add_argument(_flag_of(declared), help=text, action="store_true")
            else:
                parser.add_argument(_flag_of(declared), help=text, metavar=_value_of(declared).replace(" ", "\xa0"))
        if hidden:
            parser.add_argument(
                "--help-all", action="store_true", help=f"show {counted(len(hidden), 'more setting', 'more settings')}"
            )
        return parser

    def _is_main(self, declared: Declared) -> bool:
        return declared.name in self.main if self.main else not declared.rare


def usage_of(declared: Declared) -> str:
    """How a setting is written on the command line."""
    if declared.positional:
        return _value_of(declared) if declared.default is REQUIRED else f"[{_value_of(declared)}]"
    return _flag_of(declared) if declared.kind is bool else f"{_flag_of(declared)} {_value_of(declared)}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message.removeprefix("argument "))  # One line, as for any other bad input.


class _Collect(argparse.Action):
    """A flag that takes a list adds up when it is repeated. Of any other, the last wins."""

    def __init__(self, *arguments: Any, layer: Layer, depth: int, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.layer, self.depth = layer, depth

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        if self.depth:
            earlier = self.layer[self.dest].value if self.dest in self.layer else []
            values = [*earlier, values] if self.depth == 2 else [*earlier, *values]
        self.layer[self.dest] = Given(values, flag or self.dest)


def _before_double_dash(argv: Sequence[str]) -> list[str]:
    return list(argv[: argv.index("--")] if "--" in argv else argv)


def _positional_options(declared: Declared) -> dict[str, Any]:
    words = (None, "+") if declared.default is REQUIRED else ("?", "*")
    return {"nargs": words[declared.depth], "metavar": declared.metavar}


def _flag_of(declared: Declared) -> str:
    return setting_name(f"{_NEGATION}{declared.name}" if declared.default is True else declared.name)


def _value_of(declared: Declared) -> str:
    value = declared.metavar or {int: "N", float: "X"}.get(declared.item_kind, "TEXT")
    is_open_list = declared.depth and not (declared.repeated or (declared.count and " " in value))
    return f"{value}..." if is_open_list else value


def _is_sentence(text: str) -> bool:
    """Whether it begins with an ordinary word, and not with a name such as FFmpeg or HMM."""
    return text.split()[0][1:].islower() or text.startswith("A ")
