"""Labels or predictions written in another format, for a team's own tool."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from ..storage.files import digest, write_text
from ..storage.output_folder import OutputFolder
from .annotations import Annotation
from .formats import cholec80, elan, label_studio, own

FORMATS = ("table", "cholec80", "elan", "label-studio")
COUNTING_FRAMES = ("cholec80", "label-studio")


def export_labels(
    annotations: Mapping[str, Annotation],
    to: str,
    output: Path,
    recordings: Mapping[str, Path],
    fps: float = 25.0,
    url_prefix: str = "",
) -> list[str]:
    """Write all files or none, and return their names. A video that is not in `recordings` is taken to be NAME.mp4."""
    texts, tasks = {}, []
    for key, (name, _, timeline, *_) in annotations.items():
        recording = recordings[key].absolute() if key in recordings else Path(f"{name}.mp4")
        if to == "table":
            texts[f"{name}.csv"] = own.write_table(timeline)
        elif to == "cholec80":
            texts[f"{name}-phase.txt"] = cholec80.write(timeline, fps)
        elif to == "elan":
            texts[f"{name}.eaf"] = elan.write(timeline, recording)
        else:
            address = url_prefix + quote(str(PurePosixPath(name).with_name(recording.name)), errors="replace")
            tasks.append(label_studio.task(timeline, address, fps, annotations[key].is_prediction))
    if tasks:
        texts["label-studio.json"] = label_studio.write(tasks)

    # A second export replaces the first only if it is made from the same folders.
    owner = digest(sorted({str(annotation.path.resolve().parent) for annotation in annotations.values()}))
    with OutputFolder(output) as folder:
        folder.check(texts, owner)  # It also refuses a video's name that leads out of the folder.
        with folder.writing(owner) as draft:
            for name, text in texts.items():
                write_text(draft / name, text)
    return list(texts)
