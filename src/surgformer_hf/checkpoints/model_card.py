"""A checkpoint's model card, written from its provenance and its files of settings. It needs no torch."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from huggingface_hub import EvalResult, ModelCardData

from ..evaluation.frame_scores import MEASURES
from ..labels.presets import PRESETS
from ..storage.files import write_text
from .licenses import choose_license
from .model_files import read_settings
from .provenance import Provenance, load_provenance

_PAPERS_CLASS = "SurgformerForVideoClassification"


def derive_license(provenance: Provenance) -> tuple[str, list[str]]:
    """The model's licence, and those of the data and the starting weights that it follows from."""
    terms = provenance.with_data_license().inherited_licenses
    return choose_license(terms, provenance.license), terms


def render_card(name: str, config: Mapping[str, Any], processor: Mapping[str, Any], provenance: Provenance) -> str:
    """`config` and `processor` are as in `config.json` and `video_preprocessor_config.json`."""
    preset = PRESETS.get(provenance.dataset or "")
    license, terms = derive_license(provenance)
    results = [
        EvalResult(
            task_type="video-classification",
            task_name="Surgical phase recognition",
            dataset_type=preset.name if preset else "private",
            dataset_name=preset.title if preset else "A private data set",
            dataset_split=result["split"],
            dataset_args={key: result[key] for key in ("videos", "is_standard_split", "num_frames")},
            metric_type=measure,
            metric_name=f"{measure} ({protocol})",
            metric_config=protocol,
            metric_value=round(value, 2),
        )
        for result in provenance.results
        for protocol, scores in result["scores"].items()
        for measure, value in _shown_scores(scores).items()
        if value is not None
    ]
    metadata = ModelCardData(
        license=license,
        library_name="transformers",
        pipeline_tag="video-classification",
        base_model=provenance.base_model,
        tags=["surgformer", "surgical-phase-recognition", "medical"],
        model_name=name.rpartition("/")[2] if results else None,
        eval_results=results or None,
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _as_text, "shown": _shown_scores}
    phases = config.get("id2label", {})
    model_class = (config.get("architectures") or [_PAPERS_CLASS])[0]
    return environment.get_template("model_card.md.jinja").render(
        metadata=metadata.to_yaml(),
        name=name,
        config=config,
        phases=[phases[index] for index in sorted(phases, key=int)],
        is_memory_model=config["model_type"] == "surgformer_memory",
        model_class=model_class,
        is_papers_model=model_class == _PAPERS_CLASS,
        num_frames=processor.get("num_frames") or config.get("num_frames"),
        processor=processor,
        provenance=provenance,
        preset=preset,
        license=license,
        terms=terms,
    )


def card_for_folder(folder: Path, name: str, provenance: Provenance | None = None) -> str:
    config, processor = (
        read_settings(str(folder), file) or {} for file in ("config.json", "video_preprocessor_config.json")
    )
    return render_card(name, config, processor, provenance or load_provenance(folder))


def describe_checkpoint(folder: Path, provenance: Provenance) -> None:
    """Write the provenance and the card beside saved weights."""
    write_text(folder / "README.md", card_for_folder(folder, "OWNER/surgformer", provenance.save(folder)))


def _as_text(value: object) -> str:
    """Markdown that shows just this, even at the start of a line."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]|^[-+]|(?<=\d)[.)](?= |$)|:(?=//)", r"\\\g<0>", " ".join(str(value).split()))


def _shown_scores(scores: Mapping[str, float | None]) -> dict[str, float | None]:
    """The published F1 leaves out a phase that was missed, so a card gives the one that counts it, where it can."""
    f1 = "f1_with_misses" if "f1_with_misses" in scores else "f1"
    return {measure: scores[measure] for measure in (*(name for name in MEASURES if name != "f1"), f1)}
