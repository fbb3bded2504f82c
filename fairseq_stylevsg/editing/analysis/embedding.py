"""Similarity of meaning by a sentence embedding, in the place of the paper's Skip-Thoughts."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from fairseq_stylevsg.hardware import best_device
from fairseq_stylevsg.hub import model_file
from fairseq_stylevsg.metrics.pairing import Case
from fairseq_stylevsg.text import detokenise

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


@torch.no_grad()
def similarities(cases: Sequence[Case]) -> np.ndarray:
    """Each story's mean cosine with its references."""
    disable_progress_bar()
    folder, *_ = [model_file(MODEL, name).parent for name in FILES]
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).to(best_device())
    found = []
    for case in cases:
        texts = [detokenise(" ".join(tokens)) for tokens in (case.tokens, *case.references)]
        batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(model.device)
        vectors = F.normalize((model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(dim=1))
        found.append(float((vectors[1:] @ vectors[0]).mean()))
    return np.array(found)
