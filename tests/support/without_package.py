"""Run as a script: loads a checkpoint by its own code, where the package cannot be imported, and prints its answers."""

import json
import sys

sys.modules["surgformer_hf"] = None

from transformers import AutoModel, AutoModelForVideoClassification, AutoVideoProcessor, pipeline  # noqa: E402

name, video = sys.argv[1:]
inputs = AutoVideoProcessor.from_pretrained(name, trust_remote_code=True)(video)
models = [auto.from_pretrained(name, trust_remote_code=True) for auto in (AutoModel, AutoModelForVideoClassification)]
answers = {
    "module": type(models[0]).__module__,
    "logits": [model(**inputs).logits[0].tolist() for model in models],
    "pipeline": pipeline("video-classification", model=name, trust_remote_code=True)(video, top_k=99),
}
print(json.dumps(answers))
