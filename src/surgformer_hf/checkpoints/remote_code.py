"""The code that a checkpoint carries: ours, for those who load it without this package, and any of its own."""

import re
import shutil
from filecmp import cmp
from pathlib import Path
from typing import Any

from .. import model as model_package
from ..errors import InputError, setting_name
from ..model.named_class import custom_model_class, custom_processor_class, require_consent
from ..storage.files import digest
from ..storage.output_folder import OutputFolder
from .model_files import read_settings, video_processor_settings

_PACKAGE_CODE = Path(model_package.__file__).parent
_RELATIVE_IMPORT = re.compile(rb"^\s*from \.(\w+) import", re.MULTILINE)


def require_trust(model: str, trust_remote_code: bool) -> None:
    """Refuse a checkpoint that has code of its own, unless that may run. None of it is run here."""
    for reference in _custom_classes(model):
        require_consent(reference, model, trust_remote_code, setting_name("trust_remote_code"))


def has_custom_code(model: str) -> bool:
    return bool(_custom_classes(model))


def has_clip_processor(model: str) -> bool:
    """Whether it was saved with a processor of ours, and not merely with one of transformers'."""
    return "frame_interval" in video_processor_settings(model)


def code_files(model_type: str, folder: Path = _PACKAGE_CODE) -> dict[str, Path]:
    """By name, this package's files in that folder that such a model and its processor are made of."""
    is_ours = model_type.startswith("surgformer")
    parts = [f"{part}_{model_type}" for part in ("configuration", "modeling", "video_processing")]
    return _with_imports(parts if is_ours else ["video_processing_surgformer"], folder)


def code_to_publish(folder: Path) -> dict[str, Path]:
    """By name, all the code that the checkpoint needs: this release's, and the folder's for classes of its own."""
    require_trust(str(folder), trust_remote_code=True)  # Nothing is run, but the code must have been saved.
    references = [*_custom_classes(str(folder)), *_config(folder).get("auto_map", {}).values()]
    custom = _with_imports([reference.rpartition(".")[0] for reference in references], folder)
    return custom | code_files(model_type_of(folder))


def model_type_of(folder: Path) -> str:
    model_type = _config(folder).get("model_type")
    if not model_type or not (model_type.startswith("surgformer") or has_clip_processor(str(folder))):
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


def _config(folder: Path) -> dict[str, Any]:
    return (read_settings(str(folder), "config.json") if folder.is_dir() else None) or {}


def _custom_classes(model: str) -> list[str]:
    references = [
        custom_model_class(read_settings(model, "config.json") or {}),
        custom_processor_class(video_processor_settings(model)),
    ]
    return [reference for reference in references if reference]


def _with_imports(modules: list[str], folder: Path) -> dict[str, Path]:
    """By name, the files of those modules, and of all that they import from their folder."""
    waiting = list(modules)
    found: dict[str, Path] = {}
    while waiting:
        path = folder / f"{waiting.pop()}.py"
        if path.name not in found and path.parent == folder and path.is_file():
            found[path.name] = path
            waiting += [module.decode() for module in _RELATIVE_IMPORT.findall(path.read_bytes())]
    return found
