"""Our editor's choice: the best sampled revision that keeps the plot, if it is worth the change."""

from collections.abc import Sequence

from fairseq_stylevsg.editing.edits import Sentences, variety_gain
from fairseq_stylevsg.editing.network import TOP_VARIETY, EditLM, EditLMConfig
from fairseq_stylevsg.editing.plot import keeps_plot
from fairseq_stylevsg.editing.sampling import Candidate, Sampler
from fairseq_stylevsg.editing.settings import Draft, Editing
from fairseq_stylevsg.editing.typography import as_written
from fairseq_stylevsg.hardware import best_device, compute_dtype
from fairseq_stylevsg.nn.network import Spec
from fairseq_stylevsg.nn.storage import State

VARIETY_WEIGHT = 200.0


class Reviser:
    def __init__(self, spec: Spec, state: State, settings: Editing) -> None:
        network, device = EditLM(EditLMConfig(**spec.config)), best_device()
        network.load_state_dict(state)
        self.sampler, self.settings = Sampler(network, device, compute_dtype(device, settings.precision)), settings

    def revise(self, drafts: Sequence[Draft]) -> list[Sentences | None]:
        texts = [as_written(draft.sentences) for draft in drafts]
        prompts = [self.sampler.layout.prompt(text, draft.aligned, TOP_VARIETY) for text, draft in zip(texts, drafts)]
        found = self.sampler.sample(prompts, self.settings.candidates, self.settings.seed)
        return [choose(t, c, draft.aligned, self.settings.caution) for t, c, draft in zip(texts, found, drafts)]


def choose(original: Sentences, candidates: Sequence[Candidate], aligned: bool, caution: float) -> Sentences | None:
    scores = {
        sentences: log_chance + VARIETY_WEIGHT * variety_gain(original, sentences)
        for sentences, log_chance in candidates
        if keeps_plot(original, sentences, aligned)
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] > caution else None
