"""What the records beside predictions show to flatter their scores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ...labels.annotations import Annotation
from ..exports import read_record


def leak_warnings(runs: Sequence[Mapping[str, Annotation]]) -> list[str]:
    """For the predictions that are scored in each run."""
    return list(dict.fromkeys(warning for run in runs for warning in _in_run(run)))


def _in_run(predictions: Mapping[str, Annotation]) -> Iterator[str]:
    seen, names_by_file = [], defaultdict(list)
    for name, path, *_ in predictions.values():
        if record := read_record(path.with_suffix(".json")):
            seen += [name] * bool(record["model"].get("has_seen_recording"))
            source = record.get("source", {})
            for identity in filter(None, {*source.get("parts", [source.get("content")])}):
                names_by_file[identity].append(name)
    if seen:
        yield f"the model was trained or chosen on {', '.join(seen)}, so these scores are too high for new operations"
    for names in sorted(names_by_file.values()):
        if len(names) > 1:
            yield f"{' and '.join(names)} hold the same recording, which is counted more than once"
