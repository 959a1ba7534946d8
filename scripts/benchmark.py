"""Run the benchmarks, all or those named: `python scripts/benchmark.py --help`. See docs/benchmarks.md."""

import argparse
import os
import platform
import tempfile
from functools import partial
from pathlib import Path

import torch
import transformers
from benchmarks import (
    archive,
    data_path,
    encoding,
    fast_accuracy,
    few_videos,
    guide,
    lora,
    memory_speed,
    model_speed,
    ordinary_training,
    outside,
    precision,
    recordings,
    review,
    scoring,
    study,
    trust,
    variants,
    whole_video,
)
from benchmarks.measuring import Setup, Skipped

BENCHMARKS = {
    "few-training": few_videos.training,
    "few-accuracy": trust.on_the_sample,
    "few-suturing": trust.on_suturing,
    "few-unfamiliar": trust.unfamiliar,
    "few-choosing": trust.choosing_time,
    "few-bars": ordinary_training.black_bars,
    "few-accepted": ordinary_training.accepted_predictions,
    "few-elsewhere": ordinary_training.feature_files,
    "few-judging": trust.judging_from_few,
    "few-late": few_videos.late_start,
    "few-encoder": few_videos.surgformer_as_encoder,
    "few-precision": precision.on_the_sample,
    "few-precision-suturing": precision.on_suturing,
    "few-fast": fast_accuracy.replay,
    "outside-found": outside.in_features,
    "outside-clips": outside.in_clips,
    "outside-others": outside.on_other_surgery,
    "outside-glimpses": outside.glimpses,
    "outside-room": outside.after_the_room,
    "outside-cost": outside.cost,
    "archive": archive.stored_cases,
    "hashing": archive.hashing,
    "guide": guide.with_a_model,
    "guide-from-nothing": guide.from_nothing,
    "guide-other-data": guide.on_other_data,
    "guide-suturing": guide.on_suturing,
    "guide-speed": review.quiz,
    "pipeline": whole_video.pipeline_cost,
    "ffmpeg-480p": partial(encoding.against_ffmpeg, clip="clips/cholec80.mp4"),
    "ffmpeg-1080p": partial(encoding.against_ffmpeg, clip="clips/autolaparo.mp4"),
    "first-training": encoding.first_training,
    "more-cores": encoding.more_cores,
    "live": memory_speed.live_latency,
    "tenth-hour": memory_speed.tenth_hour,
    "clip": model_speed.one_clip,
    "precision": precision.small_surgformer,
    "lora": lora.beside_full,
    "variants": variants.on_suturing,
    "profile": model_speed.profile,
    "step": model_speed.training_step,
    "gpu-inference": model_speed.inference_throughput,
    "gpu-training": data_path.training_throughput,
    "reading": data_path.reading,
    "gathering": data_path.gathering,
    "memory": recordings.memory,
    "fast": recordings.fast_against_dense,
    "replay": scoring.replay,
    "scoring": scoring.whole_process,
    "coverage": scoring.coverage,
    "study-coverage": study.coverage,
    "study-guide": study.with_the_guide,
    "study-equal": study.equal_groups,
    "study-suturing": study.on_suturing,
    "study-time": study.large_archive,
    "review": review.review_app,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--data", type=Path, help="the folder of real data that docs/development.md describes")
    parser.add_argument("--checkpoint", help="the folder of the cholec80-sample run, for those that need one")
    parser.add_argument("--rounds", type=int, default=5, help="timings behind each median")
    parser.add_argument("--tiny", action="store_true", help="a tiny model, to check that the GPU benchmarks run")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmarks: {', '.join(unknown)}")

    transformers.logging.disable_progress_bar()
    device = torch.device(arguments.device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    print(f"{hardware}, {os.cpu_count()} cores, torch {torch.__version__}, transformers {transformers.__version__}")
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}")
        with tempfile.TemporaryDirectory() as scratch:
            setup = Setup(device, Path(scratch), arguments.rounds, arguments.data, arguments.checkpoint, arguments.tiny)
            try:
                for line in BENCHMARKS[name](setup):
                    print(f"  {line}", flush=True)
            except Skipped as reason:
                print(f"  skipped: {reason}")


if __name__ == "__main__":
    main()
