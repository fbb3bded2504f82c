"""An editor on a pretrained language model.

People who edit also invent, since they see the photos. In training, the prompt therefore lists the plot words that the
edit adds and cuts, so the model learns that nothing else comes or goes. In use, both lists are empty.

    Draft:
    The dog ran to the lake.
    The dog swam in the lake.
    Add:
    Cut:
    Lines: same
    Variety: 3
    The dog ran to the lake.
    Then he swam in it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from fairseq_stylevsg.editing.edits import Edit, Sentences, variety_gain
from fairseq_stylevsg.editing.plot import missing_from
from fairseq_stylevsg.editing.typography import as_written
from fairseq_stylevsg.hub import model_file
from fairseq_stylevsg.nn.backbone import DEFAULT_BASE, Backbone
from fairseq_stylevsg.nn.network import setting
from fairseq_stylevsg.nn.packing import Packing, pad_rows
from fairseq_stylevsg.vocabulary import Pieces

ARCHITECTURE = "post_edit_lm"
VARIETY_STEP = 0.05  # of type-token ratio, between the levels that a prompt names
TOP_VARIETY = 3


@dataclass
class EditLMConfig:
    base_model: str = setting(DEFAULT_BASE, "a Llama or Qwen2 model on the Hugging Face hub, or its folder")
    rank: int = setting(16, "of the adapters")


class EditLayout:
    """How an edit is arranged as tokens. The token that starts a text also ends the revision."""

    def __init__(self, vocabulary: Pieces, end: int) -> None:
        self.vocabulary, self.end = vocabulary, end

    def lines(self, lines: Sequence[str]) -> list[int]:
        return [token for line in self.vocabulary.encode(lines) for token in (*line, self.vocabulary.eos)]

    def prompt(
        self, draft: Sentences, aligned: bool, variety: int, add: Sequence[str] = (), cut: Sequence[str] = ()
    ) -> list[int]:
        wishes = [" ".join(["Add:", *add]), " ".join(["Cut:", *cut]), f"Lines: {'same' if aligned else 'any'}"]
        return [self.end, *self.lines(["Draft:", *draft, *wishes, f"Variety: {variety}"])]

    def arrange(self, edit: Edit, may_align: bool) -> tuple[list[int], list[int]]:
        """The prompt and the revision. `may_align` is off for some edits, or "any" would come to mean "other"."""
        before, after = as_written(edit.before), as_written(edit.after)
        variety = min(max(math.ceil(variety_gain(before, after) / VARIETY_STEP), 0), TOP_VARIETY)
        add, cut = sorted(missing_from(before, after)), missing_from(after, before)
        prompt = self.prompt(before, may_align and len(before) == len(after), variety, add, cut)
        return prompt, [*self.lines(after), self.end]

    def sentences(self, tokens: Sequence[int]) -> Sentences:
        return tuple(" ".join(line.split()) for line in self.vocabulary.decode(tokens).split("\n") if line.strip())


def collate(examples: Sequence[tuple[list[int], list[int]]]) -> dict[str, Tensor]:
    return {
        "tokens": pad_rows([prompt + revision[:-1] for prompt, revision in examples]),
        "targets": pad_rows([[-1] * (len(prompt) - 1) + revision for prompt, revision in examples]),
    }


def read_rows(backbone: Backbone, tokens: Tensor, **cached: Any) -> tuple[Tensor, Packing]:
    """The packed states of B x L tokens, which are padded on the right with -1."""
    real = tokens >= 0
    packing = Packing(real, [0] * len(tokens))
    return backbone(
        backbone.embed(packing.pack(tokens)), packing.pack(real.cumsum(dim=1) - 1), packing, **cached
    ), packing


class EditLM(nn.Module):
    def __init__(self, config: EditLMConfig) -> None:
        super().__init__()
        self.backbone = Backbone(config.base_model, styles=1, rank=config.rank, style_rank=1)
        self.layout = EditLayout(Pieces(str(model_file(config.base_model, "tokenizer.json"))), self.backbone.start)

    @property
    def output_weight(self) -> Tensor:
        return self.backbone.output[: len(self.layout.vocabulary.symbols)]

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        """The states that predict the revisions' tokens."""
        states, packing = read_rows(self.backbone, tokens)
        return states[packing.pack(targets) >= 0]
