"""Candidates for one sentence of each story, by beam search or by sampling."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_stylevsg.search.proposer import Proposer


@dataclass(frozen=True)
class Candidate:
    tokens: list[int]  # closed by eos
    scores: list[float]  # each token's log-probability, after penalties and guidance

    def score(self, length_penalty: float) -> float:
        return sum(self.scores) / len(self.tokens) ** length_penalty


def beam_search(proposer: Proposer, wanted: Tensor) -> list[list[Candidate]]:
    """As in fairseq, a story's search ends once `width` of the best hypotheses have ended. wanted: B booleans."""
    width, eos = proposer.search.width, proposer.eos
    size = max(2 * width, 30 if proposer.steered else 0)  # guidance reorders the shortlist, so it needs a long one
    found: list[list[Candidate]] = [[] for _ in wanted]
    scores, choices = proposer.first(width, size)
    tokens, paths = choices[..., :0], scores[..., :0]  # B x W x t: each beam's tokens, and their scores
    totals = torch.where(wanted, 0.0, -torch.inf)[:, None]
    while True:
        totals, best = (totals[..., None] + scores).flatten(1).topk(min(2 * width, scores[0].numel()))
        parents = best // scores.shape[2]
        tokens, paths = _extended(tokens, choices, parents, best), _extended(paths, scores, parents, best)
        ends = tokens[..., -1] == eos
        ended = (ends & totals.isfinite())[:, :width].nonzero(as_tuple=True)
        for story, sentence, path in zip(ended[0].tolist(), tokens[ended].tolist(), paths[ended].tolist()):
            if len(found[story]) < width:
                found[story].append(Candidate(sentence, path))
        full = torch.tensor([len(candidates) == width for candidates in found], device=ends.device)
        totals, kept = F.pad(totals.masked_fill(ends | full[:, None], -torch.inf), (0, width), value=-torch.inf).topk(
            width
        )
        if not totals.isfinite().any():
            return found
        kept = kept.clamp_max(ends.shape[1] - 1)  # a vocabulary smaller than the beam leaves some beams empty
        tokens, paths = (rows.take_along_dim(kept[..., None], dim=1) for rows in (tokens, paths))
        scores, choices = proposer.next(tokens, totals.isfinite(), size, parents.gather(1, kept))


def _extended(rows: Tensor, shortlist: Tensor, parents: Tensor, best: Tensor) -> Tensor:
    earlier = rows.gather(1, parents[..., None].expand(-1, -1, rows.shape[2]))
    return torch.cat([earlier, shortlist.flatten(1).gather(1, best)[..., None]], dim=2)


def sample(proposer: Proposer, wanted: Tensor, draws: Tensor) -> list[list[Candidate]]:
    """draws: B x W x (max_length + 1) uniform numbers. Each story has its own, so it does not depend on its batch."""
    search, width = proposer.search, draws.shape[1]
    size = search.top_k or proposer.opening.shape[1]
    scores, choices = (part.expand(-1, width, -1) for part in proposer.first(width, size))
    tokens, paths, active = choices[..., :0], scores[..., :0], wanted[:, None].expand(-1, width)
    lengths = torch.zeros_like(active, dtype=torch.long)
    while True:
        picked = _pick(scores / search.temperature, search.top_p, draws[..., tokens.shape[2], None])
        tokens = torch.cat([tokens, choices.gather(2, picked)], dim=2)
        paths = torch.cat([paths, scores.gather(2, picked)], dim=2)
        lengths += active
        active = active & (tokens[..., -1] != proposer.eos) & paths[..., -1].isfinite()
        if not active.any():
            break
        scores, choices = proposer.next(tokens, active, size)
    return [
        [Candidate(row[:n], path[:n]) for row, path, n in zip(*story) if n and path[n - 1] > -torch.inf]
        for story in zip(tokens.tolist(), paths.tolist(), lengths.tolist())
    ]


def _pick(scores: Tensor, top_p: float, draws: Tensor) -> Tensor:
    scores, order = scores.sort(dim=-1, descending=True, stable=True)
    chances = scores.softmax(dim=-1)
    bounds = (chances * (chances.cumsum(dim=-1) - chances < top_p)).cumsum(dim=-1)
    return order.gather(2, (bounds < draws * bounds[..., -1:]).sum(dim=-1, keepdim=True))
