"""Fitting the quality score to people's edits. It sees no ratings.

It learns three orders: an edit above its original, any story above a spoiled copy of it, and an original that people
changed little above one of the same system that they changed much.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_stylevsg.editing.edits import by_original, distance, read_edits
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.metrics.quality_network import ARCHITECTURE, QualityConfig, QualityNetwork
from fairseq_stylevsg.metrics.quality_text import SPOILERS, Text, normalise
from fairseq_stylevsg.nn.network import Spec
from fairseq_stylevsg.nn.storage import check_model_folder, write_model

logger = logging.getLogger(__name__)

STORIES_PER_UPDATE = 24
LEARNING_RATE = 1e-3
WARM_UP = 20  # updates
EFFORT_SCALE = 0.15  # the gap in edit distance that counts as one logit
ANCHOR_WEIGHT = 0.5  # of the loss that puts originals below 50 and edits above


@dataclass(frozen=True)
class Group:
    original: Text
    edits: list[Text]
    effort: float  # the edits' mean distance from the original


def read_groups(path: Path) -> list[Group]:
    groups = []
    for edits in by_original(read_edits(path)):
        original, versions = normalise(edits[0].before), [normalise(edit.after) for edit in edits]
        if original and (changed := [version for version in versions if version and version != original]):
            groups.append(Group(original, changed, fmean(distance(original, version) for version in versions)))
    if not groups:
        raise InputError(f"{path}: no edit changes its original's words")
    return groups


def spoiled_pairs(groups: Sequence[Group], random: Random) -> Iterator[tuple[str, Text, Text]]:
    """For each kind of fault, an original or an edit of each story, and its spoiled copy."""
    for group in groups:
        for kind, spoil in SPOILERS.items():
            text = random.choice([group.original, random.choice(group.edits)])
            if (spoiled := spoil(text, random.choice(random.choice(groups).edits), random)) != text:
                yield kind, text, spoiled


def accuracies(network: QualityNetwork, groups: Sequence[Group]) -> dict[str, float]:
    """How often the better story of a pair scores higher, in percent, for each kind of pair."""
    pairs = [("edit", edit, group.original) for group in groups for edit in group.edits]
    pairs += spoiled_pairs(groups, Random(0))
    scores, wins = network.scores([text for _, *texts in pairs for text in texts]), defaultdict(list)
    for (kind, _, _), (better, worse) in zip(pairs, scores.reshape(-1, 2)):
        wins[kind].append(better > worse)
    return {kind: 100 * float(np.mean(won)) for kind, won in wins.items()}


def _loss(network: QualityNetwork, groups: Sequence[Group], random: Random) -> Tensor:
    groups = [Group(g.original, random.sample(g.edits, min(2, len(g.edits))), g.effort) for g in groups]
    edited = [(edit, group.original) for group in groups for edit in group.edits]
    spoiled = [(text, copy) for _, text, copy in spoiled_pairs(groups, random)]
    places = {text: n for n, text in enumerate(dict.fromkeys(text for pair in edited + spoiled for text in pair))}
    logits = network(list(places))
    (edits, originals), (whole, faulty) = (
        logits[torch.tensor([[places[text] for text in pair] for pair in pairs]).T] for pairs in (edited, spoiled)
    )
    drafts = logits[[places[group.original] for group in groups]]
    efforts = logits.new_tensor([group.effort for group in groups]) / EFFORT_SCALE
    return (
        F.softplus(originals - edits).mean()
        + 2 * F.softplus(faulty - whole).mean()
        + F.binary_cross_entropy_with_logits(drafts[:, None] - drafts, (efforts - efforts[:, None]).sigmoid())
        + ANCHOR_WEIGHT * (F.softplus(-edits) + F.softplus(originals)).mean() / 2
    )


def _batches(systems: Sequence[list[Group]], random: Random) -> list[list[Group]]:
    """Each from one system, since efforts are compared within a batch."""
    batches = []
    for groups in (random.sample(system, len(system)) for system in systems):
        batches += [groups[n : n + STORIES_PER_UPDATE] for n in range(0, len(groups), STORIES_PER_UPDATE)]
    return random.sample(batches, len(batches))


def train_quality(
    folders: Sequence[Path], out: Path, config: QualityConfig, epochs: int, seed: int
) -> dict[str, float]:
    """Reads each folder's train.jsonl, and keeps the epoch that does best on valid.jsonl. Returns its accuracies."""
    check_model_folder(out)
    systems = [read_groups(folder / "train.jsonl") for folder in folders]
    valid = [group for folder in folders for group in read_groups(folder / "valid.jsonl")]
    torch.manual_seed(seed)
    random, network = Random(seed), QualityNetwork(config)
    plan = [_batches(systems, random) for _ in range(epochs)]
    optimiser, updates = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True), sum(map(len, plan))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min((n + 1) / WARM_UP, 1 - n / updates))
    best: dict[str, float] = {}
    for epoch, batches in enumerate(plan, 1):
        started = time.monotonic()
        for batch in batches:
            _loss(network, batch, random).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
        found = accuracies(network, valid)
        logger.info("epoch %d, %.0f s: %s", epoch, time.monotonic() - started, describe(found))
        if not best or fmean(found.values()) > fmean(best.values()):
            best = found
            write_model(out, Spec(ARCHITECTURE, asdict(config), [], "", 0, []), network.state_dict())
    return best


def describe(found: dict[str, float]) -> str:
    return ", ".join(f"{kind} {accuracy:.1f}%" for kind, accuracy in found.items())
