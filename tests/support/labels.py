import warnings
from itertools import groupby

from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import find_preset

OWN = find_preset(None, ["Open up", "Cut", "Close"])


def read_all(source, preset=OWN, durations=None, only=None, **options):
    """Each video's phase ids, by its key."""
    found = read_annotations(find_annotation_files(source), preset, ReadOptions(**options), durations, only)
    return {key: annotation.timeline.phase_ids.tolist() for key, annotation in found.items()}


def read_text(folder, text, preset=OWN, name="v.csv", length=None, **options):
    """The phase ids of the one video in a file with this content, whose recording lasts `length` seconds."""
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (ids,) = read_all(folder / name, preset, lambda _: length, **options).values()
    return ids


def notes_of(read):
    with warnings.catch_warnings(record=True, action="always") as caught:
        read()
    return [str(each.message) for each in caught]


def as_runs(timeline):
    names = [*timeline.phase_names, None]
    return [[names[phase_id], len(list(run))] for phase_id, run in groupby(timeline.phase_ids)]
