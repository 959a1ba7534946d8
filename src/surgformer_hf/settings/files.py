"""Reading a YAML file of settings."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from .merging import Given, Layer
from .spellings import known_name


def read_layer(path: Path, names: Collection[str]) -> Layer:
    """The file's settings, under those of the `names` that its keys mean.

    All values stay text, or a video named 010 would become 8 and a phase named No would become False.
    """
    try:
        content = yaml.load(path.read_bytes(), _TextLoader) or {}
    except yaml.reader.ReaderError as error:
        raise InputError("is not in UTF-8; save it again with that encoding", path) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML ({' '.join(str(error).split())})", path) from error
    except InputError as error:
        raise InputError(error.cause, path) from None
    if not isinstance(content, dict):
        raise InputError("must be lines of `setting: value`", path)
    layer: Layer = {}
    for key, value in content.items():
        if (name := known_name(key, names)) in layer:
            raise InputError(f"gives a setting twice: {key}", path)
        if name == "trust_remote_code":
            raise InputError(
                f"{key} cannot be set in a file, which may be someone else's; give it to the command", path
            )
        # An empty list of videos means none, where leaving it out would mean the data set's.
        is_unset = value in ("null", "~") or (value == "" and not name.endswith("_videos"))
        layer[name] = Given(None if is_unset else value, key, path)
    return layer


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """YAML's own keeps the last of two equal keys, in silence."""
        keys = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise InputError(f"gives a setting twice: {repeated[0]}")
        return super().construct_mapping(node, deep)
