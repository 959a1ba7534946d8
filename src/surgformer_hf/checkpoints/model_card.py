"""A checkpoint's model card, written from its provenance."""

from pathlib import Path

import jinja2
from huggingface_hub import EvalResult, ModelCardData

from ..data.presets import PRESETS
from ..evaluation.frame_scores import MEASURES
from ..files import write_text
from ..model import SurgformerConfig, SurgformerVideoProcessor
from .provenance import Provenance, load_provenance

# Each demands all that the later ones do, so the first that applies is the model's licence.
_BINDING_LICENSES = ("cc-by-nc-sa-4.0", "cc-by-nc-4.0")


def derive_license(provenance: Provenance) -> tuple[str, list[str]]:
    """The model's licence, and those of the data and the starting weights that it follows from."""
    terms = provenance.with_data_license().inherited_licenses
    binding = next((name for name in _BINDING_LICENSES if name in terms), None)
    if binding and provenance.license not in (None, *_BINDING_LICENSES[: _BINDING_LICENSES.index(binding) + 1]):
        raise ValueError(f"the data or the starting weights are {binding}, so the model cannot be {provenance.license}")
    return provenance.license or binding or "other", terms


def render_card(
    name: str, config: SurgformerConfig, processor: SurgformerVideoProcessor, provenance: Provenance
) -> str:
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
            metric_value=round(scores[measure], 2),
        )
        for result in provenance.results
        for protocol, scores in result["scores"].items()
        for measure in MEASURES
        if scores[measure] is not None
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
    return environment.get_template("model_card.md.jinja").render(
        metadata=metadata.to_yaml(),
        name=name,
        config=config,
        processor=processor,
        provenance=provenance,
        preset=preset,
        license=license,
        terms=terms,
        measures=MEASURES,
    )


def card_for_folder(folder: Path, name: str, provenance: Provenance | None = None) -> str:
    config, processor = SurgformerConfig.from_pretrained(folder), SurgformerVideoProcessor.from_pretrained(folder)
    return render_card(name, config, processor, provenance or load_provenance(folder))


def describe_checkpoint(folder: Path, provenance: Provenance) -> None:
    """Write the provenance and the card beside saved weights."""
    provenance.save(folder)
    write_text(folder / "README.md", card_for_folder(folder, "OWNER/surgformer", provenance))
