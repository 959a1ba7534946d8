"""SRT and WebVTT subtitles, with a phase as the text of each cue."""

import html

from .own import marks_in
from .source import LabelFile
from .track import Track

_LONGEST_LINE = 2000


def read(source: LabelFile) -> list[Track]:
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    lines = [line.strip() for line in source.text.strip().split("\n")]
    if max(map(len, lines)) > _LONGEST_LINE:
        raise source.error(f"has a line of more than {_LONGEST_LINE} characters, so it is not subtitles")
    try:
        cues = webvtt.from_buffer(lines, format=source.path.suffix[1:].lower(), strict=False)
        spans = [
            (cue.start_time.in_milliseconds() / 1000, cue.end_time.in_milliseconds() / 1000, html.unescape(cue.text))
            for cue in cues.captions
        ]
    except (MalformedCaptionError, MalformedFileError, ValueError, OverflowError) as error:
        raise source.error(f"is not valid {source.path.suffix[1:].upper()} ({error})") from error
    # The library passes over a cue whose times it cannot read.
    if (timed := sum("->" in line and line[:1].isdigit() for line in lines)) > len(spans):
        raise source.error(f"only {len(spans)} of its {timed} cues can be read; check the spelling of their times")
    return [Track.of(source.path, spans, **marks_in(source.text[:500]))]
