"""The code that a checkpoint carries, for those who load it without this package."""

import re
import shutil
from filecmp import cmp
from pathlib import Path

from .. import model as model_package
from ..errors import InputError
from ..storage.files import digest
from ..storage.output_folder import OutputFolder
from .model_files import read_settings

_OWN_CODE = Path(model_package.__file__).parent
_RELATIVE_IMPORT = re.compile(rb"^\s*from \.(\w+) import", re.MULTILINE)


def code_files(model_type: str, folder: Path = _OWN_CODE) -> dict[str, Path]:
    """By name, the files in that folder that such a model and its processor are made of."""
    waiting = [f"{part}_{model_type}" for part in ("configuration", "modeling", "video_processing")]
    found: dict[str, Path] = {}
    while waiting:
        path = folder / f"{waiting.pop()}.py"
        if path.name not in found and path.is_file():
            found[path.name] = path
            waiting += [module.decode() for module in _RELATIVE_IMPORT.findall(path.read_bytes())]
    return found


def model_type_of(folder: Path) -> str:
    model_type = (read_settings(str(folder), "config.json") or {}).get("model_type") if folder.is_dir() else None
    if model_type not in ("surgformer", "surgformer_memory"):
        raise InputError("is not the folder of a Surgformer checkpoint or a memory model", folder)
    return model_type


def refresh_code(folder: Path) -> bool:
    """Replace a checkpoint's code, and nothing else, with this release's. Return whether it differed.

    Code that someone may have edited is first copied to `earlier-code/`.
    """
    model_type = model_type_of(folder)
    old, new = code_files(model_type, folder), code_files(model_type)
    if old.keys() == new.keys() and all(cmp(old[name], new[name], shallow=False) for name in new):
        return False
    with OutputFolder(folder) as output:
        owner = output.owner_of("config.json") or ""
        if doubtful := sorted(name for name in old if not output.owns(name, owner)):
            version = digest([old[name].read_bytes() for name in doubtful])
            with output.writing("earlier code") as draft:
                (kept := draft / "earlier-code" / version).mkdir(parents=True)
                for name in doubtful:
                    shutil.copyfile(old[name], kept / name)
            output.adopt(doubtful, owner)
        with output.writing(owner) as draft:
            for name, path in new.items():
                shutil.copyfile(path, draft / name)
        output.remove(old.keys() - new.keys(), owner)
    return True
