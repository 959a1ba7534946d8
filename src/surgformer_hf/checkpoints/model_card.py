"""A checkpoint's model card, written from its provenance."""

import difflib
from pathlib import Path

import jinja2
from huggingface_hub import EvalResult, ModelCardData
from transformers import AutoConfig, AutoVideoProcessor

from ..errors import InputError
from ..evaluation.frame_scores import MEASURES
from ..labels.presets import PRESETS
from ..model import SurgformerConfig, SurgformerMemoryConfig, SurgformerVideoProcessor
from ..storage.files import write_text
from .provenance import Provenance, load_provenance

# Each demands all that the later ones do, so the first that applies is the model's licence.
_BINDING_LICENSES = ("cc-by-nc-sa-4.0", "cc-by-nc-4.0")
# The Hub refuses a card whose licence it does not know. These are its names for those that suit weights.
_KNOWN_LICENSES = (
    *("apache-2.0", "mit", "bsd", "bsd-2-clause", "bsd-3-clause", "bsd-3-clause-clear", "isc", "mpl-2.0", "epl-2.0"),
    *("gpl", "gpl-2.0", "gpl-3.0", "agpl-3.0", "lgpl", "lgpl-2.1", "lgpl-3.0", "eupl-1.1", "eupl-1.2", "afl-3.0"),
    *("cc", "cc0-1.0", "cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0", "cc-by-sa-3.0", "cc-by-sa-4.0"),
    *("cc-by-nd-4.0", "cc-by-nc-2.0", "cc-by-nc-3.0", "cc-by-nc-nd-3.0", "cc-by-nc-nd-4.0", "cc-by-nc-sa-2.0"),
    *("cc-by-nc-sa-3.0", "openrail", "openrail++", "creativeml-openrail-m", "bigscience-openrail-m", "unlicense"),
    *("cdla-permissive-2.0", "odc-by", "odbl", "pddl", "bsl-1.0", "ecl-2.0", "zlib", "unknown", "other"),
    *_BINDING_LICENSES,
)


def derive_license(provenance: Provenance) -> tuple[str, list[str]]:
    """The model's licence, and those of the data and the starting weights that it follows from."""
    if provenance.license is not None and provenance.license not in _KNOWN_LICENSES:
        close = difflib.get_close_matches(provenance.license.lower(), _KNOWN_LICENSES, n=1) or ["other"]
        raise InputError(f"--license {provenance.license}: not one of the Hub's names; did you mean {close[0]}?")
    terms = provenance.with_data_license().inherited_licenses
    binding = next((name for name in _BINDING_LICENSES if name in terms), None)
    if binding and provenance.license not in (None, *_BINDING_LICENSES[: _BINDING_LICENSES.index(binding) + 1]):
        raise InputError(f"the data or the starting weights are {binding}, so the model cannot be {provenance.license}")
    return provenance.license or binding or "other", terms


def render_card(
    name: str,
    config: SurgformerConfig | SurgformerMemoryConfig,
    processor: SurgformerVideoProcessor,
    provenance: Provenance,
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
        remembers=isinstance(config, SurgformerMemoryConfig),
        processor=processor,
        provenance=provenance,
        preset=preset,
        license=license,
        terms=terms,
        measures=MEASURES,
    )


def card_for_folder(folder: Path, name: str, provenance: Provenance | None = None) -> str:
    config, processor = (
        auto.from_pretrained(folder, trust_remote_code=False) for auto in (AutoConfig, AutoVideoProcessor)
    )
    return render_card(name, config, processor, provenance or load_provenance(folder))


def describe_checkpoint(folder: Path, provenance: Provenance) -> None:
    """Write the provenance and the card beside saved weights."""
    provenance.save(folder)
    write_text(folder / "README.md", card_for_folder(folder, "OWNER/surgformer", provenance))
