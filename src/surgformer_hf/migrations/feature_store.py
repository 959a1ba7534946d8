"""The feature store's entries from release 0.2, which knew a recording by its sample alone."""

from ..cases.case import Case
from ..errors import explain_writing
from ..runtime.feature_store import Entry, Features, Index, RecordingFacts
from ..storage.files import link_or_copy, staged


def take_over_entry(older: Entry, entry: Entry, case: Case, dtype: str) -> Features | None:
    """Give an older entry's rows to today's. It stays for its release, and never again passes for any recording's."""
    if not (found := older.index()) or found.taken_over or not found.is_whole:
        return None
    recording = case.open()  # An older index does not say whether the recording is cut off, or has gaps.
    if recording.seconds != found.seconds:
        return None
    index = Index.of(case, found.seconds, found.steps, found.width, True, RecordingFacts.of(recording))
    with entry.writing() as is_writable:
        if not is_writable:
            return older.features(index, dtype)
        with explain_writing(entry.folder):
            with staged(entry.rows_file) as draft:
                link_or_copy(older.rows_file, draft)
            entry.write_index(index)
            older.write_index(Index(seconds=found.seconds, steps=found.steps, width=found.width, taken_over=True))
    return entry.features(index, dtype)
