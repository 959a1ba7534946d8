"""The paper's question on real video: do its two ideas help a small model on the suturing trials?"""

from collections.abc import Iterator

from surgformer_hf import Project
from surgformer_hf.results.tables import markdown

from .measuring import Setup
from .trust import GESTURES

_HELD_OUT_SURGEONS = "HI"
_VARIANTS = {
    "Baseline": {"temporal_attention": "global", "cls_aggregation": "mean"},
    "HTA + MA": {"temporal_attention": "hierarchical", "cls_aggregation": "mean"},
    "HTA + TFA": {"temporal_attention": "hierarchical", "cls_aggregation": "target"},
}
# Fixed before any run. Gestures last seconds, so the frames are a second apart; and they tell the hands apart, so no
# clip is mirrored.
_SMALL_RUN = {
    "model_name_or_path": "facebook/dinov2-small",
    "image_size": 112,
    "num_frames": 8,
    "frame_interval": 1,
    "crop_margin": False,
    "freeze_layers": 4,
    "max_steps": 300,
    "warmup_steps": 0.1,
    "learning_rate": 1e-4,
    "max_grad_norm": 1,
    "classifier_dropout": 0.2,
    "flip_probability": 0,
    "randaugment_ops": 2,
    "randaugment_magnitude": 5,
    "mixup_alpha": 0,
    "cutmix_alpha": 0,
    "bf16": True,
}
_MEMORY_MODEL = {"recipe": "few-videos", "crop_margin": False, "head": "linear", "dtype": "float32"}


def on_suturing(setup: Setup) -> Iterator[str]:
    data = setup.real("jigsaws-suturing")
    trials = sorted(path.stem for path in (data / "videos").iterdir())
    held_out = [trial for trial in trials if trial.removeprefix("Suturing_")[0] in _HELD_OUT_SURGEONS]
    split = {"train_videos": [trial for trial in trials if trial not in held_out], "test_videos": held_out}
    shared = {"phases": list(GESTURES), "operation": "_[A-Z](?=[0-9]{3})"}
    methods = {name: _SMALL_RUN | variant for name, variant in _VARIANTS.items()} | {"Memory model": _MEMORY_MODEL}

    project = Project(None)
    for name, settings in methods.items():
        project.train_model(data_dir=data, output_dir=setup.scratch / name, **split, **shared, **settings)
    predictions = [f"{name}={setup.scratch / name / 'predictions'}" for name in methods]
    scored = project.score_with_tables(references=data / "labels", method=predictions, skip_unpaired=True, **shared)
    yield from markdown(scored.tables).splitlines()
