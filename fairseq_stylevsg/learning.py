"""`stylevsg learn`: one more style for a model, from books alone.

Only the new style's own parameters are trained. They are appended to the model, so its other styles cannot change.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from fairseq_stylevsg.corpus.examples import Examples
from fairseq_stylevsg.corpus.features import build_corpus
from fairseq_stylevsg.corpus.passages import Cutter
from fairseq_stylevsg.corpus.photo_table import PhotoFolders, PhotoTable
from fairseq_stylevsg.corpus.skipped import Skipped
from fairseq_stylevsg.corpus.styles import check_style_name, gather_style
from fairseq_stylevsg.encoders.cache import FeatureCache
from fairseq_stylevsg.encoders.clip import load_clip
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.hardware import autocast, best_device, compute_dtype
from fairseq_stylevsg.nn.inputs import Example, Form
from fairseq_stylevsg.nn.loss import cross_entropy
from fairseq_stylevsg.nn.network import Spec, StoryNetwork, on_device
from fairseq_stylevsg.nn.storage import (
    BUNDLED,
    WEIGHTS,
    State,
    build_network,
    check_model_folder,
    read_model,
    write_model,
)
from fairseq_stylevsg.records import FACTUAL

logger = logging.getLogger(__name__)

MIN_STORIES, MAX_PASSAGES = 20, 2000
BATCH, EPOCHS, MAX_UPDATES = 8, 3, 300
RATE = 2e-3


def learn_style(
    style: str,
    texts: Sequence[Path],
    out: Path,
    model: Path | None = None,
    photos: Sequence[Path] = (),
    minutes: float = 18,
) -> None:
    """Starts from `model`, else from the one in `out`, else from the bundled one. Ends within about `minutes`."""
    deadline = time.monotonic() + 60 * minutes
    check_style_name(style)
    spec, state = _starting_point(style, out, model)
    skipped, pool = Skipped(), PhotoFolders(photos).paths
    train, valid = gather_style(style, texts, Cutter(), MAX_PASSAGES, skipped)
    if len(train) < MIN_STORIES:
        raise InputError(f"these texts give {len(train)} five-sentence passages; a style needs {MIN_STORIES} or more")
    logger.info("%s: %d passages to learn from, %d held out", style, len(train), len(valid))

    cache = FeatureCache(load_clip(spec.encoder))
    table = PhotoTable(cache, pool, [], [], skipped)
    for reason, count in sorted(skipped.counts.items()):
        logger.info("skipped %d x %s", count, reason)
    network, own = _trainable(spec, state, style)
    corpora = [build_corpus(style, stories, spec.concepts, cache, table.pool) for stories in (train, valid) if stories]
    training, *held_out = (Examples(corpus, table.features, network) for corpus in corpora)
    before = [_perplexity(network, examples) for examples in held_out]
    _train(network, training, deadline)
    for start, examples in zip(before, held_out):
        logger.info("perplexity of the held-out text: %.1f before, %.1f after", start, _perplexity(network, examples))

    if network.lexicon:
        own["lexicon.per_style_odds"] = torch.nn.Parameter(network.lexicon.odds_of_new(training.all_tokens())[None])
    grown = state | {name: torch.cat([state[name], value.detach().cpu()]) for name, value in own.items()}
    knows_tales = any(other not in (FACTUAL, *spec.forms) for other in spec.styles)
    form = Form.WHOLE if not all(s.source for s in train) else Form.SHAPED if knows_tales else Form.PASSAGE
    forms = spec.forms | ({} if form == Form.WHOLE else {style: int(form)})
    write_model(out, replace(spec, styles=[*spec.styles, style], forms=forms), grown)


def _starting_point(style: str, out: Path, model: Path | None) -> tuple[Spec, State]:
    check_model_folder(out)
    present = read_model(out)[0].styles if (out / WEIGHTS).exists() else []
    spec, state = read_model(model or (out if present else BUNDLED))
    if style in spec.styles:
        raise InputError(f"the model already has a style called {style}; choose another name, or another --out")
    if present and model and model.resolve() not in (out.resolve(), (out / WEIGHTS).resolve()):
        raise InputError(f"{out} already holds a model; leave out --model to add to it, or choose another --out")
    return spec, state


def _trainable(spec: Spec, state: State, style: str) -> tuple[StoryNetwork, dict[str, torch.nn.Parameter]]:
    """A network of the new style alone, which starts as the mean of the others, and its parameters."""
    mean = {name: value.float().mean(dim=0, keepdim=True) for name, value in state.items() if "per_style_" in name}
    device = best_device()
    network = build_network(replace(spec, styles=[style]), state | mean).to(device).merged(compute_dtype(device))
    own = {name: parameter for name, parameter in network.named_parameters() if name in mean}
    for name, parameter in own.items():
        parameter.data = mean[name].to(device)
        parameter.requires_grad_()
    return network, own


def _losses(network: StoryNetwork, examples: list[Example]) -> tuple[torch.Tensor, int]:
    """The mean loss, and the number of tokens."""
    device = network.output_weight.device
    batch = on_device(network.layout.collate(examples), device)
    targets = batch["targets"][batch["targets"] >= 0]
    with autocast(device):
        weights = torch.full(targets.shape, 1 / len(targets), device=device)
        return cross_entropy(network(batch).float(), network.output_weight, targets, weights)[0], len(targets)


def _train(network: StoryNetwork, examples: Examples, deadline: float) -> None:
    """The rate falls to zero by the last update, or by the deadline on a machine too slow to reach it."""
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.0, fused=True)
    generator = np.random.default_rng(0)
    order = np.concatenate([generator.permutation(len(examples)) for _ in range(EPOCHS)])
    updates, start = min(MAX_UPDATES, len(order) // BATCH), time.monotonic()
    for update in tqdm(range(updates), desc="learning", unit=" updates"):
        late = (time.monotonic() - start) / max(deadline - start, 1e-3) if update else 0.0
        if late >= 1:
            logger.warning(
                "Out of time after %d of %d updates; for more, learn again into another --out with more --minutes",
                update,
                updates,
            )
            break
        optimiser.param_groups[0]["lr"] = RATE * min((update + 1) / 10, 1 - max(update / updates, late))
        loss, _ = _losses(network, [examples.get(n, generator) for n in order[update * BATCH : (update + 1) * BATCH]])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        optimiser.zero_grad()


@torch.no_grad()
def _perplexity(network: StoryNetwork, examples: Examples) -> float:
    generator = np.random.default_rng(0)
    chosen = [examples.get(n, generator) for n in range(min(len(examples), 8 * BATCH))]
    parts = [_losses(network, chosen[start : start + BATCH]) for start in range(0, len(chosen), BATCH)]
    return math.exp(sum(float(loss) * tokens for loss, tokens in parts) / sum(tokens for _, tokens in parts))
