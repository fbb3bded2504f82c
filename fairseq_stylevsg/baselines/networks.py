"""StyleVSG's transformer with something else in the photo's place: DLN, object words, or SemStyle's terms."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_stylevsg.baselines.terms import MAX_TERMS, NO_TERM
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.nn.attention import additive_mask
from fairseq_stylevsg.nn.inputs import Prompt
from fairseq_stylevsg.nn.layers import dropout
from fairseq_stylevsg.nn.network import Batch, Decoder, Spec
from fairseq_stylevsg.nn.transformer import StoryTransformer
from fairseq_stylevsg.records import FACTUAL

OBJECTS = 10


def without_mined_photos(batch: Batch, spec: Spec) -> Tensor:
    """The factual stories' photos, and for the style stories their sentences' own features."""
    factual = torch.tensor([spec.styles[style] == FACTUAL for style in batch["styles"]], device=batch["photos"].device)
    return torch.where(factual[:, None, None], batch["photos"], batch["features"])


class DLN(StoryTransformer):
    """Learns a style by rebuilding its stories from their text features. It is shown photos only in decoding."""

    def forward(self, batch: Batch) -> Tensor:
        return super().forward(batch | {"photos": without_mined_photos(batch, self.spec)})


class ObjectInput(StoryTransformer):
    """Reads ten object words and no feature: a photo's own, or the ones that suit a style sentence best."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.project = nn.Linear(self.config.embed_dim, self.config.embed_dim)

    def objects(self, features: Tensor) -> Tensor:
        """Concept numbers for centred features of either kind: ... x D -> ... x OBJECTS"""
        words = F.normalize(self.space.concepts - self.space.concepts.mean(dim=0), dim=-1)
        with torch.autocast(words.device.type, enabled=False):
            return (features.to(words) @ words.T).topk(OBJECTS).indices

    def encode(self, batch: Batch) -> Tensor:
        """The encoder gets each photo as the sum of its words' embeddings. The decoder also sees them one by one."""
        bags = F.normalize(self.embed(self.concept_tokens[batch["concepts"]]).sum(dim=-2), dim=-1)
        return super().encode({"photos": bags * (self.config.embed_dim / self.spec.feature_dim) ** 0.5})

    def forward(self, batch: Batch) -> Tensor:
        return super().forward(batch | {"concepts": self.objects(without_mined_photos(batch, self.spec))})

    def decoder(self, prompts: Sequence[Prompt]) -> Decoder:
        return super().decoder([replace(prompt, concepts=self.objects(prompt.photos).tolist()) for prompt in prompts])


class TermWriter(StoryTransformer):
    """SemStyle's second stage: a styled sentence from its terms alone, which a prompt holds in place of concepts."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        del self.project, self.kinds
        self.order, self.memory = nn.Embedding(MAX_TERMS, self.config.embed_dim), None

    def encode(self, batch: Batch) -> Tensor:
        return self.output_weight.new_zeros(*batch["photos"].shape[:2], self.config.embed_dim)

    def own_sources(self, remembered: Tensor, concepts: Tensor) -> Tensor:
        """No slot attends to an empty one, so the empty slots come to sum up the terms and need no mask afterwards."""
        assert self.order
        if concepts.shape[-1] != MAX_TERMS:
            raise InputError("SemStyle's writer reads terms, not photos; give --task semstyle and --terms")
        terms = concepts.reshape(-1, MAX_TERMS)
        x = dropout(self.embed(terms) + self.order.weight, self.config.dropout, self.training)
        visible = F.pad(terms[:, 1:] != NO_TERM, (1, 0), value=True)  # even a sentence without terms has its first
        mask = additive_mask(visible[:, None].expand(-1, MAX_TERMS, -1), x.dtype)
        for layer in self.encoder:
            x = layer(x, mask)
        return self.encoder_norm(x).unflatten(0, concepts.shape[:-1])
