"""Which words set each style apart from the other styles.

Guidance away from factual stories makes every style sound like an old book. This keeps them from sounding alike.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fairseq_stylevsg.vocabulary import Vocabulary

PRIOR = 1e-5  # added to each frequency, so that a few sightings of a rare word count for little
LIMIT = 2.0  # nats


class Lexicon(nn.Module):
    per_style_odds: Tensor  # log of a token's frequency in the style over that in the others; zero for factual
    styled: Tensor  # log frequencies over the styles that were trained together, for a later one to be set against

    def __init__(self, styles: int, vocabulary: Vocabulary, concepts: Sequence[str]) -> None:
        super().__init__()
        self.vocabulary, self.concepts = vocabulary, concepts
        self.register_buffer("per_style_odds", torch.zeros(styles, len(vocabulary.symbols)))
        self.register_buffer("styled", torch.zeros(len(vocabulary.symbols)))

    def fit(self, texts: dict[int, Tensor]) -> None:
        """From all the tokens of each style but the factual one, by its number."""
        frequencies = {style: self._frequencies(tokens) for style, tokens in texts.items()}
        for style, own in frequencies.items():
            if others := [frequency for other, frequency in frequencies.items() if other != style]:
                self.per_style_odds[style] = self._odds(own, torch.stack(others).mean(dim=0).log())
        if frequencies:
            self.styled.copy_(torch.stack([*frequencies.values()]).mean(dim=0).log())

    def odds_of_new(self, tokens: Tensor) -> Tensor:
        odds = self._odds(self._frequencies(tokens), self.styled.float().cpu())
        return odds if self.styled.any() else torch.zeros_like(odds)

    def _frequencies(self, tokens: Tensor) -> Tensor:
        return tokens.bincount(minlength=len(self.styled)) / len(tokens) + PRIOR

    def _odds(self, own: Tensor, log_others: Tensor) -> Tensor:
        """What is in the photo is not a matter of style, so concept words are left alone."""
        odds = (own.log() - log_others).clamp(-LIMIT, LIMIT)
        odds[[self.vocabulary.eos, *(tokens[0] for tokens in self.vocabulary.encode(self.concepts))]] = 0
        return odds
