"""From a decoder's logits to a shortlist of next tokens, under the rules and the guidance that all searches share."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_stylevsg.nn.inputs import Prompt
from fairseq_stylevsg.nn.network import StoryNetwork
from fairseq_stylevsg.nn.packing import Packing, pad_rows
from fairseq_stylevsg.records import FACTUAL
from fairseq_stylevsg.search.settings import Search

GUIDANCE_LIMIT = 3.0  # nats: the most that guidance counts for a token, and how far below the best one it may lie


class Proposer:
    """With guidance, each story has a factual twin in the same batch, which is fed the same tokens."""

    def __init__(self, network: StoryNetwork, prompts: Sequence[Prompt], search: Search, unwritable: Tensor) -> None:
        self.search, self.eos = search, network.layout.vocabulary.eos
        factual = network.spec.style_number(FACTUAL)
        guided = search.guidance and any(prompt.style != factual for prompt in prompts)
        self.copies = 2 if guided else 1
        self.decoder = network.decoder([*prompts, *(replace(prompt, style=factual) for prompt in prompts if guided)])
        self.device, self.styles = self.decoder.device, [prompt.style for prompt in prompts]
        self.odds = network.lexicon.per_style_odds[self.styles] if search.distinctness and network.lexicon else None
        self.steered = bool(search.guidance or search.distinctness)
        self.unwritable = unwritable.to(self.device)
        self.stories: list[list[int]] = [[] for _ in prompts]
        self.hero, self.about = (
            pad_rows([[self.eos, *row] for row in network.layout.vocabulary.encode(texts)], self.eos).to(self.device)
            for texts in ([prompt.hero for prompt in prompts], [prompt.about for prompt in prompts])
        )
        self.coaxed = network.layout.reads_names and any(prompt.hero or prompt.about for prompt in prompts)

    def open(self) -> None:
        self.opening = self.decoder.open()
        self.history = pad_rows([story[::-1] for story in self.stories], self.eos).flip(1).to(self.device)
        self.lengths = torch.tensor([max(len(story), 1) for story in self.stories], device=self.device)

    def commit(self, sentences: list[list[int]], features: Tensor) -> None:
        self.decoder.commit(sentences * self.copies, features.repeat(self.copies, 1))
        self.stories = [story + sentence for story, sentence in zip(self.stories, sentences)]

    def first(self, width: int, size: int) -> tuple[Tensor, Tensor]:
        """Starts a search of `width` candidates. Returns the first token's shortlist: scores and tokens, B x 1 x K."""
        self.decoder.branch(width)
        everyone = torch.ones(len(self.stories), 1, dtype=torch.bool, device=self.device)
        return self._shortlist(self.opening, self.history.new_empty(len(self.stories), 1, 0), everyone, size)

    def next(self, tokens: Tensor, active: Tensor, size: int, parents: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The shortlist after `tokens` (B x W x t): scores and tokens, B x W x K. Inactive candidates' mean nothing."""
        twice = (self.copies, 1)
        parents = None if parents is None else parents.repeat(twice)
        logits = self.decoder.step(tokens[..., -1].repeat(twice), active.repeat(twice), parents)
        return self._shortlist(logits, tokens, active, size)

    def _shortlist(self, logits: Tensor, tokens: Tensor, active: Tensor, size: int) -> tuple[Tensor, Tensor]:
        packing, story = Packing(active, self.styles), active.nonzero()[:, 0]
        chances, *factual = F.log_softmax(logits, dim=-1).chunk(self.copies)
        ratios = chances - factual[0] if factual else None  # before the rules change the chances
        self._constrain(chances, packing.pack(tokens), story)
        scores, choices = top(chances, min(size, chances.shape[1]))
        scores = scores.float()
        if self.steered:
            implausible = scores < scores[:, :1] - GUIDANCE_LIMIT
            if ratios is not None:
                ratio = ratios.gather(1, choices).float().clamp(-GUIDANCE_LIMIT, GUIDANCE_LIMIT)
                scores = scores + self.search.guidance * ratio
            if self.odds is not None:
                scores = scores + self.search.distinctness * self.odds[story[:, None], choices]
            scores = scores.masked_fill(implausible, -torch.inf)
        return packing.unpack(scores), packing.unpack(choices)

    def _constrain(self, chances: Tensor, tokens: Tensor, story: Tensor) -> None:
        """In place. chances: N x V; tokens: N x t; story: N. Only `min_length` ever blocks the sentence's end."""
        search, ending = self.search, chances[:, self.eos].clone()
        if tokens.shape[1] >= search.max_length:
            chances.fill_(-torch.inf)
        else:
            hero, history = self.hero[story], self.history[story]
            given = torch.cat([hero, self.about[story]], dim=1)  # the user's words may have any character
            given_chances = chances.gather(1, given)
            chances.index_fill_(1, self.unwritable, -torch.inf).scatter_(1, given, given_chances)
            if self.coaxed and not history.shape[1]:
                coax(chances, tokens, given, self.eos)
            hero_chances = chances.gather(1, hero)
            if search.story_repeat_penalty:
                penalty = (search.story_repeat_penalty / self.lengths[story, None]).to(chances.dtype)
                chances.scatter_(1, history, chances.gather(1, history) - penalty)
            if search.sentence_repeat_penalty:
                chances.scatter_(1, tokens, chances.gather(1, tokens) - search.sentence_repeat_penalty)
            if search.no_repeat_ngram:
                block_repeats(chances, torch.cat([history, tokens], dim=1), search.no_repeat_ngram, self.eos)
            chances.scatter_(1, hero, hero_chances)  # a name may come again, however many pieces it has
        chances[:, self.eos] = ending if tokens.shape[1] >= search.min_length else -torch.inf


def coax(chances: Tensor, tokens: Tensor, given: Tensor, eos: int) -> None:
    """Favours the pieces of the user's phrases that the opening lacks, and above all the one that goes on with a
    phrase. A small model would otherwise drop a rare name, or misspell it."""
    wanted = (given[:, 1:] != eos) & ~(given[:, 1:, None] == tokens[:, None]).any(dim=-1)
    goes_on = (given[:, :-1, None] == tokens[:, None, -1:]).any(dim=-1)
    bonus = wanted * (1.0 * (given[:, :-1] == eos) + 5.0 * goes_on)
    chances.scatter_add_(1, given[:, 1:], bonus.to(chances.dtype))


def block_repeats(chances: Tensor, text: Tensor, order: int, eos: int) -> None:
    """Rules out each token that would complete an n-gram already in `text`. No n-gram spans two sentences."""
    if text.shape[1] >= order:
        grams = text.unfold(1, order, 1)  # N x places x order
        context = text[:, None, text.shape[1] - order + 1 :]
        row, place = ((grams[..., :-1] == context) & (context != eos)).all(dim=-1).nonzero(as_tuple=True)
        chances[row, grams[row, place, -1]] = -torch.inf


def top(values: Tensor, k: int, block: int = 64) -> tuple[Tensor, Tensor]:
    """Each row's k largest, as `topk` gives them. They lie in the k blocks with the largest maxima, which on a CPU are
    several times quicker to find."""
    whole = values.shape[1] // block * block
    if not values.is_cpu or whole < 8 * k * block:
        return values.topk(k)
    blocks = values[:, :whole].unflatten(1, (-1, block)).amax(dim=2).topk(k, sorted=False).indices
    rest = torch.arange(whole, values.shape[1]).expand(len(values), -1)
    columns = torch.cat([(blocks[..., None] * block + torch.arange(block)).flatten(1), rest], dim=1)
    best, places = values.gather(1, columns).topk(k)
    return best, columns.gather(1, places)
