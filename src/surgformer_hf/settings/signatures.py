"""Showing a method's settings in its signature, for `help()` and for editors."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, Concatenate, ParamSpec, TypeVar

from .declaring import REQUIRED, declarations

Keywords = ParamSpec("Keywords")
Owner = TypeVar("Owner")
Result = TypeVar("Result")


def signature_of(
    group: Callable[Keywords, Any],
) -> Callable[[Callable[Concatenate[Owner, ...], Result]], Callable[Concatenate[Owner, Keywords], Result]]:
    """Give a method that takes `**settings` the keywords of that class of settings."""
    return signature_of_all([group])


def signature_of_all(groups: Collection[Any], without: Collection[str] = (), rest: str = "") -> Callable[[Any], Any]:
    """As `signature_of`, for several classes. `rest` names the further keywords that the method takes."""
    settings = [each for each in declarations(*groups).values() if each.name not in without]
    keywords = [
        inspect.Parameter(
            each.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if each.default is REQUIRED else None,
            annotation=each.kind if each.default is REQUIRED else each.kind | None,
        )
        for each in settings
    ]
    if rest:
        keywords.append(inspect.Parameter(rest, inspect.Parameter.VAR_KEYWORD))

    def decorate(method: Any) -> Any:
        signature = inspect.signature(method)
        named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        method.__signature__ = signature.replace(parameters=[*named, *keywords])
        heading = "Args (one that is None comes from surgformer.yaml, or else has its default):"
        lines = [f"    {each.name}: {each.help}" for each in settings]
        method.__doc__ = "\n".join([inspect.cleandoc(method.__doc__ or ""), "", heading, *lines])
        return method

    return decorate
