"""`surgformer prepare`. It takes the settings of `surgformer train`, so that it fills the cache that the run reads."""

from collections.abc import Sequence

from ..timeline import UNLABELLED
from ..training.recipe_files import parse_settings
from ..training.run import prepare


def main(argv: Sequence[str]) -> None:
    clips = prepare(parse_settings(argv, "surgformer prepare"))
    for split, videos in clips.videos.items():
        unlabelled = sum(int((video.timeline.phase_ids == UNLABELLED).sum()) for video in videos)
        size = sum(path.stat().st_size for video in videos for path in video.store.folder.iterdir())
        print(
            f"{split}: {len(videos)} videos, {clips.info.splits[split].num_examples} clips, "
            f"{unlabelled} s unlabelled, {size / 1e9:.2f} GB in {videos[0].store.folder.parents[1]}"
        )
