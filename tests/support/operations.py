"""Short recordings whose phases differ in colour, for training a memory model in a second."""

import numpy as np

from surgformer_hf.cases.synthetic import write_video

PHASES = ("Access", "Repair", "Closure")
_COLOURS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200]])


def write_operation(folder, name, seed, lengths=(8, 14, 8)):
    ids = np.arange(3).repeat(lengths)
    noise = np.random.default_rng(seed).integers(-30, 30, (len(ids), 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    write_video(folder / "videos" / f"{name}.mp4", (_COLOURS[ids, None, None] + noise).astype(np.uint8), fps=1)
    write_labels(folder, name, lengths)


def write_labels(folder, name, lengths, phases=PHASES):
    ends = np.cumsum(lengths)
    rows = [
        f"{end - length},{end},{phase}\n" for end, length, phase in zip(ends, lengths, phases, strict=True) if length
    ]
    (folder / "labels").mkdir(exist_ok=True)
    (folder / "labels" / f"{name}.csv").write_text("start (s),end (s),phase\n" + "".join(rows))


def write_operations(folder, count=3):
    for number in range(1, count + 1):
        write_operation(folder, f"op{number}", number, (6 + 2 * number, 14, 8))
    return folder


def few_videos_flags(data, encoder):
    return [
        "--recipe=few-videos",
        f"--data_dir={data}",
        f"--encoder={encoder}",
        "--frame_interval=2",
        "--phases",
        *PHASES,
    ]
