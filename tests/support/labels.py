import warnings
from itertools import groupby

import numpy as np

from surgformer_hf.cases.finding import CaseSource, find_cases
from surgformer_hf.cases.labelled import LabelSource, read_case_labels
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import find_preset
from surgformer_hf.storage.files import write_text

OWN = find_preset(None, ["Open up", "Cut", "Close"])


def read_all(source, preset=OWN, length_of=lambda key: None, only=None, **options):
    """Each video's phase ids, by its key."""
    found = read_annotations(find_annotation_files(source), preset, ReadOptions(**options), length_of, only)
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


def write_study(folder, videos, labels, fps=1):
    """Tiny recordings of these lengths in seconds, each unlike the others, and label files with these texts."""
    for name, seconds in videos.items():
        (folder / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        frame = np.random.default_rng(list(name.encode())).integers(0, 256, (16, 16, 3), np.uint8)
        write_video(folder / "videos" / name, [frame] * round(seconds * fps), fps=fps)
    (folder / "labels").mkdir(parents=True, exist_ok=True)
    for name, text in labels.items():
        write_text(folder / "labels" / name, text)
    return folder


def source_of(folder, preset=OWN, **options):
    return CaseSource([folder / "videos"], LabelSource(folder / "labels", preset, ReadOptions("label", **options)))


def case_labels(folder, preset=OWN, only=None, measure=True, **options):
    source = source_of(folder, preset, **options)
    return read_case_labels(find_cases(source), source.labels, only, measure)


def runs_by_case(labels):
    return {name: as_runs(annotation.timeline) for name, annotation in labels.annotations.items()}
